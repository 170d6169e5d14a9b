"""Row selection during a scan, so that memory use follows the rows that are kept, not the file's size."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ras.arrays import Array
from ras.config.table_layout import FileOptions
from ras.memory import require_memory
from ras.tables.column import Column, decode_dictionary, is_text_type
from ras.tables.table import ColumnView, Table

FILE_INDEX, ROW_NUMBER = "\0file", "\0row"  # further columns of each batch
UNPRUNED_ROW_COUNT = 100_000  # the first rows are all kept, as evidence of the notation and the date order
MIN_COMPACTION_ROW_COUNT = 2_000_000
PEAK_MEMORY_FACTOR = 3  # bytes allocated later per byte that the scan keeps
MEMORY_REMEDY = "select fewer rows with `where`, or name fewer variables"
THREAD_COUNT = min(pa.cpu_count(), 8)


@dataclass(frozen=True)
class RowFilter:
    """Keeps the rows at which `predicate`, given one batch's cells of a column, is true."""

    column_name: str
    predicate: Callable[[ColumnView], Array]
    reason: str


@dataclass(frozen=True)
class CodePruning:
    """Reduces the rows of a long table whose code is not required to the little that they still contribute.

    Such rows still tell which patients exist, their per-patient facts, and their first and last times.
    They are replaced by one row, or two, per distinct combination of the remaining columns.

    Attributes:
        dropped_columns: Columns that mean nothing in a pruned row, such as the value and the unit.
        time_column: The column of which only the minimum and maximum matter, if any.
        blocking_columns: Columns that hold a value in every row; a table with one of them is not pruned.
    """

    code_column: str
    is_required: Callable[[str], bool]
    reason: str
    dropped_columns: Collection[str]
    time_column: str | None
    blocking_columns: Collection[str]


@dataclass(frozen=True)
class ScanOptions:
    """Row selection and typing for one scan.

    Attributes:
        time_columns: Text columns in which ISO 8601 is converted to timestamps during the scan.
        may_stay_plain: Whether columns of rarely repeated values skip dictionary encoding.
        max_row_count: Stop after the batch that reaches this many rows.
    """

    filters: Sequence[RowFilter] = ()
    pruning: CodePruning | None = None
    time_columns: Collection[str] = ()
    may_stay_plain: bool = False
    max_row_count: int | None = None


class TableBuilder:
    """Collects the batches of files that have the same columns into one `Table`."""

    def __init__(
        self, column_names: Sequence[str], options: FileOptions, scan: ScanOptions, separator: str | None
    ) -> None:
        self.files: list[str] = []
        self.scanned_row_count = 0
        self._column_names, self._options, self._scan, self._separator = (
            column_names,
            options,
            scan,
            separator,
        )
        self._batches: list[pa.Table] = []
        self._byte_count = 0
        self._skipped_rows = Counter[str]()
        self._pruner = None
        if scan.pruning and set(scan.pruning.blocking_columns).isdisjoint(column_names):
            self._pruner = _Pruner(scan.pruning)

    @property
    def is_full(self) -> bool:
        return self.scanned_row_count >= (self._scan.max_row_count or np.inf)

    def add_file(self, name: str) -> int:
        """Register a file, and return its index."""
        self.files.append(name)
        return len(self.files) - 1

    def add_batch(self, batch: pa.Table, file_index: Array | int, row_number: Array) -> None:
        """Filter and keep one batch. Raises InputError if the kept rows will not fit in memory."""
        is_prunable = self.scanned_row_count >= UNPRUNED_ROW_COUNT
        self.scanned_row_count += len(batch)
        batch = batch.append_column(ROW_NUMBER, pa.array(row_number.astype(np.int32, copy=False)))
        # Zeros take no memory until they are written, and most tables have one file.
        file_indices = np.zeros(len(batch), np.int32)
        if np.any(file_index):
            file_indices[:] = file_index
        batch = batch.append_column(FILE_INDEX, pa.array(file_indices))
        for row_filter in self._scan.filters:
            table = self._create_table([batch], [row_filter.column_name])
            is_kept = row_filter.predicate(table.select(row_filter.column_name))
            self._skipped_rows[row_filter.reason] += int((~is_kept).sum())
            batch = batch.filter(is_kept)
        if self._pruner and is_prunable and len(batch):
            batch = self._pruner.prune(batch)
        self._batches.append(batch)
        self._byte_count += batch.nbytes
        description = f"the first {self.scanned_row_count:,} rows of {self.files[0]}"
        require_memory(self._byte_count * PEAK_MEMORY_FACTOR, description, MEMORY_REMEDY)

    def build(self) -> Table:
        """Return the table, and release the batches."""
        skipped_codes = frozenset[str]()
        if self._pruner:
            summaries = self._pruner.get_summaries()
            self._batches += summaries
            self._skipped_rows[self._pruner.pruning.reason] += self._pruner.row_count - sum(
                map(len, summaries)
            )
            skipped_codes = frozenset(self._pruner.pruned_codes)
        batches, self._batches = self._batches, []
        return self._create_table(batches, self._column_names, self._skipped_rows, skipped_codes)

    def _create_table(
        self,
        batches: list[pa.Table],
        column_names: Sequence[str],
        skipped_rows: Counter[str] | None = None,
        skipped_codes: frozenset[str] = frozenset(),
    ) -> Table:
        def get_chunks(batch: pa.Table, name: str) -> list[pa.Array]:
            return batch[name].chunks if batch.schema.get_field_index(name) >= 0 else [pa.nulls(len(batch))]

        chunks = {
            name: [chunk for batch in batches for chunk in get_chunks(batch, name)]
            for name in (*column_names, FILE_INDEX, ROW_NUMBER)
        }
        batches.clear()  # so that each column's chunks are freed as soon as it is encoded
        row_number = np.concatenate([np.zeros(0, np.int32), *chunks.pop(ROW_NUMBER)])
        file_index, file_chunks = np.broadcast_to(np.int32(0), len(row_number)), chunks.pop(FILE_INDEX)
        if len(self.files) > 1:
            file_index = np.concatenate([file_index[:0], *file_chunks])
        with ThreadPoolExecutor(THREAD_COUNT if len(file_index) > UNPRUNED_ROW_COUNT else 1) as pool:
            encoded = pool.map(
                lambda name: Column.from_chunks(chunks.pop(name), self._scan.may_stay_plain), column_names
            )
            columns = dict(zip(column_names, encoded, strict=True))
        source = self.files, file_index, row_number, self._options, self._separator
        return Table(columns, *source, skipped_rows or Counter(), skipped_codes)


