"""A run's Pareto front on its validation patients, and which policy serves a budget."""

from collections.abc import Sequence
from decimal import ROUND_CEILING, Context
from typing import Annotated, Self

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field, PositiveFloat
from pydantic.dataclasses import dataclass

from ras.arrays import Array
from ras.config.rules import STRICT
from ras.errors import InputError

MAX_OVERSPEND = 1.1  # the mean cost on new patients is to stay within this multiple of the budget
COST_MARGIN = 2.5  # standard errors


@dataclass(frozen=True, config=STRICT)
class FrontPoint:
    """One policy, as measured on the validation patients."""

    level: Annotated[float, Field(ge=0, le=1)] | None  # the actor's input
    weight: float | None  # lambda
    budget: float  # the lowest budget that it serves
    cost: float
    divergence: float
    averse_divergence: float  # the training objective's blend of the divergence's mean and CVaR
    plan: tuple[tuple[int, int], ...] | None = None  # ticks and tests, where a fixed plan serves instead


@dataclass(frozen=True, config=STRICT)
class ParetoFront:
    """Each point is costlier and better than the one before."""

    points: Annotated[tuple[FrontPoint, ...], Field(min_length=1)]
    weights: tuple[PositiveFloat, PositiveFloat]  # lambda at levels 0 and 1

    @classmethod
    def from_frame(cls, table: pd.DataFrame) -> Self:
        """From a row per level, 0 and 1 among them."""
        rows = select_efficient(table)[list(FrontPoint.__annotations__)[:-1]].itertuples(index=False)
        return cls(tuple(FrontPoint(*row) for row in rows), (table["weight"].min(), table["weight"].max()))

    def get_level(self, weight: float) -> float:
        """Return the actor's level for that lambda, or for the nearest that it was trained on."""
        return float(np.interp(np.log(weight), np.log(self.weights), (0, 1)))

    @property
    def knee(self) -> FrontPoint:
        """The point that lies furthest below the straight line between the front's ends."""
        first, last = self.points[0], self.points[-1]
        gain, price = first.averse_divergence - last.averse_divergence, last.cost - first.cost
        return min(self.points, key=lambda point: point.cost * gain + point.averse_divergence * price)

    def select_point(self, budget: float | None) -> FrontPoint:
        """Return the best point within `budget`, or the knee for None; raise `InputError` if none fits."""
        if budget is None:
            return self.knee
        if not budget >= self.points[0].budget:
            low, high = self.points[0].budget, self.points[-1].budget
            raise InputError(
                f"no policy meets a budget of {budget:g}; this run's range from {low:g} to {high:g}"
            )
        return self.select_nearest_point(budget)

    def select_nearest_point(self, budget: float) -> FrontPoint:
        """Return the best point within the budget, or else the cheapest."""
        return next((point for point in reversed(self.points) if point.budget <= budget), self.points[0])

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(
            [
                vars(point) | {"weight": point.weight or "fixed plan", "knee": point == self.knee}
                for point in self.points
            ]
        )


def select_efficient(table: pd.DataFrame) -> pd.DataFrame:
    """Return the non-dominated candidates, cheapest first, with the lowest `budget` that each serves.

    `cost_error` is the standard error of a candidate's cost.
    """
    # Where few patients leave the cost uncertain, meeting the budget on them is not enough.
    min_budget = np.maximum(
        table["cost"], (table["cost"] + COST_MARGIN * table["cost_error"]) / MAX_OVERSPEND
    )
    table = table.assign(budget=[_round_up(budget) for budget in min_budget])
    table = table.sort_values(["budget", "averse_divergence"])
    return table.iloc[find_improving_indices(table["averse_divergence"].tolist())]


def find_improving_indices(losses: Sequence[float]) -> list[int]:
    """Return the indices of the `losses` that are lower than all before them."""
    best_before = np.fmin.accumulate([np.inf, *losses])[:-1]
    return [int(index) for index in np.flatnonzero(np.less(losses, best_before))]


def smooth_linearly(values: Array, window: int) -> Array:
    """Return a local linear regression of `values` over the `window` nearest."""
    starts = (np.arange(len(values)) - window // 2).clip(0, len(values) - window)
    slope, intercept = np.polyfit(np.arange(window), sliding_window_view(values, window)[starts].T, deg=1)
    fitted: Array = intercept + slope * (np.arange(len(values)) - starts)
    return fitted


def _round_up(budget: float) -> float:
    """To three digits, so that a budget copied from a table selects its own row."""
    return float(Context(prec=3, rounding=ROUND_CEILING).create_decimal(f"{budget:.6g}"))
