"""Where a run's orders got their results, and how well its patient model predicts held-out values."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ras.arrays import Array

COVERAGE_LEVEL = 0.9


@dataclass(frozen=True)
class VariableQuality:
    """Errors are in scaled units, on hidden validation values that have an earlier value; None if too few."""

    training_records: int
    hidden_values: int
    crps: float | None
    carry_forward_error: float | None  # the mean absolute error, which is a point forecast's CRPS
    coverage: float | None  # of the central interval at `COVERAGE_LEVEL`
    sparse_periods: tuple[tuple[float, float], ...]  # with too few training records to rely on the model
    is_replayed: bool  # recorded values within `max_age` are used instead of draws


@dataclass(frozen=True)
class ResultSourceReport:
    source: str  # "model" or "replay"
    reason: str
    trust: float  # the path reference's weight in the reference risk
    variables: dict[str, VariableQuality]  # empty if no patient model was fitted

    def format_summary(self) -> str:
        if self.source == "replay":
            return f"Orders are answered by replaying the records, because {self.reason}."
        return (
            f"Orders are answered by the patient model, because {self.reason}. "
            f"The reference on drawn paths has a weight of {self.trust:g}."
        )

    def to_frame(self) -> pd.DataFrame:
        """Return a row per priced variable, for reports."""
        return pd.DataFrame(
            {
                "variable": name,
                "training records": quality.training_records,
                "hidden values": quality.hidden_values,
                "CRPS": _or_too_few(quality.crps),
                "carry-forward error": _or_too_few(quality.carry_forward_error),
                f"{COVERAGE_LEVEL:.0%} interval coverage": _or_too_few(quality.coverage),
                "results from": "records, else draws" if quality.is_replayed else "draws",
                "too few records in": ", ".join(
                    f"{start:g} to {end:g}" for start, end in quality.sparse_periods
                ),
            }
            for name, quality in self.variables.items()
        )


def compute_crps(samples: Array, observed: Array) -> Array:
    """Return the unbiased continuous ranked probability score [row] of `samples` [row, draw]."""
    draw_count = samples.shape[1]
    rank_weights = (2 * np.arange(draw_count) + 1 - draw_count) / (draw_count * (draw_count - 1))
    crps: Array = np.abs(samples - observed[:, None]).mean(axis=1) - np.sort(samples, axis=1) @ rank_weights
    return crps


def is_covered(samples: Array, observed: Array) -> Array:
    """Return [row]: whether `observed` lies in the central interval of `samples` [row, draw]."""
    low, high = np.quantile(
        samples, [(1 - COVERAGE_LEVEL) / 2, (1 + COVERAGE_LEVEL) / 2], axis=1, method="weibull"
    )
    return np.asarray((low - 1e-5 <= observed) & (observed <= high + 1e-5))


def _or_too_few(value: float | None) -> float | str:
    return "too few" if value is None else value
