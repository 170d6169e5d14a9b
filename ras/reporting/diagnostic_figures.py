"""The figure of one policy's diagnostics."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ras.config.rules import Rules
from ras.metrics.policy_diagnostics import PolicyDiagnostics
from ras.reporting.figure_style import STYLE


@STYLE
def plot_diagnostics(diagnostics: PolicyDiagnostics, rules: Rules) -> Figure:
    """Plot the calibration curve, and a heat map of the order rate by test and time."""
    figure = Figure(figsize=(12, 4.2))
    curve_axes, rate_axes = figure.subplots(1, 2, width_ratios=(1, 1.8))
    curve, rates = diagnostics.calibration, diagnostics.order_rates
    curve_axes.plot([0, 1], [0, 1], color="0.6", linewidth=1)
    margins = 1.96 * curve["standard_error"]
    curve_axes.errorbar(curve["risk"], curve["observed"], margins, marker="o", markersize=4)
    curve_axes.set(title="Calibration", xlabel=f"predicted risk of “{rules.classes[-1]}”")
    curve_axes.set(ylabel="observed rate", xlim=(0, 1), ylim=(0, 1))

    # Explicit edges: from centres alone, the row of a single test would have no height.
    time_edges = np.append(rules.ticks, rules.horizon + rules.wait.step) - rules.wait.step / 2
    mesh = rate_axes.pcolormesh(time_edges, np.arange(len(rates) + 1) - 0.5, rates, cmap="Blues")
    mesh.set_clim(0, max(rates.to_numpy().max(), 0.01))
    rate_axes.set(title="Orders by test and time", xlabel=f"time ({rules.time_unit})")
    rate_axes.set_yticks(range(len(rates)), rates.index)
    rate_axes.invert_yaxis()
    rate_axes.grid(False)
    figure.colorbar(mesh, format=PercentFormatter(1), label="of the patients in follow-up")
    return figure