class _Pruner:
    """Applies a `CodePruning` to successive batches."""

    def __init__(self, pruning: CodePruning) -> None:
        self.pruning, self.row_count = pruning, 0
        self.pruned_codes: set[str] = set()
        self._is_required = cache(pruning.is_required)
        self._pending: dict[pa.Schema, list[pa.Table]] = {}

    def prune(self, batch: pa.Table) -> pa.Table:
        """Return the rows of `batch` whose code is required, and summarise the others."""
        code_column = self.pruning.code_column
        codes = Column.from_chunks(batch[code_column].chunks)
        is_required = np.array(list(map(self._is_required, codes.texts.tolist())), dtype=bool)
        encoded = pa.DictionaryArray.from_arrays(codes.codes, codes.levels)  # so that it is hashed only once
        batch = batch.set_column(batch.schema.get_field_index(code_column), code_column, encoded)
        if is_required.all():
            return batch
        self.pruned_codes.update(codes.texts[~is_required].tolist())
        is_kept = codes.expand(is_required)
        dropped_columns = {code_column, *self.pruning.dropped_columns}
        pruned = batch.select([name for name in batch.column_names if name not in dropped_columns])
        pruned = pruned.filter(~is_kept).combine_chunks()
        pruned = pa.table([decode_dictionary(column.chunk(0)) for column in pruned], pruned.column_names)
        self.row_count += len(pruned)
        pending = self._pending.setdefault(pruned.schema, [])
        pending.append(pruned)
        # The threshold grows with the summary, which keeps the total work linear.
        if sum(map(len, pending)) > max(MIN_COMPACTION_ROW_COUNT, 5 * len(pending[0])):
            pending[:] = [self._summarise(pending)]
        return batch.filter(is_kept)

    def get_summaries(self) -> list[pa.Table]:
        pending, self._pending = self._pending, {}
        return [self._summarise(batches) for batches in pending.values()]

    def _summarise(self, batches: list[pa.Table]) -> pa.Table:
        rows, time = pa.concat_tables(batches), self.pruning.time_column
        if time and (is_text_type(rows[time].type) or pa.types.is_null(rows[time].type)):
            time = None  # text has no chronological order, so each distinct time is kept
        locations = [FILE_INDEX, ROW_NUMBER]
        keys = [name for name in rows.column_names if name not in (time, *locations)]
        aggregations = [(name, "first") for name in locations] + [(time, "min_max")] * bool(time)
        groups = rows.group_by(keys, use_threads=False).aggregate(aggregations)
        groups = groups.rename_columns({f"{name}_first": name for name in locations})
        if not time:
            return groups.select(rows.column_names)
        first, last = (pc.struct_field(groups[f"{time}_min_max"], name) for name in ("min", "max"))
        last_rows = groups.append_column(time, last).filter(pc.not_equal(first, last))
        return pa.concat_tables([groups.append_column(time, first), last_rows]).select(rows.column_names)
