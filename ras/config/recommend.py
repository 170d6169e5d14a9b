"""Types and ranges of the settings of `ras recommend`. conf/recommend.yaml has their defaults."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat
from pydantic.dataclasses import dataclass

from ras.config.rules import STRICT
from ras.config.schema import PathText
from ras.config.table_layout import Names

MissRate = Annotated[float, Field(gt=0, lt=1)]


@dataclass(frozen=True, config=STRICT)
class RecommendSettings:
    run: PathText | None
    records: Names | None
    budget: NonNegativeFloat | None
    max_miss_rate: MissRate | None
    require_skill: bool
    now: str | None
    out: PathText
