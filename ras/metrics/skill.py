"""The skill check: whether a risk predicts held-out labels better than the risk from time alone."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr

from ras.arrays import Array
from ras.data.cohort import Cohort

MIN_PROBABILITY = 1e-6  # bounds the log loss


@dataclass(frozen=True)
class SkillCheck:
    """The result of `check_skill`.

    Attributes:
        auroc: Among patients at the same time, so that the risk from time alone scores 0.5.
        p_value: One-sided, for the null hypothesis that `auroc` is 0.5.
        significance: The largest `p_value` that counts as skill.
    """

    patient_count: int
    auroc: float
    p_value: float
    significance: float
    log_loss: float
    time_only_log_loss: float

    @property
    def has_skill(self) -> bool:
        return self.p_value <= self.significance and self.log_loss < self.time_only_log_loss

    def format_summary(self) -> str:
        verdict = "The run beats" if self.has_skill else "No skill: the run does not beat"
        return (
            f"{verdict} the risk from time alone on {self.patient_count:,} held-out patients. "
            f"Its AUROC at equal times is {self.auroc:.3f} against 0.5 "
            f"(p = {self.p_value:.2g}; at most {self.significance:g} is required), "
            f"and its log loss is {self.log_loss:.4f} against {self.time_only_log_loss:.4f}."
        )


def check_skill(cohort: Cohort, risk: Array, time_only_risk: Array, significance: float) -> SkillCheck:
    """Compare `risk` [patient, time, class] and `time_only_risk` [time, class] on the labels of `cohort`.

    The test is a rank-sum test of each class against the rest, stratified by time, with a variance that is
    clustered by person.
    """
    weights = cohort.weights.astype(float)
    scores, pair_weight = np.zeros(len(cohort)), 0.0
    for time_index in np.flatnonzero(weights.any(axis=0)):
        time_weights = weights[:, time_index]
        for label in range(risk.shape[2]):
            is_case = cohort.labels[:, time_index] == label
            residuals = is_case - np.average(is_case, weights=time_weights)
            ranks = _compute_centred_ranks(risk[:, time_index, label], time_weights)
            scores += time_weights * residuals * ranks
            pair_weight += time_weights @ residuals**2
    person_scores = np.bincount(pd.factorize(cohort.persons)[0], scores)
    z_score = person_scores.sum() / max(float(np.linalg.norm(person_scores)), 1e-9)

    def compute_log_loss(probabilities: Array) -> float:
        labels = cohort.labels.clip(min=0)[..., None]
        likelihood = np.take_along_axis(np.broadcast_to(probabilities, risk.shape), labels, axis=2)[..., 0]
        return float(-np.average(np.log(likelihood.clip(min=MIN_PROBABILITY)), weights=weights))

    return SkillCheck(
        patient_count=len(cohort),
        auroc=float(0.5 + scores.sum() / max(pair_weight, 1e-9)),
        p_value=float(ndtr(-z_score)),
        significance=significance,
        log_loss=compute_log_loss(risk),
        time_only_log_loss=compute_log_loss(time_only_risk),
    )


def _compute_centred_ranks(values: Array, weights: Array) -> Array:
    """Return each value's weighted midrank, from -0.5 to 0.5."""
    indices = np.unique(values, return_inverse=True)[1]
    shares = np.bincount(indices, weights) / weights.sum()
    ranks: Array = (shares.cumsum() - shares / 2 - 0.5)[indices]
    return ranks
