import numpy as np
import pandas as pd
import pytest
from exports import LONG, WIDE, get_rows, read_export

from ras import InputError
from ras.config.rules import Rules
from ras.data.censoring import CENSORED, COMPETING
from ras.data.censoring import EVENT as EVENT_KIND
from ras.data.cohort import UNKNOWN_LABEL
from ras.data.orders import infer_orders
from ras.storage.env_migration import migrate_format_4_env

ONE_TEST = {"tests": {"liver": {"price": 1, "variables": ["bili"]}}, "free": [], "horizon": 50}
EVENT = {"event": "status", "equals": 2, "time": "futime", "within": 20, "competing": []}
HEADER = "id,day,bili,status,futime\n"


def format_labels(ingested):
    """Per patient, a character per tick: the class, ? if unknown, and nothing after follow-up."""
    cohort = ingested.cohort
    pairs = zip(cohort.labels, cohort.is_followed(cohort.times), strict=True)
    return [
        "".join("?" if label == UNKNOWN_LABEL else str(label) for label in subset[kept])
        for subset, kept in pairs
    ]


def test_censored_windows_are_unlabelled_and_follow_up_ends_at_the_event(tmp_path):
    text = HEADER + "1,0,1,2,35\n1,36,9,2,35\n2,0,1,0,35\n3,0,1,1,35\n4,0,1,2,65\n5,0,1,2,30\n6,0,1,0,99"
    ingested = read_export(tmp_path, text, outcome=EVENT, **ONE_TEST)
    assert format_labels(ingested) == ["0011", "00??", "00??", "000001", "011?", "000000"]
    assert ingested.cohort.follow_up.tolist() == [35, 35, 35, 50, 30, 50]
    assert 9 not in ingested.cohort.records.value
    assert ingested.report.rows["visits.csv"] == {"used": 6, "after follow-up": 1}


def test_weighted_labels_give_the_true_risk_under_heavy_censoring(tmp_path):
    rng = np.random.default_rng(0)
    event, censored = rng.exponential(100, 50_000), rng.exponential(30, 50_000).clip(max=55)
    table = pd.DataFrame(
        {"day": 0, "bili": 1, "status": 2 * (event < censored), "futime": np.minimum(event, censored)}
    )
    cohort = read_export(tmp_path, table.to_csv(index_label="id"), outcome=EVENT, **ONE_TEST).cohort
    risk = np.average(cohort.labels[:, :2], axis=0, weights=cohort.weights[:, :2])
    assert risk == pytest.approx(1 - np.exp(-20 / 100), abs=0.008)
    assert cohort.labels[cohort.labelled].mean() > 0.22
    # No window that opens after day 35 is seen to its end, so only events could be known there.
    assert (cohort.labels[:, 4] == 1).any()
    assert not cohort.labelled[:, 4:].any()


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        (
            "id,day,bili,dead\n1,0,1,no\n1,35,,yes\n1,45,,yes\n2,0,1,no\n2,35,,no",
            {"outcome": {"event": "dead"}},
        ),
        (
            "id,day,bili,died,seen\n1,2020-01-01,1,2020-02-05,2020-02-05\n2,2021-01-01,1,,2021-02-05",
            {"outcome": {"event": "died", "time": "died"}, "start": "day", "end": "seen"},
        ),
        (
            "id,day,name,value\n1,0,bili,1\n1,35,Death,\n2,35,bili,1",
            {"outcome": {"event": "Death"}, "records": LONG},
        ),
    ],
)
def test_other_ways_to_record_an_event(tmp_path, text, keys):
    keys = keys | {"outcome": keys["outcome"] | {"within": 20}}
    assert format_labels(read_export(tmp_path, text, **keys, **ONE_TEST)) == ["0011", "00??"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2,0,1,2,soon", "row 3, column futime: 'soon' is not a time"),
        ("2,0,1,2,", "row 3, column status: '2' is an event without a time"),
        ("1,5,1,2,36", "row 3, column futime: '36' contradicts"),
    ],
)
def test_an_impossible_time_is_named(tmp_path, row, message):
    with pytest.raises(InputError, match=message):
        read_export(tmp_path, HEADER + "1,0,1,2,35\n" + row, outcome=EVENT, **ONE_TEST)


def test_survivors_without_a_time_need_an_end(tmp_path):
    text = HEADER + "1,0,1,2,65\n2,0,1,0,"
    with pytest.raises(InputError, match="have no futime; name the column with the end of their follow-up"):
        read_export(tmp_path, text, outcome=EVENT, **ONE_TEST)
    assert format_labels(read_export(tmp_path, outcome=EVENT, end="horizon", **ONE_TEST)) == [
        "000001",
        "000000",
    ]


def test_a_state_holds_until_the_next_and_is_unknown_before_the_first(tmp_path):
    text = "id,day,bili,dx\n1,0,1,none\n1,15,1,\n1,20,1,Mild\n1,31,1,severe\n1,35,9,\n"
    text += "2,0,1,\n2,10,1,mild\n3,0,1,"
    ingested = read_export(
        tmp_path, text, outcome={"column": "dx", "classes": ["none", "mild", "severe"]}, **ONE_TEST
    )
    assert format_labels(ingested) == ["00112", "?1"]
    assert 9 not in ingested.cohort.records.value
    assert ingested.report.excluded_patients == {"no outcome": 1}


