"""Types and ranges of the settings of `ras benchmark`; conf/benchmark.yaml explains them."""

from typing import Annotated, Self

from pydantic import (
    Field,
    PositiveFloat,
    model_validator,
)
from pydantic.dataclasses import dataclass

from ras.config.environments import Seed
from ras.config.methods import METHOD_LABELS
from ras.config.rules import STRICT
from ras.config.schema import PathText
from ras.config.train import TrainSettings


@dataclass(frozen=True, config=STRICT)
class BenchmarkSettings:
    train: TrainSettings  # of RAS; each method and seed varies them
    out: PathText | None
    seeds: Annotated[tuple[Seed, ...], Field(min_length=1, max_length=100)]
    methods: tuple[str, ...]
    effort: Annotated[int, Field(gt=0, le=1000)]
    jobs: Annotated[int, Field(gt=0, le=100)]
    only: Seed | None
    budgets: Annotated[tuple[PositiveFloat, ...], Field(max_length=20)]
    ladder: Annotated[tuple[PositiveFloat, ...], Field(max_length=100)]
    delay: PositiveFloat | None
    published: dict[str, dict[str, float | str]]

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name in (name for name in self.methods if name not in METHOD_LABELS):
            raise ValueError(f"methods names {name}; choose from {', '.join(METHOD_LABELS)}")
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("seeds names one twice, which would narrow the intervals for nothing")
        return self
