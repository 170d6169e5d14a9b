import numpy as np
from builders import build_cohort, build_development_split, build_rules

from ras.data.splits import hash_ids


def test_split_is_stable_under_appended_patients_and_depends_on_the_seed():
    original, extended = (build_cohort(build_rules(), [], [10] * count) for count in (1000, 1500))
    before, after = build_development_split(original, 0), build_development_split(extended, 0)
    assert set(before.validation.ids) == set(after.validation.ids) & set(original.ids)
    assert sorted([*before.training.ids, *before.validation.ids]) == list(original.ids)
    assert 170 < len(before.validation) < 230
    assert set(build_development_split(original, 1).validation.ids) != set(before.validation.ids)


def test_id_hash_is_independent_of_index_and_dtype():
    assert hash_ids(np.array([5, 7]), 0)[1] == hash_ids(np.array(["7"]), 0)[0]
