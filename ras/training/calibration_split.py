"""Setting aside validation patients who fit and select nothing, to calibrate the alert threshold."""

import numpy as np

from ras.arrays import Array
from ras.config.rules import Rules
from ras.config.train import TrainSettings
from ras.data.cohort import Cohort
from ras.data.splits import DevelopmentSplit, hash_ids
from ras.metrics.event_outcomes import compute_event_outcomes

# Added to `split_seed`, which is below 2**32, so that these hashes are independent of every split's.
CALIBRATION_SALT, STAY_SALT = 2**32, 2**33


def hold_out_calibration(
    split: DevelopmentSplit, settings: TrainSettings
) -> tuple[DevelopmentSplit, Cohort | None]:
    """Return `split` without the calibration patients, and those patients.

    There are none in a simulated task, or if they would include fewer than `calibration.min_events` events.
    """
    validation, calibration = split.validation, settings.calibration
    if validation.simulated:
        return split, None
    share = min(calibration.share, max(0.5, 1 - calibration.validation_patients / len(validation)))
    is_held_out = hash_ids(validation.persons, settings.split_seed + CALIBRATION_SALT) < share
    event_count = is_held_out[select_independent_cases(validation, settings.env)].sum()
    if event_count < calibration.min_events or len(validation) - is_held_out.sum() < 2:
        return split, None
    remaining, held_out = (validation.take(np.flatnonzero(mask)) for mask in (~is_held_out, is_held_out))
    return split._replace(validation=remaining), held_out


def select_independent_cases(cohort: Cohort, rules: Rules) -> Array:
    """Return the indices of the patients with the event, with one pseudorandom stay per person."""
    outcomes = compute_event_outcomes(cohort, rules)
    cases = np.flatnonzero(outcomes.has_event & (outcomes.weight > 0))
    cases = cases[hash_ids(cohort.ids[cases], STAY_SALT).argsort()]
    return np.sort(cases[np.unique(cohort.persons[cases], return_index=True)[1]])
