"""MEDS as its ETLs emit it: code prefixes, several death rows, and prediction times outside follow-up."""

import numpy as np
import pandas as pd
import pytest
from exports import get_rows, read_export

from ras import InputError
from ras.data.censoring import COMPETING, EVENT

START = pd.Timestamp("2020-03-01 08:00")
KEYS = {
    "tests": {"a": {"price": 1, "variables": ["LAB//1"]}},
    "free": [],
    "time_unit": "hours",
    "start": "ADMISSION",
}
DEATH = {"event": "MEDS_DEATH", "within": 24, "competing": []}


def read_events(directory, events, labels=None, **keys):
    """Read (subject, hour, code, value) rows, beside an admission and one result per subject."""
    subjects = {subject for subject, *_ in [*events, *(labels or ())]}
    baseline = [(0, "ADMISSION//EMERGENCY//ROOM", np.nan), (1, "LAB//1//mg/dL", 1)]
    rows = [*events, *((subject, *row) for subject in subjects for row in baseline)]
    table = pd.DataFrame(rows, columns=["subject_id", "time", "code", "numeric_value"])
    table.assign(time=START + pd.to_timedelta(table["time"], "h")).to_parquet(directory / "events.parquet")
    layouts = [{"path": "events.parquet", "format": "meds"}]
    if labels:
        table = pd.DataFrame(labels, columns=["subject_id", "prediction_time"]).assign(boolean_value=True)
        table["prediction_time"] = START + pd.to_timedelta(table["prediction_time"], "h")
        table.to_parquet(directory / "labels.parquet")
        layouts.append({"path": "labels.parquet", "format": "meds_labels"})
    return read_export(directory, records=layouts, **KEYS | keys)


def test_prefix_selects_measurements_and_their_suffix_is_the_unit(tmp_path):
    events = [(1, 2, "LAB//1//MG/DL", 2), (1, 3, "LAB//1//UNK", np.nan), (1, 4, "LAB//12//mg/dL", 9)]
    events.append((1, 30, "MEDS_DEATH", np.nan))
    assert get_rows(read_events(tmp_path, events, outcome=DEATH), "LAB//1") == [("1", 1, 1), ("1", 2, 2)]
    with pytest.raises(InputError, match="is in mmol/L, but LAB//1 is in"):
        read_events(tmp_path, [*events, (1, 5, "LAB//1//mmol/L", 3)], outcome=DEATH)


@pytest.mark.parametrize("code", ["MEDS_DEATH", "MEDS_DEATH//IN_HOSPITAL"])
def test_timed_death_row_supersedes_one_at_midnight(tmp_path, code):
    events = [(1, 16, "MEDS_DEATH", np.nan), (1, 30, code, np.nan)]
    assert read_events(tmp_path, events, outcome=DEATH).cohort.ending_time.tolist() == [30]


@pytest.mark.parametrize(
    "keys",
    [
        {"end": "DISCHARGE", "outcome": {"event": "DISCHARGE", "equals": "DIED", "competing": "HOME"}},
        {"outcome": {"event": "MEDS_DEATH", "competing": "DISCHARGE"}},
    ],
)
def test_discharge_competes_with_death(tmp_path, keys):
    events = [
        (1, 30, "DISCHARGE//DIED"),
        (1, 30, "MEDS_DEATH"),
        (2, 20, "DISCHARGE//HOME"),
        (2, 70, "MEDS_DEATH"),
    ]
    keys = keys | {"outcome": keys["outcome"] | {"within": 24}}
    cohort = read_events(tmp_path, [(*event, np.nan) for event in events], **keys).cohort
    assert (cohort.ending_kind.tolist(), cohort.ending_time.tolist()) == ([EVENT, COMPETING], [30, 20])


def test_prediction_time_outside_follow_up_excludes_the_patient(tmp_path):
    outcome = {"column": "boolean_value", "per": "patient"}
    ingested = read_events(tmp_path, [], labels=[(1, -5), (2, 20), (3, 101)], outcome=outcome)
    assert ingested.cohort.ids.tolist() == ["2"]
    assert ingested.report.excluded_patients == {"prediction time outside follow-up": 2}
