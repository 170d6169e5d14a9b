"""Passing users' names and paths through Hydra, whose override grammar is ASCII and reserves punctuation.

`escape_override` replaces such characters by ASCII codes, and `unescape_config` restores them afterwards.
"""

import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString

from ras.config.paths import expand_user_path

# Settings whose value is a path or a name, and so is taken as typed.
TEXT_KEYS = (
    *("out", "run", "records", "site", "now", "sheet", "hydra.sweep.dir", "env.data", "env.records.path"),
    *("features", "labels", "dictionary", "subjects", "streamlines"),
    *("case", "label", "group", "concept", "text", "ignore"),
    *("control", "id", "subject", "age", "sex", "visit", "names"),
)
# Mappings whose keys are the user's names. In a flat one, the rest of an override's key is one name.
FLAT_MAPPINGS = ("env.categories.", "env.missing.", "env.units.", "env.records.rename.")
NAMED_MAPPINGS = (*FLAT_MAPPINGS, "env.meanings.", "env.valid.", "env.conversions.", "env.records.where.")

_ESCAPE_CODE = re.compile(r"_rasU([0-9a-f]+)_")
_VALUE_TOKEN = re.compile(r"""\s*(?:'(?:\\.|[^'])*'|"(?:\\.|[^"])*")|(?:\\[,\[\]{}]|[^,\[\]{}])+""")
# A backslash is literal, as in a Windows path, unless it starts one of Hydra's escapes.
_RESERVED_IN_VALUES = r"""[^\x00-\x7f]|\\(?![,\[\]{}() =])|(?<!\\)[()=]|[#&!^~<>;`'"]"""
_FUNCTION_CALL = re.compile(r"(range|choice|interval|glob|tag|sort|shuffle|int|float|str|bool)\(.*\)")
_INEXACT_NUMBER = re.compile(r"\d+\.\d+0|0\d[\d.]*|\d+(_\d+)+")  # such as the sheet 2020.10, or the code 007


def escape_override(override: str, names: Collection[str] = ()) -> str:
    """Return `override` in a form that Hydra parses as the user meant it.

    Args:
        names: The user's names that may occur in the key; a dot in one of them does not separate keys.
    """
    key, separator, value = override.partition("=")
    setting = key.lstrip("+~")
    if setting in TEXT_KEYS and value != "null" and value[:1] + value[-1:] not in ("[]", "''", '""'):
        if setting == "env.records.path":  # on the command line, it is not relative to the YAML file
            value = str(expand_user_path(value).absolute())
        return f"{key}={QuotedString(_escape_interpolation(value), Quote.single).with_quotes()}"
    if setting.startswith("env."):
        key = key.removesuffix(setting) + _escape_key(setting, names)
    keeps_spelling = setting.startswith("env.") or setting in TEXT_KEYS
    if (keeps_spelling or not value.isascii()) and not _FUNCTION_CALL.fullmatch(value):
        value = _VALUE_TOKEN.sub(lambda match: _escape_token(match[0], keeps_spelling), value)
    return key + separator + value


def escape_config(config: Any) -> Any:
    """Return a user's nested `config` with keys as in `escape_override`, and without interpolations."""
    return _map_strings(config, _escape_name, _escape_interpolation)


def unescape_config(config: Any) -> Any:
    """Restore the escaped characters in a string, or in the keys and values of a nested `config`."""

    def unescape_text(text: str) -> str:
        return _ESCAPE_CODE.sub(lambda match: chr(int(match[1], 16)), text)

    return _map_strings(config, unescape_text, unescape_text)


def iterate_strings(config: Any) -> Iterator[str]:
    """Yield every key and text value of a nested `config`."""
    if isinstance(config, str):
        yield config
    elif isinstance(config, dict | list | tuple):
        for item in config.items() if isinstance(config, dict) else config:
            yield from iterate_strings(item)


def _escape_key(key: str, names: Collection[str]) -> str:
    if prefix := next(filter(key.startswith, FLAT_MAPPINGS), None):
        return prefix + _escape_name(key.removeprefix(prefix))
    for name in sorted((name for name in names if "." in name), key=len, reverse=True):
        key = re.sub(rf"(?<=\.){re.escape(name)}(?=\.|$)", _escape_name(name), key)
    return ".".join(map(_escape_name, key.split(".")))


def _escape_token(token: str, keeps_spelling: bool) -> str:
    text = token.strip()
    if text[:1] + text[-1:] in ("''", '""'):
        return token
    if keeps_spelling and _INEXACT_NUMBER.fullmatch(text):
        return _escape_matches(r"\d", token)
    return _escape_matches(_RESERVED_IN_VALUES, token)


def _escape_name(name: str) -> str:
    """A part of a key must be an identifier or an index."""
    return _escape_matches(r"[^A-Za-z0-9_]|^[0-9](?![0-9]*$)", name)


def _escape_matches(pattern: str, text: str) -> str:
    return re.sub(pattern, lambda match: f"_rasU{ord(match[0]):x}_", text)


def _escape_interpolation(text: str) -> str:
    return text.replace("${", "\\${")


def _map_strings(config: Any, map_key: Callable[[str], str], map_value: Callable[[str], str]) -> Any:
    if isinstance(config, dict):
        return {
            map_key(key) if isinstance(key, str) else key: _map_strings(value, map_key, map_value)
            for key, value in config.items()
        }
    if isinstance(config, list | tuple):
        return [_map_strings(value, map_key, map_value) for value in config]
    return map_value(config) if isinstance(config, str) else config
