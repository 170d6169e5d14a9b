"""The locations of conf/ and envs/, inside the installed package or beside it, and `~` expansion."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
_ROOT = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent

CONFIG_DIRECTORY = _ROOT / "conf"
ENV_FILES = {file.stem: file for file in sorted((_ROOT / "envs").glob("*.yaml"))}
METHOD_FILES = {file.stem: file for file in sorted((CONFIG_DIRECTORY / "method").glob("*.yaml"))}


def expand_user_path(path: str | Path) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib's raises on a name such as ~old)
