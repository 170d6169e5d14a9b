"""The rules of an environment: its clock, tests and prices."""

import math
from difflib import get_close_matches
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, Field, NonNegativeFloat, PositiveFloat, model_validator
from pydantic.dataclasses import dataclass

from ras.config.names import fold_name, normalise_category, normalise_name

STRICT = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)
TIME_TOLERANCE = 1e-5  # the relative error that a time may carry
MAX_TICKS = 2000
LONG_HORIZON_TICKS = 64
UNSET = 0.0  # a default that follows from other keys
VISITS_PER_NAT = 100  # without a `weight`, a nat of mean divergence costs as much as this many full visits


@dataclass(frozen=True, config=STRICT)
class Wait:
    min: PositiveFloat
    max: PositiveFloat
    step: PositiveFloat = UNSET

    @model_validator(mode="after")
    def _validate(self) -> Self:
        object.__setattr__(self, "step", self.step or self.min)
        if self.min > self.max:
            raise ValueError("min must not exceed max")
        if not math.isclose(self.min, round(self.min / self.step) * self.step):
            raise ValueError(f"min must be a multiple of step ({self.step:g})")
        return self


@dataclass(frozen=True, config=STRICT)
class TestSpec:
    """One test: its price and the variables that it returns."""

    price: NonNegativeFloat
    variables: Annotated[tuple[str, ...], Field(min_length=1)]
    repeat_gap: NonNegativeFloat = 0.0
    turnaround: NonNegativeFloat = 0.0

    @property
    def min_order_gap(self) -> float:
        """The minimum time between two orders: a test whose result is still due is not repeated either."""
        return max(self.repeat_gap, self.turnaround)


