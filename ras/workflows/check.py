"""`ras check`: a summary of a cohort, or a starter file for an export. It does not import torch."""

import os
import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np

from ras.config.check import CheckSettings
from ras.config.cohort_definition import PLACEHOLDER
from ras.config.paths import expand_user_path
from ras.config.schema import validate_settings
from ras.config.table_layout import FileOptions
from ras.data.splits import TEST, TRAINING, VALIDATION
from ras.envs.cohort_splits import CohortSplits
from ras.errors import InputError
from ras.ingest.cohort_reader import read_site
from ras.ingest.schema_inference import InferredSchema
from ras.ingest.sites import resolve_site
from ras.reporting.cohort_summary import format_cohort_summary
from ras.reporting.rendering import render_template
from ras.tables import sources
from ras.tables.headers import ColumnSelection
from ras.tables.reader import read_tables
from ras.tables.scan import ScanOptions
from ras.tables.table import Table

SAMPLE_SCAN = ScanOptions(max_row_count=200_000)
MAX_EXPORT_FILE_COUNT = 100  # more files in one directory are the parts of one table


def check_cohort(settings: CheckSettings) -> Iterator[str]:
    """Yield the paragraphs to print.

    Raises:
        InputError: The cohort is invalid. An error that only stops training follows the summary.
    """
    if (settings.env is None) == (settings.records is None):
        raise InputError(
            "name a cohort, as env=records env.file=FILE.yaml, or an export to begin from: records=PATH"
        )
    if settings.env is None:
        options = validate_settings(FileOptions, {"sheet": settings.sheet, "encoding": settings.encoding})
        yield _write_starter_file(expand_user_path(str(settings.records)).absolute(), settings.out, options)
        return
    cohort_splits = CohortSplits(settings.env, settings.split_seed)
    if cohort_splits.ingested is None:
        training = cohort_splits.get_development_split().training
        yield format_cohort_summary(training, cohort_splits.env, None, "those that train")
        return
    env, cohort, split, report = cohort_splits.ingested
    counts = np.bincount(split, minlength=TEST + 1)
    test_summary = f"all are tested, in {env.folds} folds" if env.folds else f"{counts[TEST]:,} test"
    test_summary = f"the site {env.test_site} tests" if env.test_site else test_summary
    split_summary = f"{counts[TRAINING]:,} train, {counts[VALIDATION]:,} validate, {test_summary}"
    yield format_cohort_summary(cohort, env, report, split_summary)
    if env.test_site:
        site = read_site(resolve_site(env, env.test_site), {})
        yield format_cohort_summary(site.cohort, env, site.report, f"the site {env.test_site}")
    for fold in cohort_splits.get_folds():
        fold.get_development_split()


def _write_starter_file(source: Path, out: str | None, options: FileOptions) -> str:
    file = expand_user_path(out) if out else source.with_name(f"{source.name.partition('.')[0]}.yaml")
    if file.suffix.lower() not in (".yaml", ".yml") or file.exists():
        raise InputError(f"{file} must be a new .yaml file; choose another out=")
    samples, errors = _sample_tables(source, options)

    def get_relative_path(path: Path) -> str:
        return Path(os.path.relpath(path, file.absolute().parent)).as_posix()

    schema = InferredSchema({get_relative_path(path): table for path, table in samples.items()})
    schema.unused_tables |= {get_relative_path(path): str(error) for path, error in errors.items()}
    stated_options = {
        key: value for key, value in asdict(options).items() if value != getattr(FileOptions(), key)
    }
    for layout in schema.layouts:
        layout |= stated_options
        layout.get("lookup", {}).update(stated_options)
    text = render_template("starter.yaml", schema=schema)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, encoding="utf-8")
    command = f"ras check env=records {shlex.quote(f'env.file={file}')}"
    return f"{text}\nWritten to {file}. Replace each {PLACEHOLDER} there, then run: {command}"


def _sample_tables(source: Path, options: FileOptions) -> tuple[dict[Path, Table], dict[Path, InputError]]:
    """Return the first rows of each table at `source`, and the errors of the unreadable ones."""
    files = sources.find_table_files(source) if source.is_dir() else []
    if not 1 < len(files) <= MAX_EXPORT_FILE_COUNT:
        return {source: read_tables(source, ColumnSelection(), options, SAMPLE_SCAN)[0]}, {}
    samples, errors = {}, {}
    for file in files:
        try:
            samples[file] = read_tables(file, ColumnSelection(), options, SAMPLE_SCAN)[0]
        except InputError as error:
            errors[file] = error
    if not samples:
        raise errors[files[0]]
    # A directory whose files all have one header is one table in several parts.
    header_counts = Counter((file.parent, tuple(table.columns)) for file, table in samples.items())
    tables: dict[Path, Table] = {}
    for file, table in samples.items():
        part_count = header_counts[file.parent, tuple(table.columns)]
        is_part = 1 < part_count == sum(file.parent in other.parents for other in files)
        tables.setdefault(file.parent if is_part else file, table)
    top_level_names = {path.name for path in tables if path.parent == source}
    # A subdirectory that repeats the export's file names holds another site or period.
    return {
        path: table
        for path, table in tables.items()
        if path.parent == source or path.name not in top_level_names
    }, errors
