"""Types and ranges of the settings of `ras check`. conf/check.yaml has their defaults and meanings."""

from pydantic.dataclasses import dataclass

from ras.config.environments import Seed
from ras.config.rules import STRICT
from ras.config.schema import AnyEnv, PathText


@dataclass(frozen=True, config=STRICT)
class CheckSettings:
    env: AnyEnv | None
    split_seed: Seed
    records: PathText | None
    sheet: str | None
    encoding: str
    out: PathText | None
