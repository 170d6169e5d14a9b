"""Loads an environment's definition, from a YAML file or from Python, as plain values."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml

from ras.config.paths import expand_user_path
from ras.config.table_layout import coerce_to_list
from ras.errors import InputError

PLACEHOLDER = "???"


class _Loader(yaml.SafeLoader):
    """Scalars stay text for the schema to type: to YAML, `no` is false and `007` is 7."""

    yaml_implicit_resolvers: Any = {}  # noqa: RUF012

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:  # the later would silently replace the earlier
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value} is defined twice", problem_mark=key.start_mark
                )
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile(r"^(null|~|)$"), ["n", "~", ""])


def read_yaml(file: Path) -> dict[str, Any]:
    """Return the mapping in `file`. Raises InputError for invalid YAML, a repeated key or a placeholder."""
    if file.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"{file} is not a .yaml file; `ras check records=TABLE` writes one for a table")
    if not file.is_file():
        raise InputError(f"there is no file {file}")
    try:
        values = yaml.load(file.read_bytes(), _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = "; put a name with signs such as ? or : in quotes" * ("expected" in str(error.problem))
        raise InputError(f"{file}, line {line}: {error.problem}{hint}") from None
    except yaml.YAMLError:
        raise InputError(f"{file} is not UTF-8 text") from None
    if not isinstance(values, dict):
        raise InputError(f"{file} must hold lines of `key: value`")
    if placeholder_keys := _find_placeholders(values):
        raise InputError(f"{file}: replace {PLACEHOLDER} at {', '.join(placeholder_keys)}")
    return values


def read_definition(path: str | Path) -> dict[str, Any]:
    """Return a user's cohort definition, with `data` resolved against the directory of `path`."""
    file = expand_user_path(path).absolute()
    values = read_yaml(file)
    directory = file.parent / expand_user_path(str(values.get("data") or "."))
    return {"source": "records", "name": file.stem} | values | {"data": str(directory)}


@dataclass(frozen=True, eq=False)
class CohortDefinition:
    """A cohort from Python: its keys as in a YAML file, and the DataFrames or simulator behind them."""

    values: dict[str, Any]
    supplied: dict[str, Any]

    @classmethod
    def of(cls, keys: Mapping[str, Any]) -> Self:
        values, supplied = dict(keys), {}
        if "simulator" in values:
            supplied["simulator"] = values.pop("simulator")
            return cls({"source": "simulator"} | values, supplied)
        values["records"] = [dict(table) for table in coerce_to_list(values.get("records", []))]
        for number, table in enumerate(values["records"], 1):
            if "table" in table:
                table["path"] = f"<table {number}>"
                supplied[table["path"]] = table.pop("table")
        return cls({"source": "records"} | values, supplied)

    def __deepcopy__(self, _: object) -> Self:
        """Gymnasium copies its arguments, and the DataFrames may be large."""
        return self


def _find_placeholders(values: Any, path: str = "") -> list[str]:
    if not isinstance(values, dict | list):
        return [path[1:]] if values == PLACEHOLDER else []
    items = values.items() if isinstance(values, dict) else enumerate(values)
    return [keys for key, value in items for keys in _find_placeholders(value, f"{path}.{key}")]
