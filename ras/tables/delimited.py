"""Streams delimited text through Arrow's CSV parser, one block of lines at a time.

A block holds a part of a large file, or many small files with one header. A marker row follows each file's
part. The markers assign rows to files, and a marker that vanishes reveals an unclosed quote.
"""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Collection, Iterator
from concurrent.futures import Executor, Future
from contextlib import suppress
from itertools import islice
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ras.arrays import Array
from ras.config.table_layout import FileOptions
from ras.errors import InputError
from ras.tables.headers import MAX_TITLE_ROWS, ColumnSelection
from ras.tables.scan import THREAD_COUNT, ScanOptions, TableBuilder
from ras.tables.table import MISSING_TEXTS

SEPARATORS = ",;\t|"
MARKER = "\x1e"
BLOCK_SIZE = 8_000_000  # characters
MAX_CELL_LINES = 10_000  # a block is extended by this many lines at most to end outside a quoted cell


class _Header(NamedTuple):
    separator: str
    cells: tuple[str, ...]
    width: int  # exceeds len(cells) where the rows end in a separator and the header does not


class _Preamble(NamedTuple):
    text: str  # of a file, through the end of its header
    row_count: int
    header: _Header


class _Segment(NamedTuple):
    file_index: int
    first_row: int | None  # None continues the previous segment
    content: bytes


class _ParsedBlock(NamedTuple):
    batch: pa.Table
    line_index: Array  # [row]
    marker_lines: dict[int, int]  # segment index -> line index
    overlong_lines: list[int]
    line_count: int


class DelimitedScanner:
    """Feeds delimited files to one `TableBuilder` per distinct header."""

    def __init__(
        self, selection: ColumnSelection, options: FileOptions, scan: ScanOptions, pool: Executor
    ) -> None:
        self._selection, self._options, self._scan, self._pool = selection, options, scan, pool
        self._parsers: dict[_Header, _BlockParser] = {}
        self._preamble: _Preamble | None = None

    def scan_file(self, name: str, stream: IO[bytes]) -> Iterator[None]:
        """Scan one file, yielding after each block. Raises InputError for a malformed file."""
        blocks = _read_blocks(name, stream, self._options.encoding)
        text, preamble = next(blocks).removeprefix("\ufeff"), self._preamble
        if preamble is None or not text.startswith(preamble.text) or preamble.text[-1] != "\n":
            preamble = self._preamble = _find_header(name, text, self._selection)
        if (header := preamble.header) not in self._parsers:
            indices = self._selection.find_indices(header.cells, name)
            builder = TableBuilder(list(indices), self._options, self._scan, header.separator)
            has_iso_dates = "%" not in (self._options.dates or "")
            time_columns = self._scan.time_columns if has_iso_dates else ()
            self._parsers[header] = _BlockParser(header, indices, time_columns, builder, self._pool)
        parser = self._parsers[header]
        file_index = parser.builder.add_file(name)
        parser.add_segment(file_index, preamble.row_count + 1, text[len(preamble.text) :])
        yield
        while not parser.builder.is_full and (text := next(blocks, "")):
            parser.add_segment(file_index, None, text)
            yield

    def get_builders(self) -> list[TableBuilder]:
        return [parser.builder for parser in self._parsers.values()]

    def flush(self) -> None:
        """Parse the remaining blocks."""
        for parser in self._parsers.values():
            parser.flush(max_queue_length=0)