@dataclass(frozen=True, kw_only=True, config=STRICT)
class Rules:
    """Visits fall on ticks, `wait.step` apart. Arrays hold a column per number or category, free first."""

    time_unit: Annotated[str, Field(min_length=1)]
    horizon: PositiveFloat
    wait: Wait
    tests: Annotated[dict[str, TestSpec], Field(min_length=1)]
    classes: Annotated[tuple[str, ...], Field(min_length=2)]
    visit_fee: NonNegativeFloat = 0.0
    empty_visit_fee: NonNegativeFloat = 0.0
    weight: PositiveFloat = UNSET
    cap: PositiveFloat | None = None
    at_start: tuple[str, ...] = ()
    free: tuple[str, ...] = ()
    categories: dict[str, Annotated[tuple[str, ...], Field(min_length=1)]] = Field(default_factory=dict)
    checkpoints: tuple[NonNegativeFloat, ...] = ()
    meanings: dict[str, dict[str, str]] = Field(default_factory=dict)
    phase_features: bool | None = None  # see `has_phase_features`

    @model_validator(mode="after")
    def _validate(self) -> Self:
        if self.wait.min >= self.horizon:
            raise ValueError("wait.min must be shorter than the horizon")
        if max(self.horizon, self.wait.max) / self.wait.step > MAX_TICKS:
            raise ValueError(f"horizon and wait.max may span {MAX_TICKS} steps at most: raise wait.step")
        if unknown := set(self.at_start) - set(self.tests):
            raise ValueError(f"at_start names {sorted(unknown)}, but the tests are {list(self.tests)}")
        if overlap := set(self.free) & set(self.priced):
            raise ValueError(f"{sorted(overlap)} cannot be free and part of a test")
        if len(set(map(fold_name, self.variables))) < len(self.variables):
            raise ValueError("a variable is named twice; case, spaces and underscores do not tell two apart")
        for name, categories in self.categories.items():
            if len(set(map(normalise_category, categories))) < len(categories):
                raise ValueError(f"categories.{name} names one twice")
        for key, named in {"categories": set(self.categories), "meanings": set(self.meanings)}.items():
            # A name that is merely unused may stay, so that `env.free=` can drop a variable.
            unnamed_variables = {normalise_name(name): name for name in self.variables if name not in named}
            for name in named - set(self.variables):
                for suggestion in get_close_matches(normalise_name(name), unnamed_variables, 1, 0.8):
                    raise ValueError(
                        f"{key} names {name}, but the variable is written {unnamed_variables[suggestion]}"
                    )
        if self.cap is not None and self.cap < (min_cost := self.start_cost or self.min_visit_cost):
            raise ValueError(f"cap is below {min_cost:g}, the cost of the first tests")
        if self.full_visit_cost == 0:
            raise ValueError("every test is free, so there is no cost to weigh")
        if any(time > self.horizon for time in self.checkpoints):
            raise ValueError("checkpoints must not lie beyond the horizon")
        default_weight = float(f"{VISITS_PER_NAT * self.full_visit_cost / self.horizon:.3g}")
        object.__setattr__(self, "weight", self.weight or default_weight)
        return self

    @cached_property
    def priced(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for test in self.tests.values() for name in test.variables))

    @property
    def at_start_variables(self) -> set[str]:
        return {name for test in self.at_start for name in self.tests[test].variables}

    @property
    def variables(self) -> tuple[str, ...]:
        return self.free + self.priced

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The variable behind each column."""
        return tuple(name for name in self.variables for _ in self.categories.get(name, [name]))

    @cached_property
    def free_column_count(self) -> int:
        return sum(name in self.free for name in self.columns)

    @property
    def priced_column_count(self) -> int:
        return len(self.columns) - self.free_column_count

    @cached_property
    def priced_variable_columns(self) -> list[int]:
        """One priced column for each priced variable, whose categories stand for one value."""
        return [self.columns.index(name) - self.free_column_count for name in self.priced]

    @property
    def ticks(self) -> NDArray[np.float64]:
        """The times of the ticks; the last one is the horizon, where no visit takes place."""
        count = math.ceil(self.horizon * (1 - TIME_TOLERANCE) / self.wait.step)
        return np.append(np.arange(count) * self.wait.step, self.horizon)

    def round_times(self, times: NDArray[np.float64]) -> NDArray[np.float64]:
        """Remove round-off, so that 0.4 + 0.2 is 0.6."""
        return times.round(12 - int(np.log10(self.horizon)))

    @property
    def waits(self) -> range:
        """The allowed waits, in ticks."""
        return range(round(self.wait.min / self.wait.step), int(self.wait.max / self.wait.step + 1e-9) + 1)

    @property
    def has_phase_features(self) -> bool:
        """Whether the networks get extra features of time; by default, on a long horizon."""
        return len(self.ticks) > LONG_HORIZON_TICKS if self.phase_features is None else self.phase_features

    @property
    def max_decision_count(self) -> int:
        """In one episode; the last one leads to no visit."""
        return math.ceil((len(self.ticks) - 1) / self.waits.start)

    @property
    def longest_wait(self) -> float:
        return min(self.waits[-1] * self.wait.step, self.wait.max)

    @property
    def prices(self) -> list[float]:
        return [test.price for test in self.tests.values()]

    def compute_visit_cost(self, tests: NDArray[np.bool_]) -> NDArray[np.float64]:
        """Return [visit], from the ordered `tests` [visit, test]."""
        test_cost: NDArray[np.float64] = tests @ np.array(self.prices)
        return np.where(tests.any(axis=1), test_cost + self.visit_fee, self.empty_visit_fee)

    @property
    def full_visit_cost(self) -> float:
        return self.visit_fee + sum(self.prices)

    @property
    def min_visit_cost(self) -> float:
        return self.visit_fee + min(self.prices)

    @property
    def start_cost(self) -> float:
        prices = [test.price for name, test in self.tests.items() if name in self.at_start]
        return round(self.visit_fee + sum(prices), 9) if prices else 0.0

    @cached_property
    def test_column_mask(self) -> NDArray[np.bool_]:
        """[test, priced column]: what each test returns."""
        return np.array(
            [np.isin(self.columns[self.free_column_count :], test.variables) for test in self.tests.values()]
        )

    @cached_property
    def taken_at_start(self) -> NDArray[np.bool_]:
        """[test]: whether it is under `at_start`."""
        return np.isin(list(self.tests), self.at_start)

    @cached_property
    def has_order_limits(self) -> bool:
        """Whether what was ordered before restricts what can be ordered next."""
        return self.cap is not None or any(test.min_order_gap for test in self.tests.values())

    @cached_property
    def delayed_test_count(self) -> int:
        """How many tests have a turnaround."""
        return sum(test.turnaround > 0 for test in self.tests.values())

    @property
    def is_empty_visit_cheaper(self) -> bool:
        """Whether ordering nothing is cheaper than ordering the cheapest test."""
        return self.empty_visit_fee < self.min_visit_cost
