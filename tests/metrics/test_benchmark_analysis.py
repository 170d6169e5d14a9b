import numpy as np
import pandas as pd
import pytest

from ras.config.compose import compose_train_settings
from ras.metrics import benchmark_sweeps, method_comparison, published_analysis
from ras.storage.method_scores import MethodScores, concatenate_scores

SWEEP_SCORES = pd.DataFrame(
    [
        (method, setting, seed, prc + seed / 1000, cost, delay)
        for method, setting, prc, cost, delay in [
            ("ras", "cheap", 0.60, 2, 0.3),
            ("ras", "expensive", 0.64, 4, 0.1),
            ("asac", "free", 0.50, 0, 1.0),
            ("asac", "cheap", 0.52, 1, 1.0),
            ("fo", "everything", 0.65, 12, 0.2),
        ]
        for seed in (-1, 0, 1)
    ],
    columns=["method", "setting", "seed", "prc", "cost", "delay_0.5"],
)


def test_best_setting_maximises_prc_per_nonzero_cost():
    table = published_analysis.summarise_methods(
        published_analysis.select_best_settings(SWEEP_SCORES)
    ).set_index(["method", "measure"])
    assert table.xs("prc", level=1)["setting"].to_dict() == {
        "ras": "cheap",
        "asac": "cheap",
        "fo": "everything",
    }
    assert table.xs("ras")["best"].to_dict() == {"prc": "fo", "cost": "asac", "delay_0.5": "fo"}
    assert table.loc[("ras", "prc"), ["mean", "interval"]].tolist() == pytest.approx(
        [0.6, 0.002484], abs=1e-6
    )
    assert table.loc[("ras", "prc"), "p"] < 1e-6


def test_methods_are_ranked_by_prc_lost_per_cost_saved():
    ranking = published_analysis.rank_methods(published_analysis.select_best_settings(SWEEP_SCORES))
    assert dict(ranking[["method", "criterion"]].to_numpy()) == pytest.approx(
        {"ras": 0.05 / 10, "asac": 0.13 / 11}
    )
    assert ranking["method"][0] == "ras"


def test_only_undominated_settings_are_pareto_optimal():
    assert published_analysis.mark_pareto_optimal(SWEEP_SCORES)["optimal"].tolist() == [
        True,
        True,
        True,
        False,
        False,
    ]


def test_sweeps_equal_the_published_values_on_the_synthetic_task():
    env = compose_train_settings().env
    weights = {
        name: env.weight * np.array(sweep) for name, sweep in benchmark_sweeps.PUBLISHED_SWEEPS.items()
    }
    assert weights["ras"] == pytest.approx([200, 225, 250, 275, 300, 325, 350, 400])
    assert weights["nll"] == pytest.approx([100, 300])
    assert 1 / (weights["asac"] * env.horizon) == pytest.approx([0.1, 0.01, 0.001])
    assert benchmark_sweeps.get_fixed_waits(env) == [0.2, 0.5, 1.0]


@pytest.mark.parametrize(
    ("target", "expected"), [(2, ("", 2)), (1, ("", 4)), (4, ("≤", 1)), (0.5, (">", 16)), (6, ("≤", 1))]
)
def test_matching_cost_is_interpolated_or_bounded(target, expected):
    sign, cost = method_comparison.interpolate_cost(np.array([16.0, 1, 4]), np.array([1.5, 4, 1]), target)
    assert (sign, round(cost, 9)) == expected


def test_segment_from_zero_cost_is_interpolated_linearly():
    assert method_comparison.interpolate_cost(np.array([0.0, 10]), np.array([4.0, 2]), 3.5) == ("", 2.5)


def test_significance_is_paired_and_corrected_without_the_ablation_or_incomplete_methods():
    rng = np.random.default_rng(0)
    patient_effects, method_scores = (
        rng.exponential(100, 300),
        [],
    )  # patients differ far more than the methods do
    shifts = {"ras": 0, "worse": 1, "better": -1, "same": 0, "neutral": -1, "incomplete": -1}
    for method, shift in shifts.items():
        for seed in range(1 if method == "incomplete" else 2):
            divergence = patient_effects + shift + rng.normal(size=300)
            row = {"method": method, "seed": seed, "budget": 5, "divergence": divergence.mean()}
            method_scores.append(MethodScores([row], [{"divergence": divergence}]))
    table = method_comparison.add_significance(
        method_comparison.compare_paired(
            concatenate_scores(method_scores), "budget", ["divergence"], baseline="ras"
        )
    )
    table = table.set_index("method")
    assert table["better"].dropna().to_dict() == {"worse": "RAS", "better": "rival", "same": "neither"}
    assert table["difference"].tolist() == pytest.approx([0, 1, -1, 0, -1], abs=0.2)
    assert table["p_holm"].min() == pytest.approx(3 * table["p"][["worse", "better"]].min(), rel=1e-9, abs=0)
    assert table["seeds_lower"][["worse", "better"]].tolist() == [0, 2]


def test_higher_event_metrics_are_better_and_corrected_apart_from_the_divergences():
    comparisons = pd.DataFrame(
        {
            "method": "fixed",
            "measure": ["divergence", "auprc", "net_benefit_0.25", "sensitivity_0.25"],
            "difference": [1, 1, -1, 1],
            "p": 0.02,
        }
    )
    table = method_comparison.add_significance(comparisons).dropna()
    assert table[["better", "p_holm"]].to_numpy().tolist() == [["RAS", 0.02], ["rival", 0.04], ["RAS", 0.04]]
