"""Display formatting of a benchmark's tables: wide, with each estimate and its interval in one cell."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from ras.config.methods import METHOD_LABELS, RISK_AVERSION_PAIR
from ras.metrics.benchmark_analysis import BenchmarkAnalysis
from ras.metrics.published_analysis import PUBLISHED_METRICS
from ras.reporting.rendering import format_cell

SIGNIFICANCE_MARKS = {"RAS": " ▲", "rival": " ▼"}


def format_published(analysis: BenchmarkAnalysis) -> pd.DataFrame:
    """Return a row per method, followed by a row of its published values if there are any."""
    rows = []
    for method, metrics in analysis.published.groupby("method", sort=False):
        cells = {
            row["measure"]: _format_mean(row["mean"], row["interval"]) for row in metrics.to_dict("records")
        }
        rows.append({"method": METHOD_LABELS[str(method)], "setting": metrics["setting"].iloc[0], **cells})
        if published := analysis.settings.published.get(str(method)):
            published_cells = {name: published.get(name) for name in ("setting", *cells)}
            rows.append({"method": f"{METHOD_LABELS[str(method)]}, as published", **published_cells})
    return pd.DataFrame(rows)


def format_p_values(analysis: BenchmarkAnalysis) -> pd.DataFrame:
    """Return the p-value of each method against the best, with a column per metric."""

    def format_p_value(row: Any) -> str:
        return "best" if row.method == row.best else "needs two seeds" if pd.isna(row.p) else f"{row.p:.2g}"

    return _pivot_by_method(
        analysis.published[analysis.published["measure"].isin(PUBLISHED_METRICS)], "measure", format_p_value
    )


def format_ranking(analysis: BenchmarkAnalysis) -> pd.DataFrame:
    """Return the methods in the order of the published criterion."""
    return analysis.winner.assign(method=analysis.winner["method"].map(METHOD_LABELS))


def format_equal_budget(analysis: BenchmarkAnalysis, budget: float, against_events: bool) -> pd.DataFrame:
    """Return each method's event metrics or other metrics at `budget`, with its difference from RAS."""

    def format_comparison(row: Any) -> str:
        if row.method == "ras" or row.measure == "cost":
            return format_cell(row.mean)
        mark = SIGNIFICANCE_MARKS.get(row.better, "")
        return f"{format_cell(row.mean)} ({row.low:+.2g}, {row.high:+.2g}){mark}"

    table = analysis.equal_budgets[analysis.equal_budgets["budget"] == budget]
    is_shown = (table["measure"].isin(analysis.event_metrics) == against_events) | table["measure"].eq("cost")
    formatted = _pivot_by_method(table[is_shown], "measure", format_comparison)
    if against_events:
        return formatted
    win_counts = [
        "" if method == "ras" else f"{count} of {len(analysis.settings.seeds)}"
        for method, count in table.loc[table["measure"] == "divergence", ["method", "seeds_lower"]].to_numpy()
    ]
    return formatted.assign(**{"seeds with less divergence than RAS": win_counts})


def format_costs_to_match_ras(analysis: BenchmarkAnalysis) -> pd.DataFrame:
    """Return the cost at which each rival reaches the divergence of RAS at each budget."""
    table = analysis.matching_costs
    matches = table[table["matches"].eq("ras")]
    return _pivot_by_method(
        matches.assign(target=[f"RAS's at {format_cell(cost)}" for cost in matches["at_cost"]]),
        "target",
        _format_cost,
    )


def format_costs_to_match_rivals(analysis: BenchmarkAnalysis) -> pd.DataFrame:
    """Return the cost at which RAS reaches each rival's divergence at each budget."""
    table = analysis.matching_costs
    matches = table[
        table["method"].eq("ras")
        & table["matches"].notna()
        & table["matches"].ne("never")
        & table["at_cost"].gt(0)
    ]
    matches = matches.assign(
        method=matches["matches"], target=[f"budget {budget:g}" for budget in matches["at_budget"]]
    )
    return _pivot_by_method(
        matches,
        "target",
        lambda row: (
            f"{_format_cost(row)} of {format_cell(row.at_cost)} ({row.bound}{row.cost / row.at_cost:.0%})"
        ),
    )


def format_costs_of_delay(analysis: BenchmarkAnalysis) -> pd.DataFrame:
    """Return the cost at which each method reaches the target delay."""
    table = analysis.matching_costs
    return _pivot_by_method(
        table[table["measure"] == "delay_0.5"].assign(target="cost"), "target", _format_cost
    )


def format_risk_aversion(analysis: BenchmarkAnalysis) -> pd.DataFrame:
    """Return RAS against its risk-neutral ablation, with a row per lambda."""
    rows = []
    for (weight, metric), pair in analysis.aversion.groupby(["weight", "measure"]):
        averse, neutral = (pair[pair["method"] == method].iloc[0] for method in RISK_AVERSION_PAIR)
        text = f"{format_cell(averse['mean'])} against {format_cell(neutral['mean'])}"
        if metric != "cost":
            change, low, high = averse[["difference", "low", "high"]] / neutral["mean"]
            text += f": {change:+.0%} ({low:+.0%}, {high:+.0%})"
        rows.append((weight, metric, text))
    table = pd.DataFrame(rows, columns=["λ", "measure", "text"]).pivot(
        index="λ", columns="measure", values="text"
    )
    return table.reset_index()


def _pivot_by_method(table: pd.DataFrame, column: str, format_row: Callable[[Any], str]) -> pd.DataFrame:
    """Return a row per method, and a column per value of `column`."""
    rows: dict[str, dict[str, str]] = {}
    for row in table.itertuples():
        rows.setdefault(METHOD_LABELS[str(row.method)], {})[getattr(row, column)] = format_row(row)
    wide = pd.DataFrame.from_dict(rows, orient="index").reindex(
        index=list(rows), columns=table[column].unique()
    )
    return wide.rename_axis("method").reset_index()


def _format_mean(mean: float, interval: float | None) -> str:
    return (
        format_cell(mean)
        if pd.isna(interval)
        else f"{format_cell(mean)} ± {format_cell(float(f'{interval:.2g}'))}"
    )


def _format_cost(row: Any) -> str:
    return f"{row.bound} {format_cell(float(f'{row.cost:.3g}'))}".strip()
