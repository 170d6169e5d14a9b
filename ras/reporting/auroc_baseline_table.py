"""Display formatting of the AUROC baselines."""

import pandas as pd

from ras.metrics.auroc_baselines import TIME_ONLY

AUROC_BASELINES_CAPTION = (
    "The event's AUROC over all labelled times. The clock alone is the event's rate by time among the "
    "training patients; recorded care replays each patient's own orders. The gain is over testing nothing. "
    "The gap is recorded care's gain, where that is significant. In brackets are 95% intervals from a "
    "paired bootstrap."
)
NUMBER_FORMATS = {"auroc": ".3f", "gain": "+.4f", "share_of_gap": ".0%"}


def format_auroc_baselines(table: pd.DataFrame) -> pd.DataFrame:
    """Merge each estimate of `compare_auroc_baselines` and its interval into one text cell."""
    formatted = table.filter(["knowing", "cost", "auroc"]).astype(object)
    for name, spec in NUMBER_FORMATS.items():
        if f"{name}_low" in table:
            formatted[name] = [
                f"{mean:{spec}}" + f" ({low:{spec}} to {high:{spec}})" * bool(low < high)
                for mean, low, high in table[[name, f"{name}_low", f"{name}_high"]].to_numpy()
            ]
    if "share_of_gap" in formatted:
        formatted.loc[formatted["knowing"] == TIME_ONLY, "share_of_gap"] = ""  # it lies outside the gap
    return formatted
