"""Types and ranges of the training settings in conf/train.yaml and conf/hyperparameters.yaml."""

import math
from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)
from pydantic.dataclasses import dataclass

from ras.config.environments import Seed
from ras.config.rules import STRICT, Rules
from ras.config.schema import AnyEnv, PathText

Fraction = Annotated[float, Field(ge=0, le=1)]
LearningRate = Annotated[float, Field(gt=0, le=1)]
BatchSize = Annotated[int, Field(gt=0, le=65_536)]
ResultSource = Literal["auto", "replay", "model"]
SmallCount = Annotated[int, Field(gt=0, le=256)]


@dataclass(frozen=True, config=STRICT)
class FitSettings:
    width: Annotated[int, Field(gt=0, le=1024)] | None
    updates: PositiveInt | None
    learning_rate: LearningRate

    @property
    def resolved_width(self) -> int:
        """The width after `resolve_auto_settings`."""
        assert self.width is not None
        return self.width


@dataclass(frozen=True, config=STRICT)
class ReferenceSettings(FitSettings):
    batch_size: BatchSize
    candidates: SmallCount
    min_penalty: PositiveFloat
    max_penalty: PositiveFloat
    members: SmallCount
    rare_fraction: Fraction
    rare_oversampling: Annotated[float, Field(ge=1)]
    calibration_min_labels: PositiveInt
    calibration_prior: NonNegativeFloat
    ridge_patients: Annotated[int, Field(ge=0)]
    ridge_variance: PositiveFloat

    @model_validator(mode="after")
    def _check_members(self) -> Self:
        if self.members > self.candidates:
            raise ValueError(f"members={self.members} must not exceed candidates={self.candidates}")
        return self


@dataclass(frozen=True, config=STRICT)
class PredictorSettings(FitSettings):
    batch_size: BatchSize
    queries: SmallCount
    validations: PositiveInt
    weight_decay: NonNegativeFloat | None
    error_head_weight: NonNegativeFloat
    horizon_weight: NonNegativeFloat
    joint_slowdown: PositiveFloat


@dataclass(frozen=True, config=STRICT)
class PolicySettings(FitSettings):
    levels: Annotated[int, Field(ge=2, le=64)]
    patients: Annotated[int, Field(ge=8, le=8192)] | None
    replays: Annotated[int, Field(ge=2, le=64)]
    entropy: NonNegativeFloat
    closing: Fraction | None
    cover: tuple[PositiveFloat, ...]
    minibatches: SmallCount
    clip_range: PositiveFloat
    gae_lambda: Fraction
    entropy_until: Annotated[float, Field(gt=0, le=1)]
    critic_width: SmallCount
    prioritised_fraction: Annotated[float, Field(ge=0, lt=1)]
    priority_update_rate: Fraction
    validations: PositiveInt
    validation_levels: SmallCount
    validation_patients: Annotated[int, Field(ge=2)]


@dataclass(frozen=True, config=STRICT)
class PatientModelSettings:
    knots: Annotated[int, Field(ge=2, le=32)]
    factors: Annotated[int, Field(gt=0, le=64)]
    components: Annotated[int, Field(gt=0, le=1024)]
    residuals: Annotated[int, Field(gt=0, le=8)]
    updates: PositiveInt | None
    batch_size: BatchSize
    learning_rate: LearningRate
    draws: SmallCount
    failure_rate: Annotated[float, Field(ge=0, lt=1)]
    min_patients: PositiveInt
    trust: Fraction | None
    trust_standard_errors: NonNegativeFloat


@dataclass(frozen=True, config=STRICT)
class GridSearchSettings:
    patients: Annotated[int, Field(ge=2)]
    test_sets: PositiveInt
    min_price_factor: PositiveFloat
    gain_tolerance: Fraction


@dataclass(frozen=True, config=STRICT)
class ImitationSettings:
    episodes: Annotated[int, Field(ge=2, le=65_536)]
    updates: PositiveInt
    batch_size: BatchSize
    learning_rate: LearningRate
    random_fraction: Fraction


@dataclass(frozen=True, config=STRICT)
class FrontSettings:
    levels: Annotated[int, Field(ge=2, le=1001)]
    smoothing: Annotated[int, Field(ge=2)]
    patients: Annotated[int, Field(ge=2)]


@dataclass(frozen=True, config=STRICT)
class FallbackSearchSettings:
    effort: Annotated[int, Field(gt=0, le=1000)]
    budgets: SmallCount
    min_lead: NonNegativeFloat


@dataclass(frozen=True, config=STRICT)
class CalibrationSettings:
    share: Annotated[float, Field(ge=0, lt=1)]
    validation_patients: PositiveInt
    min_events: PositiveInt


@dataclass(frozen=True, config=STRICT)
class Method:
    name: str
    timing: Literal["free", "grid", "fixed"]
    wait: PositiveFloat | None
    target: Literal["reference", "labels"]
    own_predictor: bool
    orders: Literal["chosen", "all"]

    def get_waits(self, rules: Rules) -> range:
        """Return the waits that the actor may choose, in ticks."""
        shortest, longest = rules.waits[0], rules.waits[-1]
        if self.orders == "all":
            return range(shortest, shortest + 1)
        if self.timing == "fixed":
            wait = round(self.wait / rules.wait.step) if self.wait else longest
            return range(wait, wait + 1, wait)
        return range(shortest, longest + 1, shortest if self.timing == "grid" else 1)


@dataclass(frozen=True, config=STRICT)
class TrainSettings:
    env: AnyEnv
    out: PathText | None
    seed: Seed
    split_seed: Seed
    alpha: Annotated[float, Field(gt=0, le=1)]
    mix: Fraction
    fallback: bool | None
    resume: bool
    device: str
    static_shapes: bool | None
    threads: Annotated[int, Field(gt=0, le=256)]
    result_source: ResultSource
    patient_model: PatientModelSettings
    reference: ReferenceSettings
    predictor: PredictorSettings
    policy: PolicySettings
    grid_search: GridSearchSettings
    imitation: ImitationSettings
    front: FrontSettings
    fallback_search: FallbackSearchSettings
    calibration: CalibrationSettings
    skill_significance: Annotated[float, Field(gt=0, le=0.5)] | None
    method: Method

    @model_validator(mode="after")
    def _check_method_wait(self) -> Self:
        wait, allowed = self.method.wait, self.env.wait
        if wait is not None and self.method.timing != "fixed":
            raise ValueError(f"method.wait is for a fixed wait, as in method=as, and not {self.method.name}")
        if wait is not None and not any(math.isclose(wait, ticks * allowed.step) for ticks in self.env.waits):
            raise ValueError(
                f"method.wait must be a multiple of {allowed.step:g} from {allowed.min:g} to {allowed.max:g}"
            )
        return self
