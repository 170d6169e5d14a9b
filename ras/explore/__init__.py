"""Rank regions and measures by how well they classify patients against controls.

Requires the extra `explore`. Imports no torch.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from ras.errors import require_extra

if TYPE_CHECKING:
    from ras.explore.results import ExploreResult
    from ras.tables.reader import Source

__all__ = ["explore"]

require_extra("explore", "`ras explore`", ["sklearn", "flask", "k3d", "nibabel", "vl_convert"])


def explore(subjects: "Source", features: "Source", **overrides: Any) -> "ExploreResult":
    """Run the analysis of `ras explore`.

    Args:
        subjects: Path or DataFrame with the id and the label, and optionally age, sex and visit.
        features: Path or DataFrame with the measurements, in long or wide layout.
        **overrides: Settings of conf/explore.yaml. Unlike the command, this function writes files only
            if `out` is given, and serves the page only with `serve=True`.

    Returns:
        The rankings of regions, features and subjects, and the nested estimate.

    Raises:
        InputError: A setting or a table is invalid, or a group has fewer subjects than `folds`.
    """
    from ras.config.compose import compose_explore_settings
    from ras.explore.command import run_explore

    input_paths = {
        key: source
        for key, source in {"subjects": subjects, "features": features}.items()
        if isinstance(source, str | Path)
    }
    settings = compose_explore_settings(keys={"out": None, "serve": False} | input_paths | overrides)
    return run_explore(subjects, features, settings)
