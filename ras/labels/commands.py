"""Entry points of `ras labels next`, `curve` and `opinions`. Each returns the summary to print."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from ras.config.labels import CurveSettings, LabelFiles, NextSettings, OpinionSettings
from ras.config.paths import expand_user_path
from ras.errors import InputError
from ras.labels.dataset import Dataset, read_dataset
from ras.labels.selection import OUTPUT_COLUMNS, is_selection_unedited, select_next_cases
from ras.reporting.spreadsheets import require_replaceable_sheet, write_sheet

if TYPE_CHECKING:
    from ras.reporting.study_report import StudyReport


def run_next(settings: NextSettings) -> str:
    """Write the cases to label next to `settings.out`.

    Raises:
        InputError: If an input is invalid, or `settings.out` exists and is not an unedited earlier output.
    """
    output_file = expand_user_path(settings.out)
    require_replaceable_sheet(output_file, "list of cases", OUTPUT_COLUMNS, is_selection_unedited)
    if output_file.resolve() in (expand_user_path(path).resolve() for path in settings.paths):
        raise InputError(f"{output_file} is one of the inputs; choose another out=")
    selection = select_next_cases(_read_and_describe_dataset(settings), settings)
    write_sheet(selection.cases, output_file, "next")
    decision = "You can stop." if selection.stop else "Go on labelling."
    return (
        f"{decision} {selection.why}\nThe next {len(selection.cases):,} cases are in {output_file.absolute()}"
    )


def run_curve(settings: CurveSettings) -> str:
    """Write the learning-curve study to `settings.out`; raise `InputError` for invalid inputs or output."""
    from ras.labels.curve_report import build_curve_report
    from ras.labels.curve_study import run_curve_study

    return _run_study(
        "curve", settings, lambda dataset: build_curve_report(run_curve_study(dataset, settings), settings)
    )


def run_opinions(settings: OpinionSettings) -> str:
    """Write the second-opinion study to `settings.out`; raise `InputError` for invalid inputs or output."""
    from ras.labels.opinion_report import build_opinion_report
    from ras.labels.opinion_study import run_opinion_study

    return _run_study(
        "opinions",
        settings,
        lambda dataset: build_opinion_report(dataset, run_opinion_study(dataset, settings)),
    )


def _run_study(name: str, settings: LabelFiles, build_report: Callable[[Dataset], "StudyReport"]) -> str:
    from ras.reporting.study_report import require_replaceable_study, write_study

    output_directory = expand_user_path(settings.out)
    require_replaceable_study(output_directory, name, settings.paths)
    dataset = _read_and_describe_dataset(settings).select_labelled()
    report = build_report(dataset)
    report_file = write_study(report, dataset.notes, output_directory, name, settings)
    return f"\n{report.headline}\n\nThe report is at {report_file.absolute()}"


def _read_and_describe_dataset(settings: LabelFiles) -> Dataset:
    dataset = read_dataset(settings.features, settings.labels, settings)
    print(*dataset.notes, sep="\n", file=sys.stderr)
    return dataset
