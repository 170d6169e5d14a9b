"""The rankings of regions, features and subjects, each shown as a table and a bar chart."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ras.explore.page.markers import build_click_changes, build_markers
from ras.explore.page.selection import Selection
from ras.explore.results import METRIC_NAMES, ExploreResult

MAX_TABLE_ROWS = 1000
MAX_BARS = 200
MARKER_COLUMNS = ["on_click", "highlight", "role", "is_correct"]


class Ranking(NamedTuple):
    """One sorted table of the page.

    Attributes:
        name: "regions", "features" or "subjects". `Selection` stores its sort key as NAME_sort.
        sort_key: The sort column, with a leading "-" for descending order.
        columns: The displayed columns.
        table: All rows in the displayed order: the result's columns, `label` and the `MARKER_COLUMNS`.
        bar_column: The column that the bar chart plots.
    """

    name: str
    sort_key: str
    columns: list[str]
    table: pd.DataFrame
    bar_column: str

    @property
    def rows(self) -> pd.DataFrame:
        """The rows that the page displays."""
        return self.table.head(MAX_TABLE_ROWS)

    @property
    def bar_title(self) -> str:
        """The display name of `bar_column`."""
        return {"auc": "AUC", "f1": "F1"}.get(self.bar_column, self.bar_column)

    def build_export(self) -> pd.DataFrame:
        """Return the table for the CSV link: every row, in the displayed order."""
        table = self.table.drop(columns=["label", *MARKER_COLUMNS], errors="ignore")
        return table.drop(columns=["age"] if "age" in table and table["age"].isna().all() else [])

    def build_bars(self) -> pd.DataFrame:
        """Return the bar chart's rows, with error bars of one SD clipped to [0, 1]."""
        rows = self.rows.head(MAX_BARS)
        mean, sd = rows[self.bar_column], rows[f"{self.bar_column}_sd"]
        return rows.filter(MARKER_COLUMNS).assign(
            name=rows["label"],
            order=np.arange(len(rows)),
            mean=mean,
            low=(mean - sd).clip(lower=0),
            high=(mean + sd).clip(upper=1),
        )


def build_rankings(result: ExploreResult, selection: Selection) -> list[Ranking]:
    """Return the ranking of all regions, and those of the selected region's features and subjects."""
    return [
        _build_region_ranking(result, selection),
        _build_feature_ranking(result, selection),
        _build_subject_ranking(result, selection),
    ]


def _build_region_ranking(result: ExploreResult, selection: Selection) -> Ranking:
    region_indices = pd.Index(result.study.regions).get_indexer(pd.Index(result.regions["region"]))
    table = _add_selection_columns(result.regions.set_axis(region_indices), "region", selection.region)
    sort_column = selection.regions_sort.lstrip("-")
    bar_column = sort_column if sort_column in METRIC_NAMES else "auc"
    return _sort_ranking("regions", selection.regions_sort, ["region", *METRIC_NAMES], table, bar_column)


def _build_feature_ranking(result: ExploreResult, selection: Selection) -> Ranking:
    features = result.get_region_features(result.study.regions[selection.region])
    table = _add_selection_columns(features, "feature", selection.feature)
    columns = ["feature", "saliency", "p", "p_holm", "p_fdr"]
    return _sort_ranking("features", selection.features_sort, columns, table, "saliency")


def _build_subject_ranking(result: ExploreResult, selection: Selection) -> Ranking:
    study = result.study
    subjects = result.rank_subjects(study.regions[selection.region])
    # A subject's row is highlighted whichever of their visits is compared.
    highlighted_rows = {
        slot: subjects.index[subjects["subject"] == study.visits["subject"][visit_index]][0]
        for slot, visit_index in selection.compared_visits.items()
    }
    markers = build_markers(subjects, study, highlighted_rows)
    table = subjects.join(markers[MARKER_COLUMNS]).assign(label=markers["subject"])
    columns = ["subject", "group", "probability", "predicted", "visits"]
    return _sort_ranking("subjects", selection.subjects_sort, columns, table, "probability")


def _add_selection_columns(table: pd.DataFrame, field: str, selected_index: int) -> pd.DataFrame:
    return table.assign(
        label=table[field],
        on_click=build_click_changes(field, table.index),
        highlight=np.where(table.index == selected_index, "selected", ""),
        role="",
    )


def _sort_ranking(
    name: str, sort_key: str, columns: list[str], table: pd.DataFrame, bar_column: str
) -> Ranking:
    if (sort_column := sort_key.lstrip("-")) in columns:
        table = table.sort_values(sort_column, ascending=sort_key == sort_column, kind="stable")
    return Ranking(name, sort_key, columns, table, bar_column)
