"""The types and ranges of the settings of `ras labels`. Their defaults and meanings are in conf/."""

from typing import Annotated

from pydantic import Field, StrictInt
from pydantic.dataclasses import dataclass

from ras.config.environments import Seed
from ras.config.rules import STRICT
from ras.config.schema import JobCount, PathText, TablePairOptions
from ras.config.table_layout import Name, Names

ReaderCount = Annotated[int, Field(ge=2, le=100)]
PriorWeight = Annotated[float, Field(gt=0, le=1000)]
StopKappa = Annotated[float, Field(gt=0, le=1)]
StopLookahead = Annotated[int, Field(gt=0, le=10_000)]
TreeNodeSizes = Annotated[
    tuple[tuple[Annotated[int, Field(ge=2)], Annotated[int, Field(ge=1)]], ...], Field(min_length=1)
]


@dataclass(frozen=True, config=STRICT)
class LabelFiles(TablePairOptions):
    """The settings that all three commands share; see conf/labels-files.yaml."""

    features: PathText | None
    labels: PathText | None
    case: Name | None
    label: Name
    classes: Annotated[tuple[Names, ...], Field(min_length=2)] | None
    ordered: bool | None
    group: Name | None
    concept: Name | None
    text: Names
    counts: bool | None
    ignore: Names
    dictionary: PathText | None
    topics: Annotated[int, Field(ge=2, le=1000)]
    seed: Seed
    out: PathText

    @property
    def paths(self) -> list[str]:
        """The input files, which no output may overwrite."""
        return [path for path in (self.features, self.labels, self.dictionary) if path]


@dataclass(frozen=True, config=STRICT)
class NextSettings(LabelFiles):
    """The settings of `ras labels next`; see conf/labels-next.yaml."""

    n: Annotated[int, Field(gt=0, le=10_000)]
    second_opinions: Annotated[StrictInt, Field(ge=0)]  # strict, or `true` would be coerced to 1
    readers: ReaderCount
    prior_weight: PriorWeight
    stop_kappa: StopKappa
    stop_lookahead: StopLookahead


@dataclass(frozen=True, config=STRICT)
class CurveSettings(LabelFiles):
    """The settings of `ras labels curve`; see conf/labels-curve.yaml."""

    folds: Annotated[int, Field(ge=2, le=100)]
    repeats: Annotated[int, Field(gt=0, le=100)]
    pool: Annotated[int, Field(ge=10, le=10_000)]
    starts: Annotated[tuple[Annotated[int, Field(ge=2)], ...], Field(min_length=1, max_length=10)]
    stop_kappa: StopKappa
    stop_lookahead: StopLookahead
    jobs: JobCount


@dataclass(frozen=True, config=STRICT)
class OpinionSettings(LabelFiles):
    """The settings of `ras labels opinions`; see conf/labels-opinions.yaml."""

    trials: Annotated[int, Field(ge=2, le=1000)]
    readers: ReaderCount
    prior_weight: PriorWeight
    share: Annotated[float, Field(gt=0, le=1)] | None
    selective: TreeNodeSizes
    non_selective: TreeNodeSizes
    tune: bool
    jobs: JobCount
