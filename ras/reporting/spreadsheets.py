"""Writing tables as CSV or Excel files, atomically and without losing what a user typed into them."""

import hashlib
import io
from collections.abc import Callable, Collection, Sequence
from itertools import count
from pathlib import Path

import pandas as pd

from ras.config.table_layout import FileOptions
from ras.errors import InputError
from ras.filesystem import write_atomically
from ras.reporting.rendering import escape_formulas
from ras.tables.headers import ColumnSelection
from ras.tables.reader import read_tables
from ras.tables.table import Table

MAX_EXCEL_ROW_COUNT = 1_048_575


def require_replaceable_sheet(
    path: Path,
    description: str,
    columns: Sequence[str],
    is_unedited: Callable[[Table], bool] = lambda _: True,
    optional_columns: Collection[str] = (),
) -> None:
    """Raise `InputError` unless `path` is a .csv or .xlsx file that is new, or an earlier output.

    Args:
        description: What such an output is called in the message.
        columns: The columns of an earlier output, apart from `optional_columns`.
        is_unedited: A further condition on an earlier output.
    """
    if path.suffix.lower() not in (".csv", ".xlsx") or path.is_dir():
        raise InputError(f"out={path}: name a file that ends in .csv or .xlsx")
    if path.exists() and path.stat().st_size:
        try:
            table = read_tables(path, ColumnSelection(includes_unnamed=True), FileOptions())[0]
        except InputError:
            table = None
        names = [] if table is None else [name for name in table.columns if name not in optional_columns]
        if table is None or names != list(columns) or not is_unedited(table):
            raise InputError(
                f"{path} exists and is no earlier {description}, or was typed into; choose another out="
            )


def write_tables(tables: dict[str, pd.DataFrame], output_directory: Path) -> None:
    """Write each table to NAME.csv. An empty table leaves no file, not even an earlier report's."""
    for name, table in tables.items():
        path = output_directory / f"{name}.csv"
        if len(table):
            write_atomically(path, encode_csv(table))
        else:
            path.unlink(missing_ok=True)


def encode_csv(table: pd.DataFrame, float_format: str | None = "%.6g") -> bytes:
    """Return `table` as CSV, with text that starts like a formula escaped.

    Only non-ASCII text gets a byte-order mark, which Excel needs and some scripts misread.
    """
    escaped_columns = {name: escape_formulas(table[name]) for name in table.columns[table.dtypes == "str"]}
    text = table.assign(**escaped_columns).to_csv(index=False, float_format=float_format)
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def write_sheet(table: pd.DataFrame, path: Path, title: str) -> bytes:
    """Replace `path` by `table`, as CSV or as a workbook with the sheet `title`, and return the content.

    Raises:
        InputError: The table has too many rows for Excel.
        OSError: The write failed; an earlier file is then unchanged.
    """
    content = (
        encode_csv(table, float_format=None)
        if path.suffix.lower() == ".csv"
        else _encode_workbook(table, title)
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    _write_with_permissions(path.resolve(), content, path)
    return content


def write_sheet_with_backup(table: pd.DataFrame, path: Path, title: str) -> Path | None:
    """Like `write_sheet`, but first copy an earlier file that differs from what this function wrote.

    A hidden file beside `path` holds the checksum, which detects any edit: a cell, a comment or a sheet.

    Returns:
        The path of the copy, if one was made.
    """
    checksum_path, backup_path = path.with_name(f".{path.name}.sha256"), None
    if path.exists() and (earlier_content := path.read_bytes()):
        stored_checksum = checksum_path.read_bytes() if checksum_path.exists() else None
        if stored_checksum != _compute_checksum(earlier_content):
            candidates = (path.with_stem(f"{path.stem}-edited-{number}") for number in count(1))
            backup_path = next(candidate for candidate in candidates if not candidate.exists())
            _write_with_permissions(backup_path, earlier_content, path)
    write_atomically(checksum_path, _compute_checksum(write_sheet(table, path, title)))
    return backup_path


def _write_with_permissions(path: Path, content: bytes, template_path: Path) -> None:
    """Keep the permissions of `template_path`, if it exists, since a user may have restricted them."""
    mode = template_path.stat().st_mode if template_path.exists() else None
    try:
        write_atomically(path, content)
    except OSError as error:
        error.add_note(f"Cannot write {path}; an earlier file of that name is unchanged.")
        raise
    if mode is not None:
        path.chmod(mode)


def _compute_checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def _encode_workbook(table: pd.DataFrame, title: str) -> bytes:
    if len(table) > MAX_EXCEL_ROW_COUNT:
        raise InputError(f"Excel holds {MAX_EXCEL_ROW_COUNT:,} rows at most; name a .csv file")
    buffer = io.BytesIO()
    with pd.ExcelWriter(
        buffer, engine="xlsxwriter", engine_kwargs={"options": {"in_memory": True}}
    ) as writer:
        sheet = writer.book.add_worksheet(title)
        # By default, XlsxWriter converts text that looks like a formula or a link.
        sheet.add_write_handler(
            str, lambda worksheet, *cell: worksheet.write_string(*cell) if cell[2] else None
        )
        table.to_excel(writer, sheet_name=title, index=False, freeze_panes=(1, 0))
        sheet.autofit()
    return buffer.getvalue()
