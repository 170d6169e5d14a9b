from dataclasses import replace

import numpy as np
import pytest
from builders import build_cohort, build_rules, build_train_settings

from ras.data.splits import DevelopmentSplit
from ras.training.calibration_split import hold_out_calibration, select_independent_cases

RULES = build_rules()


def build_split(validation_count, event_interval=4, stays_per_person=1):
    """Every `event_interval`-th patient has the event at tick 5."""
    indices = np.arange(validation_count)
    labels = (indices[:, None] % event_interval == 0) & (np.arange(len(RULES.ticks)) >= 5)
    cohort = build_cohort(RULES, [], [RULES.horizon] * validation_count, labels)
    return DevelopmentSplit(cohort.take(indices[:10]), replace(cohort, persons=indices // stays_per_person))


@pytest.mark.parametrize(("validation_count", "expected_share"), [(4000, 0.75), (1000, 0.6), (500, 0.5)])
def test_validation_persons_are_partitioned_and_training_is_unchanged(validation_count, expected_share):
    split = build_split(validation_count, stays_per_person=2)
    remaining, calibration = hold_out_calibration(split, build_train_settings(RULES))
    assert remaining.training is split.training
    assert sorted([*remaining.validation.ids, *calibration.ids]) == list(range(validation_count))
    assert not set(remaining.validation.persons) & set(calibration.persons)
    assert len(calibration) / validation_count == pytest.approx(expected_share, abs=0.05)


@pytest.mark.parametrize(("event_interval", "overrides"), [(40, []), (4, ["calibration.share=0"])])
def test_nobody_is_held_out_with_too_few_events_or_share_0(event_interval, overrides):
    split = build_split(1000, event_interval)
    remaining, calibration = hold_out_calibration(split, build_train_settings(RULES, *overrides))
    assert remaining is split
    assert calibration is None


def test_each_person_counts_as_one_case():
    cohort = build_split(120, event_interval=2, stays_per_person=6).validation
    cases = select_independent_cases(cohort, build_train_settings(RULES).env)
    assert cohort.persons[cases].tolist() == list(range(20))
    assert set(cases % 6) == {0, 2, 4}
