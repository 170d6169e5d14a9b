"""The table reader for delimited text, workbooks, Parquet and DataFrames."""

import io
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from tqdm import tqdm

from ras.config.paths import expand_user_path
from ras.config.table_layout import FileOptions
from ras.errors import InputError
from ras.memory import get_available_memory
from ras.tables import sources
from ras.tables.column import convert_series
from ras.tables.delimited import DelimitedScanner
from ras.tables.excel import Sheet, read_sheet
from ras.tables.headers import ColumnSelection
from ras.tables.scan import THREAD_COUNT, ScanOptions, TableBuilder
from ras.tables.table import Table

Source = str | Path | pd.DataFrame

PARQUET_BATCH_SIZE = 250_000
PROGRESS_DELAY_SECONDS = 3
PROGRESS_FORMAT = "{desc}: {n:,} rows [{elapsed}]"


def read_tables(
    source: Path | pd.DataFrame,
    selection: ColumnSelection,
    options: FileOptions,
    scan: ScanOptions | None = None,
) -> list[Table]:
    """Read the selected columns and rows. Files with the same columns are stacked into one table.

    Args:
        source: A DataFrame, or the path of a file, directory or archive; it may contain `*`.

    Raises:
        InputError: There is no such file, or a file is unreadable, malformed or too large for memory.
    """
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        scanner = _Scanner(selection, options, scan or ScanOptions(), pool)
        if isinstance(source, pd.DataFrame):
            scanner.scan_frame(source)
        else:
            scanner.scan_path(source)
    return [builder.build() for builder in scanner.get_builders()]


def read_table(source: Source, selection: ColumnSelection, options: FileOptions) -> Table:
    """Read one table, as `read_tables` does. Raises InputError if the files have different columns."""
    resolved = source if isinstance(source, pd.DataFrame) else expand_user_path(source)
    first, *others = read_tables(resolved, selection, options)
    if others:
        raise InputError(f"{first.files[0]} and {others[0].files[0]} have different columns; name one table")
    return first


def include_index(frame: pd.DataFrame) -> pd.DataFrame:
    """Return `frame` with a named index as its first column."""
    return frame if frame.index.names == [None] else frame.reset_index(allow_duplicates=True)


class _Scanner:
    """Dispatches each file to the scanner of its format."""

    def __init__(
        self, selection: ColumnSelection, options: FileOptions, scan: ScanOptions, pool: ThreadPoolExecutor
    ) -> None:
        self._selection, self._options, self._scan = selection, options, scan
        self._delimited = DelimitedScanner(selection, options, scan, pool)
        self._typed_builders: dict[tuple[str, ...], TableBuilder] = {}

    def get_builders(self) -> list[TableBuilder]:
        return [*self._typed_builders.values(), *self._delimited.get_builders()]

    def scan_frame(self, frame: pd.DataFrame) -> None:
        frame, name = include_index(frame), "the DataFrame"
        indices = self._selection.find_indices(list(frame), name)
        self._add_sheet(Sheet(name, {column: frame.iloc[:, index] for column, index in indices.items()}, 1))

    def scan_path(self, path: Path) -> None:
        if not (paths := sources.find_paths(path)):
            raise InputError(f"there is no file {path}")
        with tqdm(
            desc=path.name,
            bar_format=PROGRESS_FORMAT,
            delay=PROGRESS_DELAY_SECONDS,
            leave=False,
            disable=None,
        ) as progress:
            for source in paths:
                with sources.translate_read_errors(source):
                    for name, stream in sources.open_streams(source):
                        for _ in self._scan_file(name, stream):
                            row_count = sum(builder.scanned_row_count for builder in self.get_builders())
                            progress.update(row_count - progress.n)
        self._delimited.flush()
        if not self.get_builders():
            raise InputError(f"{path} holds no table: no file ends in {', '.join(sources.TABLE_SUFFIXES)}")

    def _scan_file(self, name: str, stream: IO[bytes]) -> Iterator[None]:
        suffix = sources.get_format_suffix(name)
        if suffix in sources.EXCEL_SUFFIXES:
            self._add_sheet(read_sheet(name, _read_bytes(name, stream), self._selection, self._options.sheet))
        elif suffix in sources.PARQUET_SUFFIXES:
            try:
                yield from self._scan_parquet(name, stream)
            except pa.ArrowException as error:
                raise InputError(f"{name} cannot be read as a Parquet table: {error}") from None
        else:
            yield from self._delimited.scan_file(name, stream)

    def _scan_parquet(self, name: str, stream: IO[bytes]) -> Iterator[None]:
        is_plain_file = type(stream) is io.BufferedReader  # otherwise seeking would decompress it repeatedly
        source = name if is_plain_file else pa.BufferReader(_read_bytes(name, stream))
        header = pyarrow.parquet.read_schema(source).names
        file_names = {key: header[index] for key, index in self._selection.find_indices(header, name).items()}
        code_columns = [file_names[self._scan.pruning.code_column]] if self._scan.pruning else []
        builder = self._get_builder(tuple(file_names))
        file_index, first_row = builder.add_file(name), 1
        with pyarrow.parquet.ParquetFile(source, read_dictionary=code_columns, pre_buffer=False) as file:
            for batch in file.iter_batches(PARQUET_BATCH_SIZE, columns=list(set(file_names.values()))):
                columns = pa.table({key: batch[file_name] for key, file_name in file_names.items()})
                builder.add_batch(columns, file_index, first_row + np.arange(len(batch), dtype=np.int32))
                first_row += len(batch)
                yield
                if builder.is_full:
                    break

    def _add_sheet(self, sheet: Sheet) -> None:
        builder = self._get_builder(tuple(sheet.columns))
        batch = pa.table({name: convert_series(values) for name, values in sheet.columns.items()})
        builder.add_batch(batch, builder.add_file(sheet.name), sheet.first_row + np.arange(len(batch)))

    def _get_builder(self, column_names: tuple[str, ...]) -> TableBuilder:
        if column_names not in self._typed_builders:
            self._typed_builders[column_names] = TableBuilder(column_names, self._options, self._scan, None)
        return self._typed_builders[column_names]


def _read_bytes(name: str, stream: IO[bytes]) -> bytes:
    """Read a stream that needs random access, unless it would take half of the available memory."""
    content, max_size = io.BytesIO(), get_available_memory() // 2
    while chunk := stream.read(2**24):
        if content.write(chunk) and content.tell() > max_size:
            raise InputError(
                f"{name} exceeds {max_size / 1e6:,.0f} MB, half of the free memory; unpack it first"
            )
    return content.getvalue()
