from dataclasses import replace

import numpy as np
import pytest
from builders import IRON, PULSE, SUGAR, build_cohort, build_rules

import ras
from ras.metrics.policy_diagnostics import compute_calibration_curve, compute_diagnostics
from ras.metrics.policy_metrics import EpisodeResults
from ras.metrics.subgroups import assign_subgroups
from ras.reporting.diagnostic_figures import plot_diagnostics

RULES = build_rules()


@pytest.fixture(scope="module")
def diagnostics():
    """Of 100 patients the last ten have the event, exit on day 5, get iron on day 2, and form the tail."""
    has_event = np.arange(100) >= 90
    rows = [(patient, PULSE, 0, patient) for patient in range(95)]
    rows += [(patient, SUGAR, 0, 1) for patient in range(100)] + [
        (patient, IRON, 0, 1) for patient in range(90, 94)
    ]
    patients = build_cohort(RULES, rows, np.where(has_event, 5, 10), labels=has_event[:, None])
    orders = np.zeros((100, 11, 2), dtype=bool)
    orders[:, 8, 0], orders[:, 2, 1] = ~has_event, has_event
    risk = np.tile(np.where(has_event, 0.6, 0.15)[:, None], 11)
    counts = [np.ones(100)] * 3
    episodes = EpisodeResults(
        np.stack([1 - risk, risk], axis=-1), orders, 0.5 * has_event, np.where(has_event, 6, 3), *counts
    )
    return compute_diagnostics(
        episodes, patients, RULES, assign_subgroups(patients, RULES, None), risk, divergence_price=10
    )


def test_deficiency_tail_is_compared_with_the_other_patients(diagnostics):
    assert diagnostics.deficiency_tail.to_numpy().tolist() == [
        ["worst tenth", 10, 1, 5, 6, 1, 0.5],
        ["the others", 90, 0, 10, 3, 1, 0],
    ]


def test_cost_is_summarised_by_risk_group(diagnostics):
    assert diagnostics.risk_groups[["patients", "cost"]].to_numpy().tolist() == [
        [50, 3],
        [25, 3],
        [15, 3],
        [10, 6],
    ]


def test_order_rates_are_relative_to_patients_in_follow_up(diagnostics):
    assert diagnostics.order_rates.stack().loc[lambda shares: shares > 0].to_dict() == {
        ("panel", 8): 1,
        ("iron", 2): 0.1,
    }


def test_heat_map_of_a_single_test_has_a_row_of_unit_height(diagnostics):
    figure = plot_diagnostics(replace(diagnostics, order_rates=diagnostics.order_rates[:1]), RULES)
    assert np.ptp(figure.axes[1].collections[0].get_coordinates()[..., 1]) == 1


def test_unanswered_orders_differ_from_partially_answered_orders(diagnostics):
    # The panel returns sugar but no salt, and four of ten patients have an iron value.
    assert diagnostics.test_usage.iloc[:, 1:].to_numpy() == pytest.approx(
        np.array([[0.9, 0.9, 1.8, 0, 0.5], [0.1, 0.1, 0.5, 0.6, 0.6]])
    )


def test_numeric_subgroups_are_quartiles_and_small_groups_are_suppressed(diagnostics):
    table = diagnostics.subgroups.set_index("group")
    assert table["patients"].to_dict() == {
        "pulse: up to 23": 24,
        "pulse: over 23, up to 47": 24,
        "pulse: over 47, up to 70": 23,
        "pulse: over 70": 24,
        "pulse: unknown": 5,
    }
    assert table.loc["pulse: over 70", ["event rate", "last AUROC"]].tolist() == pytest.approx([5 / 24, 1])
    assert set(table.loc["pulse: unknown"].iloc[1:]) == {"too few"}


def test_named_subgroups_use_the_first_value_and_its_label():
    rules = build_rules(meanings={"pulse": {"0": "slow"}})
    patients = build_cohort(rules, [(0, PULSE, 1, 0), (0, PULSE, 2, 1), (1, PULSE, 3, 1)], [10, 10])
    assert assign_subgroups(patients, rules, None) == {}  # it is recorded more than once
    groups = assign_subgroups(patients, rules, ["PULSE"])
    assert {name: members.tolist() for name, members in groups.items()} == {
        "pulse: slow": [True, False],
        "pulse: 1": [False, True],
    }
    with pytest.raises(ras.InputError, match="sugar is not a free variable"):
        assign_subgroups(patients, rules, ["sugar"])


def test_calibration_standard_error_is_clustered_by_patient():
    event = np.tile((np.arange(100) < 20)[:, None], 7)
    [row] = compute_calibration_curve(
        np.full(event.shape, 0.25), event, np.ones_like(event), np.arange(100)
    ).to_numpy()
    assert row == pytest.approx([0.25, 0.2, (0.2 * 0.8 / 100) ** 0.5])
