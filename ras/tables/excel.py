"""Reads one sheet of an Excel or OpenDocument workbook."""

import datetime
import io
from typing import NamedTuple

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, CellError

from ras.errors import InputError
from ras.memory import require_memory
from ras.tables.headers import MAX_TITLE_ROWS, ColumnSelection

MEMORY_PER_BYTE = 40
MAX_EXACT_INTEGER = 1e15  # a spreadsheet keeps 15 significant digits


class Sheet(NamedTuple):
    name: str  # of the file and the sheet
    columns: dict[str, pd.Series]
    first_row: int


def read_sheet(file_name: str, content: bytes, selection: ColumnSelection, title: str | None) -> Sheet:
    """Read the sheet `title`, or the only sheet that has the selected columns.

    An error cell becomes its text, such as #DIV/0!, so that it is not mistaken for a blank cell.

    Raises:
        InputError: The workbook is unreadable, or no sheet or several sheets match.
    """
    require_memory(len(content) * MEMORY_PER_BYTE, file_name, "save it as CSV")
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if title not in (None, *workbook.sheet_names):
            raise InputError(f"{file_name} has no sheet {title}, but {', '.join(workbook.sheet_names)}")
        sheets = {
            name: workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(
                skip_empty_area=False, preserve_errors=True
            )
            for name in ([title] if title else workbook.sheet_names)
        }
    except CalamineError as error:
        raise InputError(f"{file_name} cannot be read as a spreadsheet: {error}") from None
    heads = {
        name: [list(map(_convert_cell, row)) for row in rows[:MAX_TITLE_ROWS]]
        for name, rows in sheets.items()
    }
    headers = {
        name: row for name, head in heads.items() if (row := selection.find_header_row(head)) is not None
    }
    if len(headers) > 1:
        raise InputError(f"{file_name} has the sheets {', '.join(headers)}; choose one with the key `sheet`")
    if not headers:
        raise selection.create_header_error(file_name, [row for head in heads.values() for row in head])
    [(title, header_row)] = headers.items()
    name, records = f"{file_name}, sheet {title}", sheets[title][header_row + 1 :]
    columns = {
        column_name: pd.Series([_convert_cell(row[index]) for row in records], dtype=object)
        for column_name, index in selection.find_indices(heads[title][header_row], name).items()
    }
    return Sheet(name, columns, header_row + 2)


def _convert_cell(value: object) -> object:
    if isinstance(value, datetime.timedelta):
        return value
    if type(value) is datetime.date:  # a date-only cell and a timed cell at midnight are indistinguishable
        return f"{value} 00:00:00"
    if isinstance(value, bool) or not isinstance(value, int | float):
        return value.value if isinstance(value, CellError) else str(value)
    if abs(value) >= MAX_EXACT_INTEGER:
        return f"{value:.14e}"  # the exponent shows that digits may be lost
    return int(value) if value % 1 == 0 else value
