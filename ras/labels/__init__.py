"""Active learning: select the cases to label or relabel. Needs the extra `labels`; loads no torch."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ras.errors import require_extra

if TYPE_CHECKING:
    from ras.labels.selection import CaseSelection
    from ras.tables.reader import Source

__all__ = ["next_cases"]

require_extra("labels", "`ras labels`", ["sklearn"])


def next_cases(
    features: "Source", labels: "Source | None" = None, classifier: Any = None, **overrides: Any
) -> "CaseSelection":
    """Select the cases to label next, as `ras labels next` does, without writing a file.

    Args:
        features: Path or DataFrame with the case IDs in its first column.
        labels: Path or DataFrame with one row per annotation. Defaults to the label column of `features`.
        classifier: A scikit-learn classifier with `predict_proba` or `decision_function`. Defaults to the
            built-in logistic regression.
        **overrides: Settings of `ras labels next`, such as `n` and `second_opinions`.

    Returns:
        The selected cases and the stopping decision. IDs and labels from a DataFrame keep their types.

    Raises:
        InputError: If a table or a setting is invalid, or `classifier` cannot be fitted to the labels.
    """
    from ras.config.compose import compose_next_settings
    from ras.labels.dataset import read_dataset, restore_source_values
    from ras.labels.selection import select_next_cases

    settings = compose_next_settings(keys=overrides)
    selection = select_next_cases(read_dataset(features, labels, settings), settings, classifier)
    label_source = features if labels is None else labels
    cases = selection.cases.assign(
        case=restore_source_values(selection.cases["case"], features, settings.case),
        prediction=restore_source_values(selection.cases["prediction"], label_source, settings.label),
    )
    return replace(selection, cases=cases)
