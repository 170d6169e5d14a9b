"""A visit's marker attributes in all charts. charts.yaml maps them to colour, shape and border."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ras.explore.results import NOT_MEASURED
from ras.explore.study import Study


def build_markers(
    predictions: pd.DataFrame, study: Study, compared_visits: Mapping[str, int]
) -> pd.DataFrame:
    """Return one marker per row of `predictions`, with the same index.

    Args:
        predictions: Columns subject, group, predicted and probability, indexed as `study.visits`.
        study: Supplies the visit and group names.
        compared_visits: The visit index to highlight for each slot, "first" and "second".
    """
    group_suffix = " (" + predictions["group"] + ")"
    visit_label = (predictions["subject"] + " " + study.visits["visit"][predictions.index]).str.strip()
    visit_label += group_suffix
    is_measured = predictions["probability"].notna()
    probability_text = predictions["probability"].map("{:.2f}".format).where(is_measured, NOT_MEASURED)
    slot_by_visit = {visit_index: slot for slot, visit_index in compared_visits.items()}
    return pd.DataFrame(
        {
            "subject": predictions["subject"] + group_suffix,
            "name": visit_label.where(is_measured, visit_label + f", {NOT_MEASURED}"),
            "order": predictions.index,
            "role": np.where(predictions["group"] == study.get_group_name(True), "case", "control"),
            "is_correct": predictions["predicted"] == predictions["group"],
            "highlight": predictions.index.map(slot_by_visit).fillna(""),
            "tooltip": visit_label + ": " + probability_text,
            "on_click": build_click_changes("visit", predictions.index),
        }
    )


def build_click_changes(field: str, indices: pd.Index) -> list[Any]:
    """Return the selection change `{field: index}` that a click on each row sends to the server."""
    return [{field: index} for index in indices.tolist()]