@pytest.mark.parametrize(("end", "expected"), [(None, "111"), ("left", "1111"), ("horizon", "111111")])
def test_one_label_lasts_for_the_whole_follow_up(tmp_path, end, expected):
    assert format_labels(
        read_export(tmp_path, "id,day,bili,died,left\n1,0,1,1,33\n1,12,1,1,33", end=end, **ONE_TEST)
    ) == [expected]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"free": ["Status"]}, "status is the outcome, so it cannot be an input"),
        ({"tests": {"a": {"price": 1, "variables": ["fu_time"]}}}, "futime is the outcome's time"),
        ({"free": ["left"], "end": "left"}, "left is the end of follow-up"),
        ({"start": "futime"}, "start: futime belongs to the outcome"),
        ({"free": ["id"]}, "id is the patient's id"),
    ],
)
def test_an_input_that_is_the_outcome_or_its_time_is_refused(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        read_export(tmp_path, HEADER + "1,0,1,2,35", outcome=EVENT, **ONE_TEST | keys)


def test_a_fixed_variable_is_known_from_the_start_and_only_once(tmp_path):
    keys = ONE_TEST | {"free": ["age"], "fixed": ["age"]}
    text = "id,day,age,bili,died\n1,5,60,1,0\n1,9,60,1,0"
    assert get_rows(read_export(tmp_path, text, **keys), "age") == [("1", 0, 60)]
    with pytest.raises(InputError, match="age changes, so take it out of `fixed`"):
        read_export(tmp_path, text + "\n1,20,61,1,0", **keys)


def test_a_table_for_the_outcome_alone_gives_no_input(tmp_path):
    (tmp_path / "end.csv").write_text("id,died,bili\n1,0,99")
    tables = [WIDE, {"path": "end.csv", "patient": "id", "outcome_only": True}]
    assert get_rows(read_export(tmp_path, "id,day,bili\n1,5,1", records=tables, **ONE_TEST), "bili") == [
        ("1", 5, 1)
    ]


def test_a_variable_of_two_panels_is_charged_once():
    tests = {"full": {"price": 9, "variables": ["a", "b"]}, "basic": {"price": 2, "variables": ["a"]}}
    rules = Rules(
        time_unit="days", horizon=9, wait={"min": 1, "max": 2}, tests=tests, classes=["x", "y"], visit_fee=1
    )
    orders = infer_orders(np.zeros(3, int), np.array([0, 0, 1]), np.array([1.0, 2, 2]), rules)
    assert rules.compute_visit_cost(orders.tests).tolist() == [1 + 2, 1 + 9]


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        (HEADER + "1,0,1,2,15\n2,0,1,1,15\n3,0,1,0,15", {"outcome": EVENT | {"competing": [1]}}),
        (
            "id,day,bili,status\n1,0,1,0\n1,15,1,2\n2,15,1,1\n2,25,1,2\n3,15,1,0",
            {"outcome": {"event": "status", "equals": 2, "competing": [1], "within": 20}},
        ),
        (
            "id,day,bili,died,moved,seen\n1,0,1,15,,15\n2,0,1,25,15,25\n3,0,1,,,15",
            {
                "outcome": {"event": "died", "time": "died", "competing": ["moved"], "within": 20},
                "end": "seen",
            },
        ),
    ],
)
def test_competing_event_rules_the_event_out_and_censoring_does_not(tmp_path, text, keys):
    ingested = read_export(tmp_path, text, **keys, **ONE_TEST)
    assert format_labels(ingested) == ["11", "00", "??"]
    assert ingested.cohort.ending_kind.tolist() == [EVENT_KIND, COMPETING, CENSORED]


def test_competing_key_is_required_where_it_changes_the_event_rate(tmp_path):
    text = HEADER + "1,0,1,2,15\n2,0,1,0,5\n3,0,1,0,5\n4,0,1,0,90"
    with pytest.raises(
        InputError, match=r"50\.0% if the other endings are censoring, and 25\.0%.*`competing: \[0\]`"
    ):
        read_export(tmp_path, text, outcome=EVENT | {"competing": None}, **ONE_TEST)
    for competing, rate in {(): 0.5, (0,): 0.25, ("all",): 0.25}.items():
        cohort = read_export(tmp_path, outcome=EVENT | {"competing": list(competing)}, **ONE_TEST).cohort
        assert np.average(cohort.labels[:, 0] == 1, weights=cohort.weights[:, 0]) == pytest.approx(rate)
    with pytest.raises(InputError, match=r"outcome\.competing: home is no value of status"):
        read_export(tmp_path, outcome=EVENT | {"competing": ["home"]}, **ONE_TEST)


def test_patients_who_end_at_or_before_the_start_are_counted_except_in_format_4_runs(tmp_path):
    text = HEADER + "1,0,1,2,35\n2,0,1,2,0\n3,0,1,2,-5\n4,0,1,0,-5"
    ingested = read_export(tmp_path, text, outcome=EVENT, **ONE_TEST)
    expected = {"the event at or before the start": 2, "follow-up ends before the start": 1}
    assert (ingested.cohort.ids.tolist(), ingested.report.excluded_patients) == (["1"], expected)
    keys = migrate_format_4_env({"source": "records", "outcome": EVENT | {"competing": None}})
    assert read_export(tmp_path, text.partition("\n3")[0], **keys, **ONE_TEST).cohort.ids.tolist() == [
        "1",
        "2",
    ]


def test_outcome_time_is_read_from_the_table_of_the_outcome(tmp_path):
    (tmp_path / "ends.csv").write_text("id,status,day\n1,2,35")
    keys = {"records": [WIDE, {"path": "ends.csv", "patient": "id"}], "outcome": EVENT | {"time": "day"}}
    assert format_labels(read_export(tmp_path, "id,day,bili\n1,0,1\n1,5,1", **keys, **ONE_TEST)) == ["0011"]
