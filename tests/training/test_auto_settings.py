import pytest

from ras.config.compose import compose_train_settings
from ras.training.auto_settings import resolve_auto_settings


@pytest.mark.parametrize(
    ("patient_count", "overrides", "expected"),
    [
        (16_000, [], 128),
        (3000, [], 64),
        (16_000, ["static_shapes=true"], 320_000 // (8 * 4 * 10)),
        (800, ["static_shapes=true"], 100),
        (16_000, ["static_shapes=true", "policy.patients=9"], 9),
    ],
)
def test_ppo_batch_size_depends_on_cohort_size_and_static_shapes(patient_count, overrides, expected):
    settings = compose_train_settings(["device=cpu", *overrides])
    assert resolve_auto_settings(settings, patient_count).policy.patients == expected
