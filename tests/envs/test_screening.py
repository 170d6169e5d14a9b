import numpy as np
import pytest

from ras.config.compose import compose_train_settings
from ras.envs import screening
from ras.envs.cohort_splits import CohortSplits


@pytest.fixture(scope="module")
def courses():
    return screening.simulate_courses(20_000, np.random.default_rng(0))


def test_marker_identifies_the_rare_fast_course_and_is_constant_over_time(courses):
    marker, size = courses.paths["marker"], courses.paths["scan"]
    is_flagged, is_ill = marker[:, 0] > 0.7, size[:, -1] > 0.6
    max_growth_rate = np.diff(size).max(axis=1) * 4
    assert is_flagged.mean() == pytest.approx(0.04, abs=0.005)
    medians = [np.median(max_growth_rate[is_ill & in_group]) for in_group in (is_flagged, ~is_flagged)]
    assert medians == pytest.approx([1.2, 0.4], abs=0.1)
    assert (marker == marker[:, :1]).all()


def test_screen_is_noisier_than_scan(courses):
    noise_sds = [courses.paths[name][:, 0].std() for name in ("screen", "scan")]
    assert noise_sds == pytest.approx([0.2, 0.01], rel=0.03)


def test_patients_drop_out_and_age_and_sex_are_recorded_once():
    cohort = CohortSplits(compose_train_settings(["env=screening"]).env, 0).get_test_cohort()
    assert (cohort.follow_up < 6).mean() == pytest.approx(1 - np.exp(-0.06 * 6), abs=0.01)
    assert (np.bincount(cohort.records.column) / len(cohort)).tolist() == [1, 1, 25, 25, 25]
