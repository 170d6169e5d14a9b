"""Correcting an AUROC for what drawn results cannot show.

A draw never sees the label, so its unrecorded part is independent of the real outcome, whereas a real new
measurement is not. The AUROC on draws therefore understates deployment. The reference says by how much.
"""

from typing import NamedTuple

import numpy as np

from ras.arrays import Array


class FinalReferenceRisks(NamedTuple):
    """The event's reference risk at the end of follow-up, each with shape [patient]. Neither uses a label."""

    drawn: Array  # on the draw that answers the orders
    marginal: Array  # averaged over independent draws, and so a function of the record alone


def estimate_auroc_correction(risk: Array, references: FinalReferenceRisks) -> float:
    """Return the AUROC of `risk` [patient] if outcomes followed the drawn paths,
    minus that on the records."""
    _, rank = np.unique(risk, return_inverse=True)
    drawn, marginal = (_compute_expected_auroc(rank, probability) for probability in references)
    return drawn - marginal


def _compute_expected_auroc(rank: Array, event_probability: Array) -> float:
    cases, controls = np.bincount(rank, event_probability), np.bincount(rank, 1 - event_probability)
    return float(cases @ (controls.cumsum() - controls / 2) / (cases.sum() * controls.sum()))
