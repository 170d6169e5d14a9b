"""How follow-up ends for an event outcome, and inverse-probability-of-censoring weights."""

from typing import NamedTuple

import numpy as np

from ras.arrays import Array
from ras.data.records import subtract_tolerance

CENSORED, EVENT, COMPETING = range(3)  # the kinds of ending, coded as in the competing-risks literature
MIN_COMPLETE_SHARE = 0.2  # a time at which a smaller share of windows stays uncensored has no labels


class Censoring(NamedTuple):
    """The end of each patient's follow-up. All arrays have shape [patient].

    Attributes:
        time: Time of the event, of a competing event or of censoring. It may exceed the horizon.
        censored: True where neither the event nor a competing event was observed.
        within: Length of the prediction window.
        competing: True where a competing event ruled the event out. None means no competing events.
    """

    time: Array
    censored: Array
    within: float
    competing: Array | None = None

    @property
    def kind(self) -> Array:
        """CENSORED, EVENT or COMPETING, shape [patient]."""
        kind = np.where(self.censored, CENSORED, EVENT)
        return kind if self.competing is None else np.where(self.competing, COMPETING, kind)

    def take(self, patient_indices: Array) -> "Censoring":
        """Return the endings of the patients at `patient_indices`."""
        competing = None if self.competing is None else self.competing[patient_indices]
        return Censoring(self.time[patient_indices], self.censored[patient_indices], self.within, competing)

    def compute_weights(self, times: Array) -> Array:
        """Return the inverse Kaplan-Meier probability that each label is observed, shape [patient, time].

        An event is observed when it occurs, but its absence only when the window ends. Unweighted labels
        would therefore overstate the risk, and near the end of a study would consist of events alone.
        """
        end_times, inverse, end_counts = np.unique(self.time, return_inverse=True, return_counts=True)
        at_risk_counts = end_counts[::-1].cumsum()[::-1]
        survival = np.append(1, np.cumprod(1 - np.bincount(inverse, self.censored) / at_risk_counts))

        def get_uncensored_share(time: Array) -> Array:
            return np.asarray(survival[np.searchsorted(end_times, subtract_tolerance(time) - 1e-12, "right")])

        window_end = times + self.within
        share_now, share_at_window_end = get_uncensored_share(times), get_uncensored_share(window_end)
        share_when_observed = np.maximum(get_uncensored_share(self.time)[:, None], share_at_window_end)
        is_covered = subtract_tolerance(window_end) <= end_times[-1]
        is_covered |= self.kind[self.time.argmax()] == COMPETING  # its label is known for every later window
        is_complete = is_covered & (share_at_window_end >= MIN_COMPLETE_SHARE * share_now)
        weights = share_now / share_when_observed.clip(min=1e-12)
        return np.asarray(np.where(is_complete | ~self.censored.any(), weights, 0), dtype=np.float32)
