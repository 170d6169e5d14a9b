"""Read the subjects table and the features table, and join them into a `Study`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ras.arrays import Array
from ras.config.explore import ExploreSettings
from ras.config.names import format_names, normalise_name
from ras.errors import InputError
from ras.explore.column_roles import assign_column_roles
from ras.explore.features import add_asymmetry_regions, compute_features
from ras.explore.measurements import read_measurements
from ras.explore.metadata import assign_groups, read_metadata
from ras.explore.visits import join_visits
from ras.tables.headers import ColumnSelection
from ras.tables.reader import Source, read_table

MAX_VISITS = 50_000
MAX_REGIONS = 2_000


@dataclass(frozen=True)
class Study:
    """The labelled visits and their features.

    Attributes:
        visits: Columns subject, visit, is_case, group, age and sex; sorted by subject, then by time.
        measurements: Values before segment averaging, shape [visit, (region, measure, node)].
        features: Columns region, feature, measure, and the first and last node as start and end.
        values: Feature values, NaN where missing; shape [visit, feature].
        asymmetry_pairs: The left and right region of each asymmetry region.
        notes: What was read and what was excluded, for the user to check.
    """

    visits: pd.DataFrame
    measurements: pd.DataFrame
    features: pd.DataFrame
    values: Array
    asymmetry_pairs: Mapping[str, tuple[str, str]]
    notes: list[str]

    @cached_property
    def regions(self) -> list[str]:
        """Region names, including the asymmetry regions."""
        return list(self.features["region"].unique())

    def get_feature_indices(self, region: str) -> Array:
        """Return the column indices of `values` that belong to `region`."""
        return np.flatnonzero(self.features["region"] == region)

    def get_group_name(self, is_case: bool) -> str:
        """Return the label of the patients if `is_case`, else that of the controls."""
        return str(self.visits["group"][self.visits["is_case"] == is_case].iloc[0])


def read_study(subjects: Source | None, features: Source | None, settings: ExploreSettings) -> Study:
    """Read and join both tables, and construct the features.

    Args:
        subjects: The subjects table, as a path or a DataFrame.
        features: The features table, as a path or a DataFrame.
        settings: Supplies the column names, group labels and feature options.

    Raises:
        InputError: A table is missing or invalid, or exceeds `MAX_VISITS` or `MAX_REGIONS`.
    """
    if subjects is None or features is None:
        raise InputError("both tables are required: subjects=FILE features=FILE")
    subjects_table = read_table(
        subjects, ColumnSelection(includes_unnamed=True), settings.get_file_options(0)
    )
    features_table = read_table(
        features, ColumnSelection(includes_unnamed=True), settings.get_file_options(1)
    )
    subject_columns, scan_columns, measurement_columns = assign_column_roles(
        subjects_table, features_table, settings
    )
    subject_rows = read_metadata(subjects_table, subject_columns, settings)
    subject_rows = assign_groups(subject_rows, subject_columns.label, settings)
    feature_rows = read_metadata(features_table, scan_columns, settings)
    measurements, excluded_columns = read_measurements(
        features_table, feature_rows, measurement_columns, settings
    )
    scans = feature_rows.groupby(["id", "visit"]).first().reindex(measurements.index).reset_index()
    visits, exclusion_notes = join_visits(subject_rows, scans, subjects_table, subject_columns)

    measurements = measurements.iloc[visits.index].reset_index(drop=True).dropna(axis=1, how="all")
    regions, measures = measurements.columns.unique("region"), measurements.columns.unique("measure")
    if len(visits) > MAX_VISITS or len(regions) > MAX_REGIONS:
        raise InputError(
            f"{len(visits):,} visits and {len(regions):,} regions ({format_names(regions, 3)}) exceed the "
            f"limit of {MAX_VISITS:,} visits and {MAX_REGIONS:,} regions; "
            "if the regions are wrong, set names=PATTERN"
        )
    measurements, asymmetry_pairs = (
        add_asymmetry_regions(measurements) if settings.asymmetry else (measurements, {})
    )
    # Sorting makes the result independent of the column order in the file.
    measurements = measurements.sort_index(
        axis=1, key=lambda level: level if level.name == "node" else level.map(normalise_name)
    )
    segment_count = settings.segments if measurement_columns.node else None
    feature_table, values = compute_features(measurements, segment_count)

    column_by_role = {
        role: name
        for columns in (scan_columns, subject_columns)
        for role, name in vars(columns).items()
        if name
    }
    notes = [
        f"{visits['subject'].nunique():,} subjects with {len(visits):,} visits. "
        f"Columns: {', '.join(f'{role}={name}' for role, name in column_by_role.items())}.",
        f"{len(regions):,} regions ({format_names(regions, 4)}) and {len(asymmetry_pairs):,} asymmetries; "
        f"{len(measures):,} measures ({format_names(measures, 8)}); {len(feature_table):,} features.",
    ]
    if excluded_columns:
        notes.append(
            f"Excluded, not features: {len(excluded_columns):,} columns ({format_names(excluded_columns)})."
        )
    notes += exclusion_notes
    return Study(visits.reset_index(drop=True), measurements, feature_table, values, asymmetry_pairs, notes)
