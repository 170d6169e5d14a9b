"""Patient-level outcomes against which alerts are scored, for each kind of outcome definition."""

from typing import NamedTuple

import numpy as np
import scipy

from ras.arrays import Array
from ras.config.environments import RecordedEnv
from ras.config.rules import Rules
from ras.data.censoring import EVENT, Censoring
from ras.data.cohort import Cohort
from ras.data.records import add_tolerance, subtract_tolerance

MIN_UNCENSORED_PROBABILITY = 0.1  # bounds the censoring weights by 10


class EventOutcomes(NamedTuple):
    """Whether and when each patient has the event.

    Attributes:
        has_event: Shape [patient].
        event_time: Shape [patient], NaN without the event. One label per patient has no time, so the end of
            follow-up is used, which is a lower bound.
        weight: The inverse probability of censoring weight, shape [patient]. It is 0 for a patient who is
            censored before `end_time`, or who has no step of the clock before the event.
        can_alert: Whether each of `cohort.times` is in follow-up and before the event, shape [patient, time].
        end_time: Later events are not counted.
    """

    has_event: Array
    event_time: Array
    weight: Array
    can_alert: Array
    end_time: float


def compute_event_outcomes(cohort: Cohort, rules: Rules) -> EventOutcomes:
    """Derive the outcomes from the cohort's endings, or else from its labels.

    For a state that changes, the event is the first label of the last class. A competing event counts as
    no event.
    """
    is_followed, weight, end_time = cohort.is_followed(cohort.times), np.ones(len(cohort)), rules.horizon
    if (censoring := cohort.censoring) is not None:
        end_time, weight = _compute_censoring_weights(censoring, rules.horizon + censoring.within)
        has_event = (censoring.kind == EVENT) & (censoring.time <= add_tolerance(np.array(end_time)))
        event_time = censoring.time
        is_before_ending = add_tolerance(cohort.times) < censoring.time[:, None]
        can_alert = is_followed & (is_before_ending | censoring.censored[:, None])
        can_alert &= subtract_tolerance(cohort.times) <= end_time
    else:
        is_event_label = is_followed & (cohort.labels == len(rules.classes) - 1)
        has_event = is_event_label.any(axis=1)
        if isinstance(rules, RecordedEnv) and rules.outcome.per:
            event_time, can_alert = cohort.follow_up, is_followed
        else:
            event_time = cohort.times[is_event_label.argmax(axis=1)]
            can_alert = is_followed & ~np.logical_or.accumulate(is_event_label, axis=1)
    event_time = np.where(has_event, event_time, np.nan)
    return EventOutcomes(has_event, event_time, weight * can_alert.any(axis=1), can_alert, end_time)


def _compute_censoring_weights(censoring: Censoring, max_end_time: float) -> tuple[float, Array]:
    """Return the last time up to `max_end_time` at which enough patients are uncensored, and the weights."""
    # At tied times, events precede censoring. The weighted event rate is then the Aalen-Johansen estimate.
    times = np.where(censoring.censored, censoring.time, subtract_tolerance(censoring.time))
    uncensored = scipy.stats.ecdf(scipy.stats.CensoredData.right_censored(times, ~censoring.censored)).sf
    too_censored_times = uncensored.quantiles[uncensored.probabilities < MIN_UNCENSORED_PROBABILITY]
    end_time = float(too_censored_times.min(initial=max_end_time))
    is_observed = ~censoring.censored | (add_tolerance(censoring.time) >= end_time)
    probability = uncensored.evaluate(subtract_tolerance(censoring.time.clip(max=end_time)) - 1e-12)
    return end_time, is_observed / probability
