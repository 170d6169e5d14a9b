"""The console output of `ras evaluate`. Slow imports are deferred until the settings are valid."""

from collections.abc import Sequence


def run_evaluate(overrides: Sequence[str]) -> None:
    """Evaluate with the `key=value` `overrides`, and print a summary of each front."""
    from ras.config.compose import compose_evaluate_settings

    settings = compose_evaluate_settings(overrides)

    from ras.reporting.auroc_baseline_table import format_auroc_baselines
    from ras.reporting.evaluation_report import format_short_table
    from ras.reporting.metric_labels import select_headline_columns
    from ras.reporting.rendering import format_cell
    from ras.workflows.evaluate import evaluate

    results, report_path = evaluate(settings)
    for warning in results.skill_warnings:
        print(f"\n{warning}")
    for run_name, front in results.front.groupby("run", sort=False):
        print(f"\n{run_name} on {results.cohort.patient_count:,} test patients:")
        print(format_short_table(front, ["budget", *select_headline_columns(results)]))
    if len(baselines := results.description.auroc_baselines):
        print(f"\nAUROC baselines, at a budget of {results.description.budget:g}:")
        print(format_auroc_baselines(baselines).map(format_cell).to_string(index=False))
    print(f"\nThe report is at {report_path.absolute()}")
