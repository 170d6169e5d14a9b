"""Feature construction: left-right asymmetries, and segment means of tract profiles."""

from collections.abc import Mapping

import pandas as pd

from ras.arrays import Array
from ras.explore.region_names import NO_NODE, find_bilateral_pairs


def add_asymmetry_regions(measurements: pd.DataFrame) -> tuple[pd.DataFrame, Mapping[str, tuple[str, str]]]:
    """Append a region `NAME asymmetry`, left minus right, for each bilateral pair of regions.

    The difference is a separate region because, added to both sides, it would leak each one's signal
    into the other.

    Args:
        measurements: Shape [visit, (region, measure, node)].

    Returns:
        The extended measurements, and the left and right region of each new region.
    """
    regions = list(measurements.columns.unique("region"))
    pairs = {f"{name} asymmetry": pair for name, pair in find_bilateral_pairs(regions).items()}
    differences = {
        name: pd.DataFrame(measurements[left] - measurements[right]).dropna(axis=1, how="all")
        for name, (left, right) in pairs.items()
        if name not in regions
    }
    differences = {name: values for name, values in differences.items() if not values.empty}
    if differences:
        measurements = pd.concat([measurements, pd.concat(differences, axis=1, names=["region"])], axis=1)
    return measurements, {name: pairs[name] for name in differences}


def compute_features(measurements: pd.DataFrame, segment_count: int | None) -> tuple[pd.DataFrame, Array]:
    """Average each profile over `segment_count` contiguous segments.

    Args:
        measurements: Shape [visit, (region, measure, node)].
        segment_count: Segments per profile; None makes each node a feature.

    Returns:
        One row per feature (region, feature, measure, and its first and last node as start and end),
        and the feature values, shape [visit, feature].
    """
    column_keys = measurements.columns.to_frame(index=False)
    profile_index = column_keys.groupby(["region", "measure"], sort=False).ngroup()
    segment_index = column_keys["node"]
    if segment_count:
        # Nodes are ranked per region, so that all its measures have the same segment boundaries.
        node_rank = column_keys.groupby("region")["node"].rank(method="dense") - 1
        node_count = node_rank.groupby(column_keys["region"]).transform("max") + 1
        segment_index = node_rank * segment_count // node_count
    feature_index = column_keys.groupby([profile_index, segment_index]).ngroup().to_numpy()
    features = column_keys.groupby(feature_index).agg(
        region=("region", "first"), measure=("measure", "first"), start=("node", "min"), end=("node", "max")
    )
    names = list(map(_format_feature_name, features["measure"], features["start"], features["end"]))
    features.insert(1, "feature", names)
    values = pd.DataFrame(measurements.to_numpy().T).groupby(feature_index).mean().to_numpy().T
    return features, values


def _format_feature_name(measure: str, start_node: int, end_node: int) -> str:
    if start_node == NO_NODE:
        return measure
    return f"{measure} {start_node}-{end_node}" if end_node > start_node else f"{measure} {start_node}"
