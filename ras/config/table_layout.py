"""The layout of a recorded cohort's tables, and its outcome. docs/cohorts.md explains each key."""

import codecs
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, field_validator, model_validator
from pydantic.dataclasses import dataclass

from ras.config.names import normalise_category
from ras.config.rules import STRICT

ALL_ENDINGS = "all"  # in `outcome.competing`: every ending other than the event
MEDS_COLUMNS: dict[str, dict[str, Any]] = {
    "meds": {"patient": "subject_id", "time": "time", "variable": "code", "value": "numeric_value"},
    "meds_labels": {"patient": "subject_id", "time": "prediction_time", "outcome_only": True},
}


def coerce_to_list(value: Any) -> Any:
    """Return `value` as a list; a single item becomes a list of one."""
    items = value if isinstance(value, list | tuple) else [value]
    return [str(item) if isinstance(item, bool) else item for item in items]  # a label, such as true


Name = Annotated[str, Field(min_length=1)]
Names = Annotated[tuple[str, ...], BeforeValidator(coerce_to_list)]


@dataclass(frozen=True, kw_only=True, config=STRICT)
class FileOptions:
    """The properties of a file that cannot always be inferred from its content."""

    sheet: Name | None = None
    encoding: Name = "utf-8"
    decimal: Literal["point", "comma"] | None = None
    dates: Name | None = None  # day_first, month_first, or a strftime format
    rename: dict[str, Name] = Field(default_factory=dict)
    # The separator, decimal mark and date order inferred from the training files, for new files of few rows.
    habits: Names = ()

    def get_stored_convention(self, separator: str | None, *choices: str) -> str | None:
        """Return the one of `choices` that is in `habits`; None for a file with another `separator`."""
        return next((choice for choice in choices if {choice, str(separator)} <= set(self.habits)), None)

    @field_validator("encoding")
    @classmethod
    def _validate_encoding(cls, encoding: str) -> str:
        try:
            "".encode(codecs.lookup(encoding).name)
        except LookupError:
            raise ValueError("is no encoding; the usual ones are utf-8, cp1252 and utf-16") from None
        return encoding

    @field_validator("dates")
    @classmethod
    def _validate_date_format(cls, dates: str | None) -> str | None:
        if dates not in (None, "day_first", "month_first") and "%" not in str(dates):
            raise ValueError('write day_first, month_first, or a format such as "%y%m%d"')
        return dates


@dataclass(frozen=True, kw_only=True, config=STRICT)
class Condition:
    """A condition on one column. `above` and `below` are exclusive limits: numbers or ISO dates."""

    equals: Names = ()
    excludes: Names = ()
    above: Name | None = None
    below: Name | None = None

    @model_validator(mode="after")
    def _validate(self) -> Self:
        if not (self.equals or self.excludes or self.above or self.below):
            raise ValueError("give a value, a list of values, or equals, excludes, above or below")
        return self


def _coerce_to_condition(value: Any) -> Any:
    return value if isinstance(value, dict | Condition) else {"equals": "" if value is None else value}


Conditions = dict[str, Annotated[Condition, BeforeValidator(_coerce_to_condition)]]


@dataclass(frozen=True, kw_only=True, config=STRICT)
class Lookup(FileOptions):
    """A dictionary table that gives the `name` of each `code` of a long table."""

    path: Name
    code: Name
    name: Name
    where: Conditions = Field(default_factory=dict)
    merge: Names = ()  # names whose several codes are one variable
    codes: dict[str, Names] | None = None  # per variable; a run stores them, and then needs no dictionary


@dataclass(frozen=True, kw_only=True, config=STRICT)
class TableLayout(FileOptions):
    """One table: wide, long if it names `variable` and `value`, or static if it has no `time`."""

    path: Name
    format: Literal["table", "file_per_patient", "meds", "meds_labels"] = "table"
    patient: Name | None = None
    person: Name | None = None  # assigns the rows without a `patient` to that person's stays
    time: Name | None = None
    clock: Name | None = None  # the time of day, where `time` has only the date
    variable: Name | None = None
    value: Name | None = None
    unit: Name | None = None
    where: Conditions = Field(default_factory=dict)
    lookup: Lookup | None = None
    required: bool = False  # whether patients without a row in this table are left out
    midnight: Literal["auto", "exact"] = "auto"  # exact: 00:00 never stands for an unknown time of day
    duplicates: Literal["refuse", "mean"] = "refuse"
    outcome_only: bool = False

    @model_validator(mode="before")
    @classmethod
    def _add_meds_columns(cls, values: Any) -> Any:
        return (
            MEDS_COLUMNS.get(str(values.get("format")), {}) | values if isinstance(values, dict) else values
        )

    @model_validator(mode="after")
    def _validate(self) -> Self:
        if (self.patient is None and self.person is None) != (self.format == "file_per_patient"):
            raise ValueError("name the column of ids with `patient`, or write `format: file_per_patient`")
        if (self.unit or self.lookup) and self.variable is None:
            raise ValueError("`unit` and `lookup` belong to a long table, which names `variable` and `value`")
        if self.clock and self.time is None:
            raise ValueError("`clock` needs the column of dates in `time`")
        if (self.variable is None) != (self.value is None):
            raise ValueError("a long table names both `variable` and `value`")
        return self

    @property
    def label(self) -> str:
        return f"{self.path}, sheet {self.sheet}" if self.sheet else self.path

    @property
    def keys(self) -> list[str]:
        """The columns that the table must have."""
        keys = self.patient, self.person, self.time, self.clock, self.variable, self.value, self.unit
        return list(dict.fromkeys(filter(None, (*keys, *self.where))))


@dataclass(frozen=True, kw_only=True, config=STRICT)
class Outcome:
    """An `event` within a window, or a `column` that holds a state or, `per` patient, one label."""

    event: Name | None = None
    time: Name | None = None
    within: PositiveFloat | None = None
    column: Name | None = None
    per: Literal["patient"] | None = None
    equals: Names = ()
    classes: Names = ()
    competing: Names | None = None  # the endings that rule the event out; () declares that all are censoring

    @model_validator(mode="after")
    def _validate(self) -> Self:
        if (self.event is None) == (self.column is None):
            raise ValueError("name either an `event` or a `column`")
        if self.event and (self.within is None or self.per or self.classes):
            raise ValueError("an event needs `within`, and takes `equals` and `time` besides")
        if set(map(normalise_category, self.competing or ())) & set(map(normalise_category, self.equals)):
            raise ValueError("a value cannot be in both `equals` and `competing`")
        if self.column and (self.within or self.time or self.competing):
            raise ValueError("`within`, `time` and `competing` belong to an `event`, not to a `column`")
        if self.equals and self.classes:
            raise ValueError("give `equals` or `classes`, not both")
        if len(set(map(normalise_category, self.classes))) < len(self.classes):
            raise ValueError("`classes` names one twice")
        return self

    @property
    def name(self) -> str:
        return str(self.event or self.column)
