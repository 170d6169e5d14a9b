"""Resolves a path to byte streams: a file, a pattern, a directory or an archive, compressed or not."""

import bz2
import glob
import gzip
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import IO, Any

import pyarrow as pa

from ras.errors import InputError

TEXT_SUFFIXES = (".csv", ".tsv", ".psv", ".txt", ".tab", ".dat")
EXCEL_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")
TABLE_SUFFIXES = TEXT_SUFFIXES + EXCEL_SUFFIXES + PARQUET_SUFFIXES
ARCHIVE_SUFFIXES = (".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar", ".zip")
DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda stream: pa.CompressedInputStream(stream, "zstd"),
}


def find_paths(path: Path) -> list[Path]:
    """Return the paths that `path` names or matches. `set-a` finds `set-a.tar.gz` unless it is unpacked."""
    if path.exists():
        return [path]
    packed_suffixes = [*ARCHIVE_SUFFIXES, *DECOMPRESSORS]
    pattern = glob.escape(str(path)).replace("[*]", "*")
    for suffixes in ([""], packed_suffixes):
        if matches := {Path(name) for suffix in suffixes for name in glob.glob(pattern + suffix)}:  # noqa: PTH207
            return sorted(
                matches - {Path(f"{name}{suffix}") for name in matches for suffix in packed_suffixes}
            )
    return []


def find_table_files(directory: Path) -> list[Path]:
    """Return the table files in `directory` and its subdirectories."""
    paths = sorted(directory.rglob("*"))
    return [path for path in paths if _is_table(path.relative_to(directory).as_posix()) and path.is_file()]


def get_format_suffix(name: str) -> str:
    """Return the suffix that gives a file's format, ignoring a compression suffix."""
    path = PurePath(name.lower())
    return PurePath(path.stem).suffix if path.suffix in DECOMPRESSORS else path.suffix


def open_streams(source: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield the name and decompressed stream of each table in a file, directory or archive.

    Nothing is unpacked to disk. A stream is valid until the next one is yielded.
    """
    for name, stream in _open_members(source):
        decompress = DECOMPRESSORS.get(PurePath(name).suffix.lower())
        yield name, decompress(stream) if decompress else stream


@contextmanager
def translate_read_errors(source: Path) -> Iterator[None]:
    """Turn the errors of archives, decompressors and the file system into InputError."""
    try:
        yield
    except (tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error, EOFError, OSError) as error:
        reason = getattr(error, "strerror", None) or "it is damaged or incomplete"
        raise InputError(f"{source} cannot be read: {reason}") from None


def _open_members(source: Path) -> Iterator[tuple[str, IO[bytes]]]:
    if source.suffix.lower() == ".zip":
        with zipfile.ZipFile(source) as archive:
            for info in filter(lambda info: _is_table(info.filename), archive.infolist()):
                if info.flag_bits & 1:
                    raise InputError(f"{source} needs a password; unpack it first")
                try:
                    stream = archive.open(info)
                except NotImplementedError:
                    method = zipfile.compressor_names.get(info.compress_type, info.compress_type)  # type: ignore[attr-defined]
                    raise InputError(
                        f"{source} uses the unsupported compression method {method}; unpack it first"
                    ) from None
                yield f"{source}/{info.filename}", stream
    elif source.name.lower().endswith(ARCHIVE_SUFFIXES):
        with tarfile.open(source) as tar:
            for member in tar:
                if _is_table(member.name) and (member_stream := tar.extractfile(member)):
                    yield f"{source}/{member.name}", member_stream
    else:
        for path in find_table_files(source) if source.is_dir() else [source]:
            with path.open("rb") as file:
                yield str(path), file


def _is_table(name: str) -> bool:
    """Return whether `name` has a table's suffix, and is not a hidden file or a spreadsheet's lock file."""
    is_hidden = any(part.startswith((".", "~$")) and part != "." for part in name.split("/"))
    return not is_hidden and get_format_suffix(name) in TABLE_SUFFIXES
