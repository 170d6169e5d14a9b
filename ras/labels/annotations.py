"""The readers' labels, their encoding as class indices, and their aggregation by majority vote."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ras.arrays import Array
from ras.config.labels import LabelFiles
from ras.config.names import normalise_category
from ras.errors import InputError
from ras.tables.table import ColumnView

MAX_CLASS_COUNT = 1000  # more distinct labels suggest that `label=` names an ID or a measurement


@dataclass(frozen=True)
class ClassSet:
    """The classes: by rank if `ordered`, and otherwise by descending frequency."""

    names: list[str]
    ordered: bool

    def __len__(self) -> int:
        return len(self.names)

    def aggregate_votes(self, votes: Array) -> Array:
        """Return the majority vote, shape [case], of the label counts `votes`, shape [case, class].

        A tie resolves to the mean rank, rounded half up, or for unordered classes to the most frequent class.
        """
        mode: Array = votes.argmax(axis=1)
        if not self.ordered:
            return mode
        is_tied = (votes == votes.max(axis=1, keepdims=True)).sum(axis=1) > 1
        mean_rank = votes @ np.arange(len(self)) / votes.sum(axis=1).clip(min=1)
        return np.where(is_tied, np.floor(mean_rank + 0.5).astype(int), mode)

    def compute_reader_variance(self, votes: Array) -> Array:
        """Return the disagreement, shape [case], within the label counts `votes`, shape [case, class].

        It is the variance of the ranks, or for unordered classes the Gini impurity.
        """
        fractions = votes / votes.sum(axis=1, keepdims=True)
        if not self.ordered:
            return np.asarray(1 - (fractions**2).sum(axis=1))
        ranks = np.arange(len(self))
        mean_rank = fractions @ ranks
        return np.asarray((fractions * (ranks - mean_rank[:, None]) ** 2).sum(axis=1))


@dataclass(frozen=True)
class Annotations:
    """All labels. `votes` counts the readers who chose each class, shape [case, class]."""

    votes: Array
    classes: ClassSet

    @property
    def label_counts(self) -> Array:
        """The number of labels, shape [case]."""
        return np.asarray(self.votes.sum(axis=1))

    @property
    def consensus(self) -> Array:
        """The majority vote of all readers, shape [case]."""
        return self.classes.aggregate_votes(self.votes)

    def select_cases(self, indices: Array) -> "Annotations":
        """Return the cases at `indices`, in that order."""
        return replace(self, votes=self.votes[indices])


def encode_labels(cells: ColumnView, settings: LabelFiles) -> tuple[Array, ClassSet]:
    """Encode labels as class indices, ignoring letter case and spacing.

    Args:
        cells: The non-missing cells of the label column.
        settings: Supplies `classes` and `ordered`. Without `classes`, they are inferred from `cells`.

    Returns:
        The class indices, shape [cell], and the classes.

    Raises:
        InputError: If the labels contradict `classes` or `ordered`, or exceed `MAX_CLASS_COUNT` classes.
    """
    if settings.classes:
        return _encode_declared_classes(cells, settings.classes, ordered=settings.ordered is not False)
    return _encode_inferred_classes(cells, settings.ordered)


def list_declared_labels(settings: LabelFiles) -> Sequence[str]:
    """Return every label that `settings.classes` names."""
    return [label for labels in settings.classes or () for label in labels]


def _encode_declared_classes(
    cells: ColumnView, classes: Sequence[Sequence[str]], ordered: bool
) -> tuple[Array, ClassSet]:
    normalised = cells.data.texts.map(normalise_category)
    ranks = {normalise_category(label): rank for rank, labels in enumerate(classes) for label in labels}
    if len(ranks) < sum(map(len, classes)):
        raise InputError("classes= names a label twice")
    cells.reject(~normalised.isin(ranks), "is in none of the classes; add it to classes= or missing=")
    names = [" or ".join(labels) for labels in classes]
    class_indices = cells.data.expand(normalised.map(ranks)).astype(int)
    if ordered:
        return class_indices, ClassSet(names, ordered=True)
    order = np.argsort(-np.bincount(class_indices, minlength=len(names)), kind="stable")
    return order.argsort()[class_indices], ClassSet([names[rank] for rank in order], ordered=False)


def _encode_inferred_classes(cells: ColumnView, ordered: bool | None) -> tuple[Array, ClassSet]:
    texts = cells.data.texts
    normalised = texts.map(normalise_category)
    frequencies = np.bincount(cells.data.codes, minlength=len(texts))
    spellings = pd.DataFrame(
        {
            "normalised": normalised,
            "name": texts,
            "frequency": frequencies,
            "value": cells.parsed_numbers.value,
        }
    )
    # A class is named by its most frequent spelling.
    by_class = _sort_by_frequency(spellings, "name").groupby("normalised", as_index=False)
    classes = by_class.agg({"name": "first", "frequency": "sum", "value": "first"})
    classes = _sort_by_frequency(classes, "normalised")
    if len(classes) > MAX_CLASS_COUNT:
        raise InputError(
            f"the column {cells.column_name} has {len(classes):,} distinct labels, but the limit is "
            f"{MAX_CLASS_COUNT:,}; set label= to the label column"
        )
    is_numeric = bool(classes["value"].notna().all())
    if ordered and not is_numeric:
        raise InputError(
            "ordered=true requires the order of the labels, as in classes=[mild,moderate,severe]"
        )
    is_ordered = is_numeric and ordered is not False
    if is_ordered:
        classes = classes.sort_values("value")
    class_indices = cells.data.expand(pd.Index(classes["normalised"]).get_indexer(pd.Index(normalised)))
    return class_indices, ClassSet(classes["name"].tolist(), is_ordered)


def _sort_by_frequency(table: pd.DataFrame, tie_break_column: str) -> pd.DataFrame:
    return table.sort_values(["frequency", tie_break_column], ascending=[False, True])
