from dataclasses import replace

import numpy as np
import pytest
from builders import build_cohort, build_rules
from scipy.special import expit
from scipy.stats import binomtest
from sklearn.metrics import log_loss, roc_auc_score

from ras.metrics.skill import check_skill

RULES = build_rules()


def run_skill_check(labels, event_risk, time_only_risk=0.5, persons=None):
    """`labels` and `event_risk` broadcast to [patient, tick], and `time_only_risk` to [tick]."""
    cohort = build_cohort(RULES, [], [RULES.horizon] * len(labels), labels)
    risk = np.broadcast_to(event_risk, cohort.labels.shape)
    baseline = np.broadcast_to(time_only_risk, len(RULES.ticks))
    cohort = cohort if persons is None else replace(cohort, persons=persons)
    return check_skill(cohort, np.stack([1 - risk, risk], -1), np.stack([1 - baseline, baseline], -1), 0.01)


def draw_informative_risks(patient_count, seed=0):
    rng = np.random.default_rng(seed)
    risk = expit(rng.normal(0, 1.5, (patient_count, 1))).round(1).clip(0.05, 0.95)
    return (rng.random(risk.shape) < risk).astype(int), risk


def test_informative_risk_has_skill_and_matches_scikit_learn():
    labels, risk = draw_informative_risks(200)
    skill = run_skill_check(labels, risk)
    assert skill.has_skill
    assert skill.auroc == pytest.approx(roc_auc_score(labels, risk))
    assert (skill.log_loss, skill.time_only_log_loss) == pytest.approx((log_loss(labels, risk), np.log(2)))


def test_risk_that_follows_only_the_time_has_no_skill():
    event_rate = np.linspace(0.05, 0.95, len(RULES.ticks))
    labels = (np.random.default_rng(0).random((500, len(event_rate))) < event_rate).astype(int)
    skill = run_skill_check(labels, event_rate)
    assert (skill.auroc, skill.p_value, skill.has_skill) == (
        pytest.approx(0.5),
        pytest.approx(0.5, abs=0.01),
        False,
    )
    assert skill.format_summary().startswith("No skill")


def test_good_ranking_with_a_worse_log_loss_has_no_skill():
    labels, risk = draw_informative_risks(200)
    skill = run_skill_check(labels, risk / 100)
    assert skill.p_value < 1e-6
    assert not skill.has_skill


def test_shuffled_labels_pass_no_more_often_than_the_significance_level():
    labels, risk = draw_informative_risks(80)
    rng = np.random.default_rng(0)
    passes = [
        run_skill_check(rng.permutation(labels), 0.5 + (risk - 0.5) / 10).has_skill for _ in range(1000)
    ]
    assert binomtest(sum(passes), len(passes), 0.01, alternative="greater").pvalue > 0.05


def test_repeated_stays_of_a_person_add_no_evidence():
    labels, risk = draw_informative_risks(30)
    repeated = run_skill_check(labels.repeat(5, 0), risk.repeat(5, 0), persons=np.arange(30).repeat(5))
    assert repeated.p_value == pytest.approx(run_skill_check(labels, risk).p_value)
