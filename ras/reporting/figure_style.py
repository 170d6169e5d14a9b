"""The shared Matplotlib style. Figures avoid pyplot, so they need no display and keep no global state."""

import io

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter, SymmetricalLogLocator

from ras.config.rules import Rules

STYLE = matplotlib.rc_context(
    {
        "text.parse_math": False,  # dollar signs in user-supplied names are literal
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlelocation": "left",
        "axes.titlesize": 11,
        "axes.grid": True,
        "axes.axisbelow": True,
        "grid.color": "0.92",
        "legend.frameon": False,
        "figure.constrained_layout.use": True,
    }
)
DECIMAL_FORMATTER = FuncFormatter(lambda value, _: f"{value:g}")


def set_cost_scale(axes: Axes, rules: Rules) -> None:
    """Make the x axis logarithmic, but linear below the lowest price so that it includes a cost of 0."""
    lowest_price = min(price for price in (*rules.prices, rules.full_visit_cost) if price > 0)
    linear_limit = 10.0 ** round(np.log10(lowest_price))
    axes.set_xscale("symlog", linthresh=linear_limit, linscale=0.4)
    axes.xaxis.set_major_locator(SymmetricalLogLocator(base=10, linthresh=linear_limit, subs=(1, 3)))
    axes.xaxis.set_major_formatter(DECIMAL_FORMATTER)
    low, high = axes.get_xlim()
    if 0 < high < 10 * low:  # less than a decade has too few logarithmic ticks
        axes.xaxis.set_major_locator(MaxNLocator(6))


def set_log_y_scale(axes: Axes) -> None:
    """Make the y axis logarithmic, with decimal tick labels."""
    axes.set_yscale("log")
    axes.yaxis.set(
        major_locator=LogLocator(subs=(1, 2, 5)),
        major_formatter=DECIMAL_FORMATTER,
        minor_formatter=NullFormatter(),
    )


def encode_png(figure: Figure) -> bytes:
    """Render `figure` as a PNG image without version metadata."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130, metadata={"Software": None})
    return buffer.getvalue()
