"""A run's cohort definition, redirected to the files of another site or of new patients."""

from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from pathlib import Path

from ras.config.cohort_definition import read_definition
from ras.config.environments import RecordedEnv
from ras.config.names import normalise_category
from ras.config.paths import expand_user_path
from ras.config.rules import Rules
from ras.config.schema import validate_settings
from ras.config.table_layout import TableLayout
from ras.errors import InputError
from ras.ingest.units import normalise_unit
from ras.tables import sources

RUN_KEYS = ("weight", "checkpoints", "meanings", "categories", "classes")  # a site cannot change these


def resolve_site(env: RecordedEnv, site: str) -> RecordedEnv:
    """Return `env` at `site`: a name under `sites`, a directory or file, or a YAML file of changes.

    Raises:
        InputError: There is no such site, or its YAML file changes the rules or a unit.
    """
    if site in env.sites:
        return _replace_paths(env, env.records, env.sites[site])
    path = expand_user_path(site).absolute()
    if not path.exists():
        hint = f"; this cohort's sites are {', '.join(env.sites)}" if env.sites else ""
        raise InputError(f"site={site}: there is no such directory or file{hint}")
    if path.suffix.lower() not in (".yaml", ".yml"):
        return redirect_tables(env, env.records, [path], "name their directory, or a YAML file, in site=")
    run_values, site_values = (
        asdict(_replace_paths(env, env.records, {})) | {"download": ""},
        read_definition(path),
    )
    if isinstance(site_units := site_values.get("units", {}), dict):
        site_values["units"] = env.units | site_units
    if isinstance(site_values.get("outcome"), dict) and not env.outcome.competing:
        site_values["outcome"] = {"competing": ()} | site_values["outcome"]
    site_env = validate_settings(
        RecordedEnv, run_values | site_values | {key: getattr(env, key) for key in RUN_KEYS}
    )
    changed_keys = [
        field.name for field in fields(Rules) if getattr(site_env, field.name) != getattr(env, field.name)
    ]
    changed_keys += [
        f"outcome.{key}"
        for key in ("within", "per")
        if getattr(site_env.outcome, key) != getattr(env.outcome, key)
    ]
    changed_keys += [
        f"units.{name}"
        for name, unit in env.units.items()
        if normalise_unit(site_env.units[name]) != normalise_unit(unit)
    ]
    if changed_keys:
        raise InputError(
            f"{path}: {changed_keys[0]} differs from the run's; leave it out, or train under these rules"
        )
    if site_env.outcome.competing is None:
        raise InputError(f"{path}: the run has outcome.competing, so the site's outcome must state it too")
    if set(map(normalise_category, site_env.outcome.classes)) == set(
        map(normalise_category, env.outcome.classes)
    ):
        site_env = replace(
            site_env, outcome=replace(site_env.outcome, classes=env.outcome.classes)
        )  # the run's order
    return _replace_paths(site_env, site_env.records, {})


def redirect_tables(
    env: RecordedEnv, layouts: Sequence[TableLayout], paths: Sequence[Path], remedy: str
) -> RecordedEnv:
    """Return `env` with only `layouts`, at `paths`: one per file, in order, or one directory of those files.

    Raises:
        InputError: A file is absent, or the number of paths is wrong; then the message ends with `remedy`.
    """
    old_paths = list(dict.fromkeys(layout.path for layout in layouts))
    if len(paths) == 1 and (directory := paths[0]).is_dir():
        layouts = [_redirect_lookup(layout, directory) for layout in layouts]
        nested_paths = [_find_in_directory(directory, path) for path in old_paths]
        if len(old_paths) > 1 or sources.find_paths(nested_paths[0]):  # one table may itself be a directory
            paths = nested_paths
    if len(paths) != len(old_paths):
        raise InputError(f"this run reads {len(old_paths)} file(s), {', '.join(old_paths)}; {remedy}")
    if absent := [path for path in paths if not sources.find_paths(path)]:
        raise InputError(f"there is no file {absent[0]}")
    return _replace_paths(env, layouts, dict(zip(old_paths, map(str, paths), strict=True)))


def _redirect_lookup(layout: TableLayout, directory: Path) -> TableLayout:
    """Prefer the directory's own dictionary table to the codes that the run stores."""
    if layout.lookup and sources.find_paths(path := _find_in_directory(directory, layout.lookup.path)):
        return replace(layout, lookup=replace(layout.lookup, path=str(path), codes=None))
    return layout


def _find_in_directory(directory: Path, path: str) -> Path:
    relative = expand_user_path(path)
    is_nested = (
        not relative.is_absolute() and ".." not in relative.parts and sources.find_paths(directory / relative)
    )
    return directory / (relative if is_nested else relative.name)


def _replace_paths(env: RecordedEnv, layouts: Sequence[TableLayout], paths: dict[str, str]) -> RecordedEnv:
    records = tuple(replace(layout, path=paths.get(layout.path, layout.path)) for layout in layouts)
    return replace(env, records=records, sites={}, test_site=None, split=None, folds=None, fold=None)
