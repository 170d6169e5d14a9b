"""Loads the tables of one layout, pushing the cohort's column and row selection into the scan."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ras.config.environments import RecordedEnv
from ras.config.paths import expand_user_path
from ras.config.table_layout import Lookup, TableLayout
from ras.errors import InputError
from ras.ingest import meds
from ras.ingest.row_filters import build_row_filters
from ras.ingest.source_table import UNNAMED_VARIABLE, SourceTable
from ras.ingest.variable_codes import CodeMatcher
from ras.tables import sources
from ras.tables.headers import ColumnSelection
from ras.tables.reader import read_tables
from ras.tables.scan import CodePruning, ScanOptions

SuppliedSources = Mapping[str, Any]  # DataFrames or a simulator, which replace paths in a Python definition


def resolve_table_path(env: RecordedEnv, layout: TableLayout | Lookup) -> Path:
    return expand_user_path(env.data).absolute() / expand_user_path(layout.path)


def require_files(env: RecordedEnv, layouts: Sequence[TableLayout], supplied: SuppliedSources) -> None:
    """Raise InputError, naming every absent file, unless all `layouts` can be read."""
    lookups = [layout.lookup for layout in layouts if layout.lookup and layout.lookup.codes is None]
    files: list[TableLayout | Lookup] = [*layouts, *lookups]
    files = [file for file in files if file.path not in supplied]
    if any(file.path.startswith("<") for file in files):
        raise InputError("this cohort came from DataFrames: pass it again from Python, as `cohort=`")
    absent = dict.fromkeys(
        file.path for file in files if not sources.find_paths(resolve_table_path(env, file))
    )
    if absent:
        advice = f".\n{env.download} into that directory, or name another with env.data=DIRECTORY."
        directory = expand_user_path(env.data).absolute()
        raise InputError(f"{directory} has no {' and no '.join(absent)}{advice * bool(env.download)}")


def load_source_tables(
    env: RecordedEnv,
    layout: TableLayout,
    supplied: SuppliedSources,
    names: list[str],
    id_columns: Sequence[str],
) -> tuple[list[SourceTable], CodeMatcher]:
    """Read the files of `layout`.

    Args:
        names: The columns or variables to read where they are present.
        id_columns: Further optional columns, which hold ids of persons.

    Returns:
        One table per distinct header, and the matcher of their codes.
    """
    lookup_source = (
        supplied.get(layout.lookup.path, resolve_table_path(env, layout.lookup)) if layout.lookup else None
    )
    matcher = CodeMatcher(layout, names, lookup_source)
    source = supplied.get(layout.path, resolve_table_path(env, layout))
    time_columns = filter(None, (layout.time, env.start, env.end_column, env.birth, env.outcome.time))
    scan = ScanOptions(
        build_row_filters(layout.where),
        _plan_pruning(env, layout, names, matcher) if layout.variable else None,
        set(time_columns),
        may_stay_plain=True,
    )
    if layout.format == "meds":
        tables = meds.read_events(source, env, layout, scan, matcher, id_columns)
    else:
        selection = ColumnSelection(layout.keys, [*names, *id_columns], layout.rename)
        tables = read_tables(source, selection, layout, scan)
    missing_codes = {name: env.get_missing_codes(name) for name in names}
    parts = [SourceTable(table, layout, missing_codes, matcher) for table in tables]
    for name in () if layout.variable else names:
        if 0 < len(incomplete := [part for part in parts if not part.holds(name)]) < len(parts):
            raise InputError(
                f"{incomplete[0].table.files[0]} has no column {name}, unlike the files beside it"
            )
    return parts, matcher


def _plan_pruning(
    env: RecordedEnv, layout: TableLayout, names: list[str], matcher: CodeMatcher
) -> CodePruning:
    """Plan the reduction of the rows whose variable the cohort does not name."""
    timed_columns = [name for name in env.variables if name in names]
    if not (env.outcome.per or env.outcome.time):
        timed_columns.append(env.outcome.name)
    dropped_columns = {layout.value, layout.unit, meds.TEXT_COLUMN if layout.format == "meds" else None}
    dropped_columns |= set(layout.where) - {
        layout.patient,
        layout.person,
        layout.time,
        layout.clock,
        env.person,
    }
    needs_time = layout.time in names
    if not needs_time:
        dropped_columns |= {layout.time, layout.clock}
    has_ordered_times = needs_time and not layout.clock and not env.get_missing_codes(str(layout.time))
    return CodePruning(
        code_column=str(layout.variable),
        is_required=partial(_is_required_code, layout, matcher),
        reason=UNNAMED_VARIABLE,
        dropped_columns=set(filter(None, dropped_columns)) - (set(names) - {layout.value}),
        time_column=layout.time if has_ordered_times else None,
        blocking_columns=names if layout.person else timed_columns,
    )


def _is_required_code(layout: TableLayout, matcher: CodeMatcher, code: str) -> bool:
    if not code or code.casefold() == str(layout.variable).casefold():
        return True  # an empty row or a repeated header, which is counted as such
    if layout.format == "meds":
        return code.startswith(meds.BIRTH_CODE) or any(map(matcher.may_match, meds.list_prefixes(code)))
    return matcher.may_match(code)
