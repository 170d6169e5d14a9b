"""Types and ranges of the `ras explore` settings. conf/explore.yaml has their defaults and descriptions."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, model_validator
from pydantic.dataclasses import dataclass

from ras.config.environments import Seed
from ras.config.rules import STRICT
from ras.config.schema import JobCount, PathText, TablePairOptions
from ras.config.table_layout import Name, Names

ClassifierName = Literal["svm", "bayes", "logistic", "tree"]


@dataclass(frozen=True, config=STRICT)
class ExploreSettings(TablePairOptions):
    out: PathText | None
    serve: bool
    port: Annotated[int, Field(ge=0, lt=2**16)]

    subjects: PathText | None
    features: PathText | None
    streamlines: PathText | None
    label: Name | None
    case: Names
    control: Names
    id: Annotated[Names, Field(max_length=2)]
    subject: Name | None
    age: Name | None
    sex: Name | None
    visit: Name | None
    ignore: Names
    names: Name | None
    segments: Annotated[int, Field(gt=0)] | None
    asymmetry: bool

    min_age: float | None
    max_age: float | None
    balance: bool | None
    caliper: PositiveFloat
    model: ClassifierName
    svm_c: PositiveFloat
    tree_depth: Annotated[int, Field(gt=0, le=100)]
    top: Annotated[int, Field(gt=0, le=1000)]
    trees: Annotated[int, Field(gt=0, le=10_000)]
    folds: Annotated[int, Field(ge=3, le=20)]  # an inner fit of the nested estimate excludes two folds
    repeats: Annotated[int, Field(gt=0, le=100)]
    seed: Seed
    jobs: JobCount | None

    @model_validator(mode="after")
    def _check_age_range(self) -> Self:
        if self.min_age is not None and self.max_age is not None and self.min_age > self.max_age:
            raise ValueError(f"min_age={self.min_age:g} is greater than max_age={self.max_age:g}")
        return self

    @property
    def input_paths(self) -> list[str]:
        """The input paths that are set."""
        return [path for path in (self.subjects, self.features, self.streamlines) if path]
