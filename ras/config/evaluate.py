"""Types and ranges of the settings of `ras evaluate`. conf/evaluate.yaml has their defaults and meanings."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat
from pydantic.dataclasses import dataclass

from ras.config.environments import PatientCount
from ras.config.rules import STRICT
from ras.config.schema import JobCount, PathText
from ras.config.train import ResultSource

Probability = Annotated[float, Field(gt=0, lt=1)]


@dataclass(frozen=True, config=STRICT)
class EnvOverrides:
    data: PathText | None
    test_patients: PatientCount | None


@dataclass(frozen=True, config=STRICT)
class EvaluateSettings:
    run: PathText | Annotated[tuple[PathText, ...], Field(min_length=1)] | None
    out: PathText | None
    weight: PositiveFloat | None
    thresholds: Annotated[tuple[Probability, ...], Field(min_length=1)] | None
    budget: NonNegativeFloat | None
    max_miss_rate: Probability | None
    result_source: ResultSource
    effort: Annotated[int, Field(ge=0, le=1000)] | None
    subgroups: tuple[str, ...] | None
    timelines: bool
    predictions: bool
    site: PathText | None
    jobs: JobCount
    env: EnvOverrides
