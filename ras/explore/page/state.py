"""Render the page's state for one selection: HTML, chart data and scene URLs."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, get_args

import flask
import pandas as pd

from ras.arrays import Array
from ras.config.explore import ClassifierName
from ras.errors import InputError
from ras.explore.page.chart_data import ChartData
from ras.explore.page.fibre_scene import FibreSceneBuilder
from ras.explore.page.rankings import build_rankings
from ras.explore.page.selection import Selection
from ras.explore.results import ExploreResult
from ras.explore.streamlines import BundleIndex

# The settings that the page's form can change.
RERUN_SETTINGS = ("min_age", "max_age", "balance", "model", "top", "trees", "folds", "repeats", "seed")
# The fields of `Selection` that a fibre scene depends on.
SCENE_FIELDS = ("region", "measure", "whole_brain", "subtract_controls", "log_scale", "radius")


@dataclass(frozen=True)
class PageRenderer:
    """Renders one result, and caches its t-SNE embeddings."""

    result: ExploreResult
    bundle_index: BundleIndex | None
    embedding_cache: dict[str, Array] = field(default_factory=dict)

    def render_state(self, selection: Selection) -> dict[str, Any]:
        """Return the JSON response that page.js applies. Requires a Flask request context."""
        chart_data = ChartData(self.result, selection, self.embedding_cache)
        rankings = build_rankings(self.result, selection)
        charts = chart_data.build_datasets() | {
            ranking.name: {"rows": ranking.build_bars()} for ranking in rankings
        }
        settings = {name: _format_setting(getattr(self.result.settings, name)) for name in RERUN_SETTINGS}
        scene_builder, scenes, scene_error = None, None, ""
        if self.bundle_index:
            scene_builder = FibreSceneBuilder(self.result, self.bundle_index, selection)
            try:
                scenes = _describe_scenes(scene_builder, settings)
            except InputError as error:  # a corrupt bundle file must not break the other views
                scene_error = str(error)
        html = flask.render_template(
            "page.html",
            result=self.result,
            selection=selection,
            chart_data=chart_data,
            charts=charts,
            rankings=rankings,
            scene_builder=scene_builder,
            scene_error=scene_error,
            export_query=settings | asdict(selection),
            setting_names=RERUN_SETTINGS,
            classifier_names=get_args(ClassifierName),
        )
        return {
            "settings": settings,
            "selection": asdict(selection),
            "html": html,
            "signals": {
                "feature": chart_data.features["feature"][selection.feature],
                "measure": chart_data.features["measure"][selection.feature],
                "metric": rankings[0].bar_title,
            },
            "charts": {
                chart_name: {
                    dataset_name: _convert_to_records(rows) for dataset_name, rows in datasets.items()
                }
                for chart_name, datasets in charts.items()
            },
            "scenes": scenes,
        }


def _format_setting(value: object) -> str:
    """Return `value` as a form field or URL holds it, without rounding."""
    return "" if value is None else str(value).removesuffix(".0")


def _describe_scenes(builder: FibreSceneBuilder, settings: dict[str, Any]) -> dict[str, Any]:
    """Return the camera and the scene URLs. The browser reloads a scene only when its URL changes."""
    query = settings | {name: getattr(builder.selection, name) for name in SCENE_FIELDS}
    urls = [
        flask.url_for("get_scene", visit_index=visit_index, **query)
        for visit_index in builder.selection.compared_visits.values()
    ]
    return {"urls": urls, "camera": builder.compute_camera()}


def _convert_to_records(rows: pd.DataFrame) -> Any:
    """Return JSON records, with null for NaN and enough digits for diffusivities in mm²/s."""
    return json.loads(rows.to_json(orient="records", double_precision=15))
