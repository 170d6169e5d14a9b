"""The settings of an environment: its rules, and the source of its patients."""

import re
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, field_validator, model_validator
from pydantic.dataclasses import dataclass

from ras.config.names import fold_name, normalise_name
from ras.config.rules import STRICT, Rules
from ras.config.table_layout import Name, Names, Outcome, TableLayout, coerce_to_list

Seed = Annotated[int, Field(ge=0, lt=2**32)]
PatientCount = Annotated[int, Field(ge=50, le=500_000)]
AGE = "age"  # the variable that `birth` gives


@dataclass(frozen=True, kw_only=True, config=STRICT)
class SimulatedEnv(Rules):
    source: Literal["synthetic", "screening", "simulator"]
    name: Name = "simulator"
    classes: tuple[str, str] = ("no event", "event")
    patients: PatientCount = 10_000
    test_patients: PatientCount = 10_000
    seed: Seed = 0


@dataclass(frozen=True, kw_only=True, config=STRICT)
class UnitConversion:
    """The value in the variable's unit is `factor * value + offset`."""

    factor: PositiveFloat
    offset: float = 0.0


@dataclass(frozen=True, kw_only=True, config=STRICT)
class ValidRange:
    """Exclusive limits; a value outside them is not a measurement."""

    above: float | None = None
    below: float | None = None


def _coerce_to_conversion(value: Any) -> Any:
    return value if isinstance(value, dict | UnitConversion) else {"factor": value}


Conversions = dict[str, Annotated[UnitConversion, BeforeValidator(_coerce_to_conversion)]]


@dataclass(frozen=True, kw_only=True, config=STRICT)
class RecordedEnv(Rules):
    source: Literal["records"] = "records"
    name: Name = "records"
    credit: str = ""  # shown in reports
    currency: str = ""  # shown in reports
    download: str = ""  # shown when a file is missing
    data: Name = "."  # the directory that the paths are relative to
    records: Annotated[tuple[TableLayout, ...], BeforeValidator(coerce_to_list), Field(min_length=1)]
    outcome: Outcome
    max_age: NonNegativeFloat
    person: Name | None = None
    start: Name | None = None
    end: Name | None = None
    birth: Name | None = None
    max_years_of_age: PositiveFloat | None = None  # ages from `birth` are top-coded at this value
    time_zone: Name | None = None
    units: dict[str, Name] = Field(default_factory=dict)  # per variable; a run stores those of its files
    conversions: dict[str, Conversions] = Field(default_factory=dict)  # per variable and other unit
    valid: dict[str, ValidRange] = Field(default_factory=dict)
    fixed: Names = ()
    missing: dict[str, Names] | Names = ()
    pending: Names = ("pending",)
    ids: Literal["exact", "loose"] | None = None
    absent: Literal["refuse", "allow"] = "refuse"  # of a variable that a long table has no row of
    split: Name | None = None
    sites: dict[str, dict[str, Name]] = Field(default_factory=dict)
    test_site: Name | None = None
    folds: Annotated[int, Field(ge=2, le=20)] | None = None
    fold: Annotated[int, Field(ge=0)] | None = None
    inferred: Names = ()  # the variables whose `categories` were taken from the data
    legacy_reading: bool = (
        False  # for runs of format 4, whose data fingerprint depends on that format's rules
    )

    @field_validator("time_zone")
    @classmethod
    def _validate_time_zone(cls, time_zone: str | None) -> str | None:
        try:
            return time_zone and ZoneInfo(time_zone).key
        except (LookupError, OSError, ValueError):
            raise ValueError("is no IANA time zone, such as Europe/Berlin or UTC") from None

    @model_validator(mode="before")
    @classmethod
    def _add_default_classes(cls, values: Any) -> Any:
        if isinstance(values, dict) and isinstance(values.get("outcome"), dict):
            return {"classes": values["outcome"].get("classes") or ["no event", "event"]} | values
        return values

    @model_validator(mode="after")
    def _reject_leaking_inputs(self) -> Self:
        leaking_columns = {
            "the outcome": self.outcome.name,
            "the outcome's time": self.outcome.time,
            "the end of follow-up": self.end_column,
            "the split": self.split,
            "the patient's id": self.records[0].patient,
            "the person's id": self.person,
        }
        for role, column in leaking_columns.items():
            if column and fold_name(column) in map(fold_name, self.variables):
                raise ValueError(
                    f"{column} is {role}, so it cannot be an input; take it out of free and tests"
                )
        if self.start and fold_name(self.start) in map(fold_name, (self.outcome.name, self.outcome.time)):
            raise ValueError(f"start: {self.start} belongs to the outcome, and is not known at time 0")
        return self

    @model_validator(mode="after")
    def _validate_names(self) -> Self:
        if len(self.classes) != (len(self.outcome.classes) or 2):
            raise ValueError(f"classes names {len(self.classes)}, but the outcome has another number")
        if not_free := set(self.fixed) - set(self.free):
            raise ValueError(f"fixed names {', '.join(sorted(not_free))}, which must be under free too")
        named = {
            *self.variables,
            self.outcome.name,
            self.outcome.time,
            self.start,
            self.end,
            self.birth,
            self.split,
            *(layout.time for layout in self.records),
        }
        if isinstance(self.missing, dict) and (unknown := set(self.missing) - named):
            raise ValueError(f"missing names {unknown.pop()}, which the cohort does not read")
        if unstated := set(self.conversions) - set(self.units):
            raise ValueError(f"conversions names {min(unstated)}, so `units` must give its target unit")
        for key in ("units", "valid"):  # an unused name may stay, so that `env.free=` can drop a variable
            variables = {normalise_name(name): name for name in self.variables}
            for name in set(getattr(self, key)) - set(self.variables):
                if variable := variables.get(normalise_name(name)):
                    raise ValueError(f"{key} names {name}, but the variable is written {variable}")
        if self.person is None and any(layout.person for layout in self.records):
            raise ValueError(
                "a table has `person`, so the cohort must name the stays' column of it in `person`"
            )
        if self.birth and AGE not in self.free:
            raise ValueError(f"birth gives the variable {AGE}, which must be under free")
        for site, paths in self.sites.items():
            if unknown := set(paths) - {layout.path for layout in self.records}:
                raise ValueError(f"sites.{site} replaces {unknown.pop()}, which is no table's path")
        if self.test_site is not None and self.test_site not in self.sites:
            raise ValueError(f"test_site: {self.test_site} is not under sites")
        if sum(choice is not None for choice in (self.split, self.test_site, self.folds)) > 1:
            raise ValueError("split, test_site and folds each choose the test patients; keep one")
        if self.fold is not None and self.fold >= (self.folds or 0):
            raise ValueError("fold counts from 0, and must be less than folds")
        return self

    def get_missing_codes(self, name: str) -> tuple[str, ...]:
        """Return the texts that mean no value. A list's numbers apply to inputs only: 0 may be an outcome."""
        pending = self.pending if name in self.priced else ()
        if isinstance(self.missing, dict):
            return (*self.missing.get(name, ()), *pending)
        return (
            *(
                text
                for text in self.missing
                if name in self.variables or not re.fullmatch(r"[-\d.]{1,6}", text)
            ),
            *pending,
        )

    @property
    def end_column(self) -> str | None:
        return None if self.end == "horizon" else self.end


Env = SimulatedEnv | RecordedEnv
