"""The output directory of a companion tool's study: tables, figures and one HTML report."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ras.config.paths import expand_user_path
from ras.errors import InputError
from ras.filesystem import is_unused
from ras.reporting.rendering import Section, render_template
from ras.reporting.spreadsheets import write_tables


class StudyReport(NamedTuple):
    title: str
    headline: str
    sections: list[Section]
    tables: dict[str, pd.DataFrame]
    images: dict[str, bytes]


def require_replaceable_study(directory: Path, name: str, inputs: Sequence[str]) -> None:
    """Raise InputError if `directory` holds one of `inputs`, or anything but an earlier study `name`."""
    if not is_unused(directory) and not (directory / f"{name}.json").is_file():
        raise InputError(f"{directory} already exists and holds no earlier {name} study; choose another out=")
    for file in inputs:
        if expand_user_path(file).resolve().is_relative_to(directory.resolve()):
            raise InputError(f"{directory} holds the input {file}; choose another out=")


def write_study_tables(tables: dict[str, pd.DataFrame], directory: Path, name: str, settings: Any) -> None:
    """Write each table as a CSV file, and the dataclass `settings` as NAME.json."""
    directory.mkdir(parents=True, exist_ok=True)
    (directory / f"{name}.json").write_text(json.dumps(asdict(settings), indent=2) + "\n", encoding="utf-8")
    write_tables(tables, directory)


def write_study(study: StudyReport, notes: Sequence[str], directory: Path, name: str, settings: Any) -> Path:
    """Write the tables, images and report of `study`, and return the path of report.html."""
    write_study_tables(study.tables, directory, name, settings)
    for title, image in study.images.items():
        (directory / f"{title}.png").write_bytes(image)
    (directory / "report.html").write_text(
        render_template("study.html", study=study, notes=notes, env=None), encoding="utf-8"
    )
    return directory / "report.html"


def format_intervals(table: pd.DataFrame) -> pd.DataFrame:
    """Merge each column `METRIC_interval` into the column `METRIC`, as the text "mean ± margin"."""
    for margin in table.filter(like="_interval"):
        mean = str(margin).removesuffix("_interval")
        format_number = ("{:.3f}" if table[mean].abs().max() <= 1 else "{:,.1f}").format
        merged = table[mean].map(format_number) + " ± " + table[margin].map(format_number)
        table = table.assign(**{mean: merged.where(table[mean].notna(), "")}).drop(columns=margin)
    return table
