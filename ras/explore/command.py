"""The `ras explore` command: read the tables, analyse them, write the results and serve the page."""

import sys

import pandas as pd

from ras.config.explore import ExploreSettings
from ras.config.paths import expand_user_path
from ras.explore.page.address import require_free_port
from ras.explore.results import ExploreResult, analyse_study
from ras.explore.streamlines import BundleIndex
from ras.explore.study import read_study
from ras.reporting.rendering import format_cell
from ras.reporting.study_report import require_replaceable_study, write_study_tables
from ras.tables.reader import Source

PRINTED_COLUMNS = ["region", "auc", "auc_sd", "accuracy", "f1", "chosen"]


def run_explore(subjects: Source | None, features: Source | None, settings: ExploreSettings) -> ExploreResult:
    """Run the analysis and print a summary. With `settings.serve`, block until the user presses Ctrl-C.

    Args:
        subjects: The subjects table, as a path or a DataFrame.
        features: The features table, as a path or a DataFrame.
        settings: Validated settings.

    Raises:
        InputError: An input is invalid, `settings.out` holds other files, or `settings.port` is in use.
    """
    output_directory = expand_user_path(settings.out) if settings.out else None
    if output_directory:
        require_replaceable_study(output_directory, "explore", settings.input_paths)
    if settings.serve:
        require_free_port(settings.port)

    study = read_study(subjects, features, settings)
    print(*study.notes, sep="\n", file=sys.stderr)
    bundle_index = None
    if settings.streamlines:
        bundle_index = BundleIndex(expand_user_path(settings.streamlines), study.regions)

    result = analyse_study(study, settings)
    print(_format_table(result.cohort.demographics), result.cohort.balance_summary, sep="\n")
    print(f"\n{_format_table(result.regions[PRINTED_COLUMNS].head())}\n\n{result.format_summary()}")
    if output_directory:
        write_study_tables(result.build_tables(), output_directory, "explore", settings)
        print(f"The tables are in {output_directory.absolute()}")
    if settings.serve:
        from ras.explore.page.server import serve_page

        serve_page(result, bundle_index)
    return result


def _format_table(table: pd.DataFrame) -> str:
    return table.map(format_cell).to_string(index=False)
