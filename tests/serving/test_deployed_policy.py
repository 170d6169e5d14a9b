import shutil
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import ras
from ras.envs.cohort_splits import CohortSplits
from ras.evaluation.fold_evaluator import FoldEvaluator
from ras.policies.actor_policy import make_actor_policies
from ras.serving.deployed_policy import DeployedPolicy
from ras.storage.run_files import open_run

COLUMNS = ["patient", "time", "variable", "value"]
EMPTY_HISTORY = pd.DataFrame(columns=COLUMNS)
VALUES = st.floats(1, 150) | st.just(np.nan)
ROWS = st.lists(
    st.tuples(st.sampled_from("abc"), st.integers(0, 48), st.sampled_from(["HR", "BUN", "Lactate"]), VALUES)
)


@pytest.fixture(scope="module")
def policy(recorded_run):
    return ras.load(recorded_run)


def build_history(*rows, extra_columns=()):
    return pd.DataFrame(rows, columns=[*COLUMNS, *extra_columns])


def compute_risks(policy, history, *times, patient="a"):
    return policy.risk(history, pd.DataFrame({"patient": patient, "time": times})).iloc[:, -1].tolist()


def serve_patients(policy, patients, free):
    """Run episodes through `recommend`, check the rules, and return the costs and the history."""
    rules, results = policy.rules, patients.results(policy.rules)
    now, history, cost = pd.Series(0.0, index=range(len(patients))), free, np.zeros(len(patients))
    while len(now):
        plan = policy.recommend(history, now)
        wait, bought = plan["time"] - now, []
        assert wait.dropna().between(rules.wait.min - 1e-9, rules.wait.max + 1e-9).all()
        assert (now[wait.isna()] + rules.wait.max >= rules.horizon - 1e-9).all()
        now = plan["time"].dropna()
        for patient, time in now.items():
            tests = [rules.tests[name] for name in plan["tests"][patient]]
            cost[patient] += sum(test.price for test in tests) + (
                rules.visit_fee if tests else rules.empty_visit_fee
            )
            values = dict(zip(rules.priced, results[patient, round(time / rules.wait.step)], strict=True))
            bought += [(patient, time, name, values[name]) for test in tests for name in test.variables]
        history = pd.concat([history, build_history(*bought)])
    return cost, history


@pytest.mark.parametrize("name", ["synthetic_run", "recorded_run"])
def test_serving_matches_evaluation_in_costs_and_risks(request, name):
    run = open_run(request.getfixturevalue(name))
    env, free = run.settings.env, EMPTY_HISTORY
    if name == "recorded_run":
        # Read without categories, so that ICUType comes as the caller would hold it.
        numeric_env = replace(env, categories={})
        rows = CohortSplits(numeric_env, 0).get_test_cohort().records
        free = build_history(
            *zip(rows.patient, rows.time, np.array(numeric_env.columns)[rows.column], rows.value, strict=True)
        )
        free = free[free["variable"].isin(env.free)]
    patients = CohortSplits(env, 0).get_test_cohort().take(np.arange(60))
    policy = DeployedPolicy(run, budget=np.inf)
    cost, history = serve_patients(policy, patients, free)

    evaluator = FoldEvaluator(env, run.models, patients, shared_models=run.models)
    episodes = evaluator.run_policy(make_actor_policies(run.actor, torch.tensor([policy.point.level])))
    assert cost.any()
    np.testing.assert_allclose(episodes.cost, cost, rtol=1e-5)
    at = pd.MultiIndex.from_product([range(60), evaluator.times], names=["patient", "time"]).to_frame()
    np.testing.assert_allclose(policy.risk(history, at), episodes.risk.reshape(-1, 2), atol=1e-5)


def test_results_have_the_documented_shape(policy):
    now = pd.Series([0, 48, 47.5], index=pd.Index(["z", "a", "m"], name="stay"))
    plan = policy.recommend(EMPTY_HISTORY, now, spent=now * 0)
    assert list(plan.columns) == ["time", "tests", "risk"]
    pd.testing.assert_index_equal(plan.index, now.index)
    assert 1 <= plan["time"]["z"] <= 12
    assert plan["time"][["a", "m"]].isna().all()
    assert plan["tests"][["a", "m"]].tolist() == [(), ()]

    risks = policy.risk(pd.DataFrame(), pd.DataFrame({"patient": ["z", "z"], "time": [0, 48]}, index=[5, 3]))
    assert (list(risks.columns), list(risks.index)) == (["survives", "dies"], [5, 3])
    assert risks.sum(axis=1).tolist() == pytest.approx([1, 1])
    assert risks["dies"].tolist() == pytest.approx(plan["risk"][:2].tolist())


def test_empty_queries_give_empty_tables(policy):
    assert policy.recommend(build_history(("a", 1, "HR", 80)), pd.Series(dtype=float)).shape == (0, 3)
    assert policy.risk(EMPTY_HISTORY, pd.DataFrame(columns=["patient", "time"])).shape == (0, 2)


@given(ROWS, st.integers(0, 48))
def test_result_ignores_later_rows_other_patients_row_order_and_other_queries(policy, rows, time):
    visible_history = build_history(*(row for row in reversed(rows) if row[0] == "a" and row[1] <= time))
    queries = pd.Series([48, time, 48, 3], index=list("baac"))
    single_result, batch_result = (
        policy.recommend(visible_history, queries.iloc[[1]]),
        policy.recommend(build_history(*rows), queries).iloc[[1]],
    )
    pd.testing.assert_frame_equal(single_result, batch_result, atol=1e-5)