class _BlockParser:
    """Parses blocks on a thread pool, and passes them to `builder` in order."""

    def __init__(
        self,
        header: _Header,
        indices: dict[str, int],
        time_columns: Collection[str],
        builder: TableBuilder,
        pool: Executor,
    ) -> None:
        self.builder, self._pool = builder, pool
        self._header, self._indices, self._time_columns = header, indices, time_columns
        self._segments: list[_Segment] = []
        self._queue: deque[tuple[list[_Segment], Future[_ParsedBlock]]] = deque()
        self._byte_count = self._next_row = 0
        self._has_spaced_quotes = False

    def add_segment(self, file_index: int, first_row: int | None, text: str) -> None:
        separator = re.escape(self._header.separator)
        if first_row:
            self._has_spaced_quotes = bool(re.search(rf'{separator} +"[^"{separator}]', text[:100_000]))
        if self._has_spaced_quotes:  # Arrow recognises a quote only as a cell's first character
            text = re.sub(rf'({separator}) +"(?!"[^{separator}\r\n])', r'\1"', text)
        self._segments.append(_Segment(file_index, first_row, text.encode()))
        self._byte_count += len(text)
        if self._byte_count >= BLOCK_SIZE / 2:
            self.flush(max_queue_length=THREAD_COUNT)

    def flush(self, max_queue_length: int) -> None:
        if self._segments:
            self._queue.append((self._segments, self._pool.submit(self._parse, self._segments)))
            self._segments, self._byte_count = [], 0
        while len(self._queue) > max_queue_length:
            segments, future = self._queue.popleft()
            self._add_block(segments, future.result())

    def _add_block(self, segments: list[_Segment], block: _ParsedBlock) -> None:
        first_rows = np.array([segment.first_row or self._next_row for segment in segments])
        file_indices = np.array([segment.file_index for segment in segments])
        for index, segment in enumerate(segments):
            if index not in block.marker_lines:
                row = first_rows[index] + self._parse([segment]).line_count - 1
                name = self.builder.files[segment.file_index]
                raise InputError(f"{name}, row {row} opens a quote that it does not close")
        end_lines = np.array(list(block.marker_lines.values()))
        row_offsets = first_rows - np.append(0, end_lines[:-1] + 1)
        if block.overlong_lines:
            index = int(np.searchsorted(end_lines, line := min(block.overlong_lines)))
            name = self.builder.files[file_indices[index]]
            raise InputError(f"{name}, row {line + row_offsets[index]} has more cells than the header")
        self._next_row = end_lines[-1] + row_offsets[-1]
        segment_index = np.searchsorted(end_lines, block.line_index) if len(segments) > 1 else [0]
        self.builder.add_batch(
            block.batch, file_indices[segment_index], block.line_index + row_offsets[segment_index]
        )

    def _parse(self, segments: list[_Segment]) -> _ParsedBlock:
        separator, cells, width = self._header
        surplus_indices = range(len(cells), width)
        indices = sorted({*self._indices.values(), *surplus_indices})
        pieces = []
        for index, segment in enumerate(segments):
            pieces += [segment.content, f"{MARKER}{index}{separator * width}\n".encode()]
        rows, irregular_lines = _parse_regular_rows(b"".join(pieces), separator, width, indices)
        line_count = len(rows) + len(irregular_lines)
        line_index = np.delete(np.arange(line_count, dtype=np.int32), list(irregular_lines))
        marker_lines, short_rows, overlong_lines = {}, {}, []
        for line, text in irregular_lines.items():
            if text.startswith(MARKER):
                marker_lines[int(text[1:].rstrip(separator))] = line
            elif MARKER not in text:
                row = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
                overlong_lines += [line] * (len(row) > width)
                short_rows[line] = row + [""] * (width - len(row))
        if short_rows:
            padded = {str(index): [row[index] or None for row in short_rows.values()] for index in indices}
            line_index = np.append(line_index, list(short_rows))
            rows = pa.concat_tables([rows, pa.table(padded, rows.schema)]).take(line_index.argsort())
            line_index.sort()
        for index in surplus_indices:
            is_filled = pc.not_equal(pc.utf8_trim_whitespace(rows[str(index)]), "").fill_null(False)
            overlong_lines += line_index[is_filled.to_numpy()][:1].tolist()
        columns = {name: rows[str(index)] for name, index in self._indices.items()}
        columns |= {name: _convert_iso_dates(columns[name]) for name in self._time_columns if name in columns}
        return _ParsedBlock(pa.table(columns), line_index, marker_lines, overlong_lines, line_count)


