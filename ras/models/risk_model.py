"""The `RiskModel` protocol."""

from typing import Protocol

from ras.arrays import Array
from ras.data.cohort import Cohort


class RiskModel(Protocol):
    """Maps the records up to a time to class probabilities. The reference risk comes from one."""

    def predict_risk(self, cohort: Cohort, times: Array, mask: Array) -> Array:
        """Return the risk at the selected (patient, time) cells, using no record later than each cell's time.

        Args:
            cohort: The patients. Their labels must not be read.
            times: In the environment's unit, shape [time].
            mask: Boolean, shape [patient, time].

        Returns:
            Float32 probabilities [cell, class], in the order of `np.nonzero(mask)`; the event is last.
        """