@pytest.mark.parametrize("variable", ["BUN", "HR"])
@pytest.mark.parametrize(
    ("row_time", "query_time"), [(3 * 0.2, 0.6), (np.float32(0.6), 0.6), (0.7, np.float32(0.7))]
)
def test_round_off_in_a_time_hides_no_value(policy, variable, row_time, query_time):
    exact = round(float(query_time), 1)
    expected = compute_risks(policy, build_history(("a", exact, variable, 99)), exact)
    assert compute_risks(policy, build_history(("a", row_time, variable, 99)), query_time) == pytest.approx(
        expected, abs=1e-6
    )
    assert (
        compute_risks(policy, build_history(("a", exact + 1e-4, variable, 99)), exact)
        == compute_risks(policy, EMPTY_HISTORY, exact)
        != expected
    )


def test_numbers_at_one_time_are_averaged(policy):
    duplicates = build_history(("a", 2, "BUN", 10), ("a", 2, "bun ", "30"))
    assert (
        compute_risks(policy, duplicates, 5)
        == compute_risks(policy, build_history(("a", 2, "BUN", 20)), 5)
        != compute_risks(policy, duplicates[:1], 5)
    )


def test_an_empty_result_differs_from_no_order(policy):
    assert compute_risks(policy, build_history(("a", 2, "BUN", np.nan)), 5) != compute_risks(
        policy, EMPTY_HISTORY, 5
    )


def test_a_category_may_be_text_or_a_number(policy):
    text, number, other = (
        compute_risks(policy, build_history(("a", 0, "ICUType", value)), 1) for value in ("3", 3.0, 1)
    )
    assert text == number != other


def test_a_result_is_hidden_until_it_is_available(policy):
    rows = [
        ("a", 2, "BUN", 60, "metabolic", 9),
        ("a", 4, "Lactate", 5, "lactate", None),
        ("b", 1, "BUN", 9, "metabolic", 3),
    ]
    history = build_history(*rows, extra_columns=["test", "available"])
    expected = [
        *compute_risks(policy, history[COLUMNS][1:], 3, 8.9),
        *compute_risks(policy, history[COLUMNS], 9),
    ]
    assert compute_risks(policy, history, 3, 8.9, 9) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("history", "time", "message"),
    [
        (build_history((1, 2, "Urea", 5)), 5, "variable 'Urea'; this run knows Age"),
        (build_history((1, 2, "BUN", "high")), 5, "row 0: BUN 'high' is not a number"),
        (build_history((1, 2, "BUN", np.inf)), 5, "row 0: BUN 'inf' is not a number"),
        (build_history((1, 0, "ICUType", 7)), 5, "is not one of 1, 2, 3, 4"),
        (build_history((1, -2, "BUN", 5)), 5, "row 0: time -2 is before time 0"),
        (build_history((1, "noon", "BUN", 5)), 5, "'noon' in row 0, not a number"),
        (build_history((1, pd.Timestamp("2020-01-01"), "BUN", 5)), 5, "not a date"),
        (build_history(("1", 2, "BUN", 5)), 5, "patient 1 is a number in one table and text in the other"),
        (build_history((1, 2, "BUN", 5)).drop(columns="value"), 5, "value is missing"),
        (build_history(("1.0", 2, "BUN", 5)), 5, "patient 1 is a number in one table and text in the other"),
        (build_history((1, 2, "BUN", pd.Timestamp("2020-01-01"))), 5, "value must be a number or a category"),
        (None, 5, "history must be a DataFrame"),
        (EMPTY_HISTORY, 600, "not between 0 and the horizon, 48 hours"),
    ],
)
def test_invalid_input_raises_a_specific_error(policy, history, time, message):
    with pytest.raises(ras.InputError, match=message):
        compute_risks(policy, history, time, patient=1)


def test_the_mean_cost_on_new_patients_is_within_the_budget(synthetic_run):
    run = open_run(synthetic_run)
    budget = run.front.points[len(run.front.points) * 2 // 3].budget
    cost, _ = serve_patients(
        ras.load(synthetic_run, budget), CohortSplits(run.settings.env, 0).get_test_cohort(), EMPTY_HISTORY
    )
    assert 0.5 * budget < cost.mean() <= 1.1 * budget


def test_a_moved_run_loads_without_changing_the_rng_state(recorded_run, policy, tmp_path):
    state = torch.get_rng_state()
    moved = ras.load(shutil.copytree(recorded_run, tmp_path / "moved"))
    assert torch.equal(state, torch.get_rng_state())
    assert compute_risks(moved, EMPTY_HISTORY, 7) == compute_risks(policy, EMPTY_HISTORY, 7)


def test_a_value_outside_the_valid_range_is_missing_without_a_warning(recorded_run):
    run = open_run(recorded_run)
    env = replace(run.settings.env, valid={"HR": {"above": 0}})
    policy = DeployedPolicy(
        replace(run, settings=replace(run.settings, env=env), plausible_ranges={"HR": (9, 400)})
    )
    history = build_history(("a", 1, "HR", 120), ("a", 2, "HR", 0))
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert compute_risks(policy, history, 5) == compute_risks(policy, history[:1], 5)