def _parse_regular_rows(
    content: bytes, separator: str, width: int, indices: list[int]
) -> tuple[pa.Table, dict[int, str]]:
    """Return the columns `indices` of the rows that have `width` cells, and the other lines by index."""
    irregular_lines = {}

    def collect_line(row: pyarrow.csv.InvalidRow) -> str:
        irregular_lines[row.number - 1] = row.text
        return "skip"

    names = list(map(str, indices))
    rows = pyarrow.csv.read_csv(
        pa.BufferReader(content),
        pyarrow.csv.ReadOptions(
            column_names=list(map(str, range(width))), block_size=len(content) + 1, use_threads=False
        ),
        pyarrow.csv.ParseOptions(
            delimiter=separator, ignore_empty_lines=False, invalid_row_handler=collect_line
        ),
        pyarrow.csv.ConvertOptions(
            include_columns=names,
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )
    return rows, irregular_lines


def _convert_iso_dates(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return dates or timestamps if all `texts` are ISO 8601 with one precision and zone, else `texts`."""
    sample = texts[:1000].drop_null().to_pylist()
    example = next((text for text in sample if text.lower() not in MISSING_TEXTS), "")
    if not (match := re.fullmatch(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d[\d:.]*(Z|[-+]\d\d:\d\d)?)?", example)):
        return texts
    values, (clock, zone) = texts, match.groups()
    if pc.min(pc.binary_length(texts)).as_py() < len("2020-01-01"):
        values = pc.if_else(pc.is_in(pc.ascii_lower(texts), pa.array(MISSING_TEXTS)), None, texts)
    if clock and pc.min(pc.binary_length(values)).as_py() < len("2020-01-01 00:00"):
        return texts
    if zone and not pc.all(pc.ends_with(values, zone)).as_py():
        return texts
    data_type = pa.timestamp("us", "UTC" if zone == "Z" else zone) if clock else pa.date32()
    with suppress(pa.ArrowInvalid):
        return values.cast(data_type)
    return texts


def _read_blocks(name: str, stream: IO[bytes], encoding: str) -> Iterator[str]:
    """Yield decoded text that ends at a line end outside quotes. The first block may be empty."""
    reader = io.TextIOWrapper(stream, encoding, newline="")
    try:
        while len(text := reader.read(BLOCK_SIZE)) == BLOCK_SIZE:
            lines, quote_count = [text], text.count('"') if '"' in text else 0
            while len(lines) == 1 or (quote_count % 2 and lines[-1] and len(lines) < MAX_CELL_LINES):
                lines.append(reader.readline(BLOCK_SIZE))
                quote_count += lines[-1].count('"')
                if len(lines[-1]) == BLOCK_SIZE:
                    raise InputError(f"{name} has a line of more than {BLOCK_SIZE:,} characters")
            text = "".join(lines)
            yield text if text.endswith(("\n", "\r")) else text + "\n"
    except UnicodeError:
        raise InputError(
            f"{name} is not {encoding} text; save it as CSV UTF-8, or add a key like `encoding: cp1252`"
        ) from None
    finally:
        reader.close()
    text = text.rstrip("\r\n\x1a")
    yield text and text + "\n"


def _find_header(name: str, text: str, selection: ColumnSelection) -> _Preamble:
    matches = islice(re.finditer(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text), MAX_TITLE_ROWS)
    lines = [match[0] for match in matches]
    candidates: list[_Preamble] = []
    for separator in SEPARATORS:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            rows = [(row, reader.line_num) for row in reader]
        except csv.Error:  # a cell exceeds 128 kB, so this is not the separator
            continue
        for index, (row, line_count) in enumerate(rows):
            width = max(len(cells) for cells, _ in rows[index : index + 2])
            header = _Header(separator, tuple(row), width)
            candidates.append(_Preamble("".join(lines[:line_count]), index + 1, header))
    if selection.selects_all:  # no name identifies the header, and a sentence may contain many commas
        scores = {separator: _count_regular_rows(candidates, separator) for separator in SEPARATORS}
        best_score = max(scores.values())
        candidates = [preamble for preamble in candidates if scores[preamble.header.separator] == best_score]
    candidates.sort(key=lambda preamble: (preamble.row_count, -len(preamble.header.cells)))
    candidate_rows = [preamble.header.cells for preamble in candidates]
    if (header_index := selection.find_header_row(candidate_rows)) is None:
        raise selection.create_header_error(name, candidate_rows)
    return candidates[header_index]


def _count_regular_rows(candidates: list[_Preamble], separator: str) -> int:
    """Return how many rows have the most common number of cells, or 0 if that number is 1."""
    widths = Counter(len(row.header.cells) for row in candidates if row.header.separator == separator)
    del widths[0]
    return next((count for width, count in widths.most_common(1) if width > 1), 0)
