"""The files of a benchmark. One list of sections fills both the Markdown and the HTML report."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from ras.config.methods import METHOD_LABELS
from ras.metrics.benchmark_analysis import BenchmarkAnalysis
from ras.metrics.evaluation_results import PolicyDescription
from ras.metrics.metric_names import qualify_reference_metrics, split_metric_name
from ras.reporting import benchmark_figures as figures
from ras.reporting import benchmark_tables as tables
from ras.reporting.auroc_baseline_table import AUROC_BASELINES_CAPTION, format_auroc_baselines
from ras.reporting.diagnostic_figures import plot_diagnostics
from ras.reporting.figure_style import encode_png
from ras.reporting.metric_labels import METRIC_LABELS
from ras.reporting.rendering import Section, render_template
from ras.reporting.spreadsheets import write_tables

TABLE_NAMES = (
    "scores",
    "published",
    "winner",
    "pareto",
    "curves",
    "equal_budgets",
    "matching_costs",
    "aversion",
)
EQUAL_BUDGET_CAPTION = (
    "Each method's best policy within the budget, chosen on validation patients; a method without one is "
    "omitted. In brackets is the 95% interval of the difference from RAS, by a paired bootstrap over persons."
)
PLOT_FUNCTIONS = {
    "pareto": figures.plot_delay_front,
    "histograms": figures.plot_deficiency_histograms,
    "curves": figures.plot_budget_curves,
}


def write_benchmark(analysis: BenchmarkAnalysis, description: PolicyDescription, directory: Path) -> Path:
    """Write the tables, figures and reports into `directory`, and return the path of report.html.

    Files of an earlier report that this one does not produce are deleted.
    """

    def name_metrics(table: pd.DataFrame) -> pd.DataFrame:
        return qualify_reference_metrics(table) if analysis.is_recorded else table

    baselines = description.auroc_baselines
    result_tables = {name: name_metrics(getattr(analysis, name)) for name in TABLE_NAMES}
    write_tables(result_tables | {"yardsticks": baselines}, directory)
    chapters = {
        title: [
            section if section.table is None else section._replace(table=name_metrics(section.table))
            for section in sections
        ]
        for title, sections in {
            "Against the observed events": _build_event_sections(analysis),
            "The published analysis": _build_published_sections(analysis),
            "Against the rivals": _build_comparison_sections(analysis),
        }.items()
    }
    if len(baselines):
        title = f"The first seed's RAS, at a budget of {description.budget:g}"
        chapters["AUROC baselines"] = [
            Section(title, AUROC_BASELINES_CAPTION, format_auroc_baselines(baselines))
        ]
    figure_names, images = {section.figure for sections in chapters.values() for section in sections}, {}
    for name, plot in PLOT_FUNCTIONS.items():
        (directory / f"{name}.png").unlink(missing_ok=True)
        if name in figure_names:
            images[name] = encode_png(plot(analysis))
            (directory / f"{name}.png").write_bytes(images[name])

    env = analysis.settings.train.env
    images["diagnostics"] = encode_png(plot_diagnostics(description.diagnostics, env))
    for extension in ("md", "html"):
        page = render_template(
            f"benchmark.{extension}",
            analysis=analysis,
            env=env,
            headline=format_headline(analysis),
            chapters=chapters,
            images=images,
            description=description,
        )
        (directory / f"report.{extension}").write_text(page, encoding="utf-8")
    return directory / "report.html"


def format_headline(analysis: BenchmarkAnalysis) -> str:
    """Summarise the significant differences at equal budgets, and the budgets that RAS cannot meet."""
    table, sentences = analysis.equal_budgets, []
    tested = table.dropna(subset="better") if len(table) else pd.DataFrame(columns=["measure"])
    is_event_metric = tested["measure"].isin(analysis.event_metrics)
    families = {
        "the AUPRC and the net benefit against observed events": tested[is_event_metric],
        "the mean and the tail divergence": tested[~is_event_metric],
    }
    for metrics, family in families.items():
        if len(family):
            rival_wins = family[family["better"] == "rival"]
            winners = ", ".join(
                f"{METHOD_LABELS[method]} at {budget:g}"
                for method, budget in rival_wins[["method", "budget"]].drop_duplicates().to_numpy()
            )
            sentences.append(
                f"Of {len(family)} comparisons of {metrics} at equal budgets, RAS is significantly better in "
                f"{sum(family['better'] == 'RAS')} and a rival in {len(rival_wins)}"
                + (f": {winners}." if winners else ".")
            )
    for budget in sorted(set(analysis.settings.budgets) - set(table.get("budget", ()))):
        feasible_methods = ", ".join(
            analysis.curves.loc[analysis.curves["budget"] == budget, "method"].map(METHOD_LABELS)
        )
        sentences.append(
            f"RAS cannot meet a budget of {budget:g} in every seed; who can: {feasible_methods or 'none'}."
        )
    return " ".join(sentences) or "No rival was compared with RAS at an equal budget."


def _build_event_sections(analysis: BenchmarkAnalysis) -> Iterator[Section]:
    if not analysis.event_metrics:
        return
    labels = (METRIC_LABELS.get(split_metric_name(name)[0]) for name in analysis.event_metrics)
    caption = (
        f"{EQUAL_BUDGET_CAPTION} After Holm's correction, ▲ marks an AUPRC or net benefit at which RAS is "
        "significantly better, and ▼ one at which the rival is. A patient is alerted if the risk reaches the "
        "threshold in the column's name before the event. "
    ) + " ".join(f"{label.title}: {label.definition}" for label in labels if label)
    yield from _build_budget_sections(analysis, caption, against_events=True)


def _build_budget_sections(
    analysis: BenchmarkAnalysis, caption: str, against_events: bool
) -> Iterator[Section]:
    for index, budget in enumerate(analysis.equal_budgets.get("budget", pd.Series()).unique()):
        table = tables.format_equal_budget(analysis, budget, against_events)
        yield Section(f"At a budget of {budget:g}", "" if index else caption, table)


def _build_published_sections(analysis: BenchmarkAnalysis) -> Iterator[Section]:
    if len(analysis.published):
        yield Section(
            "Each method at its best PRC per cost",
            "Means ± 95% intervals over the seeds, among the published settings. The rule favours the cheap.",
            tables.format_published(analysis),
        )
        yield Section(
            "Against each column's best",
            "P-values of Welch's t-test over the seeds.",
            tables.format_p_values(analysis),
        )
    if len(analysis.winner):
        yield Section(
            f"The winner by the published criterion: {METHOD_LABELS[analysis.winner['method'].iloc[0]]}",
            "The criterion is the PRC given up per unit of cost saved, against FO. The least wins.",
            tables.format_ranking(analysis),
        )
    if len(analysis.pareto):
        yield Section("Delay against cost", "Each setting's mean over the seeds.", figure="pareto")
    percentiles = [
        f"{METHOD_LABELS.get(method, method)} {published['deficiency_q90']}"
        for method, published in analysis.settings.published.items()
        if "deficiency_q90" in published
    ]
    yield Section(
        "Deficiencies",
        "The test patients of all seeds. The CVaR is the mean of the worst tenth."
        + (f" The published 90th percentiles are: {', '.join(percentiles)}." if percentiles else ""),
        figure="histograms",
    )


def _build_comparison_sections(analysis: BenchmarkAnalysis) -> Iterator[Section]:
    if len(analysis.curves):
        yield Section(
            "Fronts", "Means over the seeds. Vertical lines mark the budgets below.", figure="curves"
        )
    caption = (
        f"{EQUAL_BUDGET_CAPTION} After Holm's correction, ▲ marks a divergence significantly above RAS's, "
        "and ▼ one below. The intervals hold for these trained policies; "
        "the last column shows how the seeds agree."
    )
    yield from _build_budget_sections(analysis, caption, against_events=False)
    cost_sections = [
        Section(
            "Each rival's cost to match RAS",
            "Where its front, interpolated, reaches RAS's mean divergence. > means not even at that cost.",
            tables.format_costs_to_match_ras(analysis),
        ),
        Section(
            "RAS's cost to match each rival",
            "The cost at which RAS reaches the rival's mean divergence, beside the rival's own cost.",
            tables.format_costs_to_match_rivals(analysis),
        ),
        Section(
            f"The cost of a delay of {analysis.settings.delay}",
            "Where each front first reaches that mean delay at risk 0.5.",
            tables.format_costs_of_delay(analysis),
        ),
    ]
    yield from (section for section in cost_sections if section.table is not None and len(section.table))
    if len(analysis.aversion):
        yield Section(
            "Effect of risk aversion",
            f"RAS (alpha = {analysis.settings.train.alpha:g}) against its risk-neutral ablation "
            "at the same λ, with the change and its paired 95% interval.",
            tables.format_risk_aversion(analysis),
        )
