"""Types that the settings of several commands share, and validation with readable errors."""

from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError
from pydantic.dataclasses import dataclass

from ras.config.environments import Env
from ras.config.rules import STRICT
from ras.config.table_layout import FileOptions, Name, Names
from ras.errors import InputError

PathText = Annotated[str, Field(min_length=1)]
JobCount = Annotated[int, Field(gt=0, le=256)]
AnyEnv = Annotated[Env, Field(discriminator="source")]


@dataclass(frozen=True, config=STRICT)
class EnvChoice:
    env: AnyEnv


@dataclass(frozen=True, config=STRICT)
class TablePairOptions:
    """The file options of a companion tool's two tables."""

    missing: Names
    sheet: Annotated[Names, Field(min_length=1, max_length=2)] | None
    encoding: Name
    decimal: Literal["point", "comma"] | None

    def get_file_options(self, table: Literal[0, 1] | None) -> FileOptions:
        """Return the options of the first or second table, or for None of any other."""
        sheet = self.sheet[-table] if self.sheet and table is not None else None
        return validate_settings(
            FileOptions, {"sheet": sheet, "encoding": self.encoding, "decimal": self.decimal}
        )


def validate_settings[Schema](schema: type[Schema], values: Any) -> Schema:
    """Return `values` as a `schema`; raise `InputError` with the key and value of the first error."""
    try:
        return TypeAdapter(schema).validate_python(values)
    except ValidationError as error:
        # A misspelt key also causes a missing-key error, but is the more informative one.
        detail = min(error.errors(), key=lambda detail: detail["type"] != "unexpected_keyword_argument")
        path = [str(part) for part in detail["loc"]]
        if path[:1] == ["env"]:
            del path[1:2]  # pydantic names the member of the union
        if detail["type"] == "unexpected_keyword_argument":
            raise InputError(f"there is no setting {'.'.join(path)}") from None
        value_text = "" if isinstance(detail["input"], dict) else f"={detail['input']}"
        reason = (
            detail["msg"].removeprefix("Value error, ").replace("a valid tuple", "a list, written as [a,b]")
        )
        location = f"{'.'.join(path)}{value_text}: " if path else ""
        raise InputError(f"{location}{reason[0].lower()}{reason[1:]}") from None
