from collections.abc import Iterable
from importlib.util import find_spec


class InputError(ValueError):
    """An error in the user's input; commands show the message without a traceback."""


def require_extra(extra: str, feature: str, modules: Iterable[str]) -> None:
    """Raise `InputError` unless `modules` can be imported; list a package before its submodules."""
    if not all(map(find_spec, modules)):
        raise InputError(f'{feature} needs an extra; in a clone: pip install ".[{extra}]"')
