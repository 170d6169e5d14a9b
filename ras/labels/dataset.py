"""Read the feature table and the label table, and join them by case ID."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ras.arrays import Array
from ras.config.labels import LabelFiles
from ras.config.names import format_names, normalise_name
from ras.config.paths import expand_user_path
from ras.cross_validation import draw_folds
from ras.errors import InputError
from ras.ingest.ids import find_ids
from ras.labels.annotations import Annotations, ClassSet, encode_labels, list_declared_labels
from ras.labels.column_roles import ColumnRoles, assign_column_roles
from ras.labels.features import CaseFeatures, read_features
from ras.tables.column import Column
from ras.tables.headers import ColumnSelection
from ras.tables.reader import Source, include_index, read_table
from ras.tables.table import ColumnView, Table
from ras.tables.wide import find_rows_with_id

NO_LABELS_NOTE = "No labels yet."


@dataclass(frozen=True)
class Dataset:
    """Features and annotations, aligned by case index.

    Attributes:
        notes: Sentences on how the tables were interpreted, for the user to check.
    """

    features: CaseFeatures
    annotations: Annotations
    notes: list[str]

    def select_labelled(self) -> "Dataset":
        """Return the cases with at least one label; raise `InputError` if fewer than two classes occur."""
        class_count = np.count_nonzero(self.annotations.votes.sum(axis=0))
        if class_count < 2:
            raise InputError(
                f"a study requires labels of at least 2 classes, but got {class_count}; set labels=FILE"
            )
        indices = np.flatnonzero(self.annotations.label_counts)
        return Dataset(
            self.features.select_cases(indices), self.annotations.select_cases(indices), self.notes
        )

    def draw_folds(self, fold_count: int, rng: np.random.Generator) -> Array:
        """Return each case's fold, shape [case], stratified by consensus and grouped by patient.

        Raises:
            InputError: If there are too few patients, or too few cases of the largest class.
        """
        groups, labels = self.features.groups, self.annotations.consensus
        patient_count, largest_class_size = len(np.unique(groups)), np.bincount(labels).max()
        if patient_count < 2 * fold_count or largest_class_size < fold_count:
            raise InputError(
                f"{fold_count} folds require {2 * fold_count} labelled patients and {fold_count} cases of "
                f"one class; there are {patient_count} and {largest_class_size}"
            )
        return draw_folds(labels, groups, fold_count, rng)


def read_dataset(feature_source: Source | None, label_source: Source | None, settings: LabelFiles) -> Dataset:
    """Read the features and the labels.

    Args:
        feature_source: Path or DataFrame of long counts, a wide table or text.
        label_source: Path or DataFrame with one row per annotation; None uses the features' label column.
        settings: Column names, classes and file options.

    Raises:
        InputError: If a table is missing or invalid, or a label refers to an unknown case.
    """
    if feature_source is None:
        raise InputError("the feature table is required: set features=FILE")
    table = read_table(feature_source, ColumnSelection(includes_unnamed=True), settings.get_file_options(0))
    roles = assign_column_roles(table, settings, is_only_table=label_source is None)
    features = read_features(table, roles, settings)
    if settings.dictionary:
        dictionary = read_table(settings.dictionary, ColumnSelection(), settings.get_file_options(None))
        header = next(iter(dictionary.columns))
        # In a list without a header, the first entry was read as one.
        features = features.restrict_vocabulary([header, *dictionary.columns[header].texts])
    _require_feature_columns(features, table)
    notes = _describe_features(features, roles)

    cells = _read_label_cells(label_source, table, roles, settings)
    if cells is None:
        annotations = Annotations(np.zeros((len(features), 0), int), ClassSet([], ordered=False))
        return Dataset(features, annotations, [*notes, NO_LABELS_NOTE])
    id_cells, label_cells = cells
    label_table_ids = pd.Index(id_cells.data.texts)
    case_indices = find_ids(features.ids, label_table_ids)
    is_unknown = case_indices < 0
    if not roles.concept:
        id_cells.reject(is_unknown, f"is not among the cases of {table.files[0]}")
    elif is_unknown.all():
        id_cells.reject(
            is_unknown, f"is not among the cases of {table.files[0]}; the tables share no case ID"
        )
    elif is_unknown.any():
        unknown_ids = label_table_ids[is_unknown].sort_values()
        features = features.add_empty_cases(unknown_ids)
        case_indices = find_ids(features.ids, label_table_ids)
        notes.append(
            f"{len(unknown_ids):,} more cases, such as {unknown_ids[0]}, have no row of counts; "
            "all their counts are 0."
        )
    labels, classes = encode_labels(label_cells, settings)
    annotated_cases = id_cells.data.expand(case_indices)[np.searchsorted(id_cells.rows, label_cells.rows)]
    votes = np.zeros((len(features), len(classes)), int)
    np.add.at(votes, (annotated_cases, labels), 1)
    annotations = Annotations(votes, classes)
    return Dataset(features, annotations, [*notes, _describe_labels(annotations, label_cells)])


def restore_source_values(texts: pd.Series, source: Source | None, column: str | None) -> pd.Series:
    """Map `texts` back to the typed values of a DataFrame: "7" becomes 7.

    Args:
        texts: IDs or labels as the table reader spells them.
        source: The table that they came from. Unless it is a DataFrame, `texts` is returned unchanged.
        column: Their column in `source`; the first column is used if there is no such column.
    """
    if not isinstance(source, pd.DataFrame) or not len(source):
        return texts
    frame = include_index(source)
    names = list(map(normalise_name, frame))
    column_index = names.index(normalise_name(column)) if column and normalise_name(column) in names else 0
    values = frame.iloc[:, column_index].dropna()
    encoded = Column.from_series(values)
    value_by_text = dict(zip(encoded.expand(encoded.texts), values, strict=True))
    return texts.map(lambda text: value_by_text.get(text, text))


def _read_label_cells(
    source: Source | None, feature_table: Table, roles: ColumnRoles, settings: LabelFiles
) -> tuple[ColumnView, ColumnView] | None:
    """Return the label table's ID cells and its non-missing label cells, or None if it has no rows."""
    if source is None and roles.label:
        table, id_column, label_column = feature_table, roles.case, roles.label
    elif source is None or _is_empty(source):
        return None
    else:
        default_names = list({normalise_name(name): name for name in (roles.case, "case")}.values())
        id_names = [settings.case] if settings.case else default_names
        table = read_table(source, ColumnSelection([settings.label], id_names), settings.get_file_options(1))
        id_column = next((name for name in reversed(id_names) if name in table.columns), "")
        label_column = settings.label
        if not id_column:
            raise InputError(
                f"{table.files[0]} has no column {' or '.join(id_names)}; set case= to its ID column"
            )
    id_cells = table.select(id_column, find_rows_with_id(table, id_column))
    label_cells = table.select(label_column, id_cells.rows).drop_missing(
        settings.missing, list_declared_labels(settings)
    )
    is_same_file = isinstance(source, str | Path) and table.files == feature_table.files
    # Long counts repeat a case's label in each row.
    if roles.concept and (table is feature_table or is_same_file):
        pairs = pd.DataFrame(
            {name: table.columns[name].codes[label_cells.rows] for name in (id_column, label_column)}
        )
        label_cells = label_cells.filter(~pairs.duplicated().to_numpy())
    return (id_cells, label_cells) if len(id_cells.rows) else None


def _is_empty(source: Source) -> bool:
    if isinstance(source, pd.DataFrame):
        return not len(source)
    file = expand_user_path(source)
    return file.is_file() and file.stat().st_size < 10 and not file.read_bytes().strip(b"\xef\xbb\xbf \r\n")


def _require_feature_columns(features: CaseFeatures, table: Table) -> None:
    matrix = features.matrix
    if len(matrix.vocabulary) or matrix.numeric_names:
        return
    message = f"{table.files[0]} has no numeric, categorical or text column after its case IDs"
    if matrix.excluded_columns:
        message += f"; to read {matrix.excluded_columns[0]} as text, set text={matrix.excluded_columns[0]}"
    raise InputError(message)


def _describe_features(features: CaseFeatures, roles: ColumnRoles) -> list[str]:
    matrix, summaries = features.matrix, []
    if len(matrix.vocabulary):
        summaries.append(f"counts of {len(matrix.vocabulary):,} {'words' if matrix.is_text else 'concepts'}")
    if matrix.numeric_names:
        summaries.append(
            f"{len(matrix.numeric_names):,} numeric features ({format_names(matrix.numeric_names)})"
        )
    notes = [f"{len(features):,} cases in the column {roles.case}, with {' and '.join(summaries)}."]
    if roles.group:
        notes.append(f"The column {roles.group} groups the cases, and is not a feature.")
    if roles.concept:
        notes.append(
            f"The counts are in the column {roles.count}." if roles.count else "Each row is one mention."
        )
    if excluded := [*roles.excluded, *matrix.excluded_columns]:
        notes.append(f"Excluded columns: {format_names(excluded)}.")
    return notes


def _describe_labels(annotations: Annotations, label_cells: ColumnView) -> str:
    if not len(label_cells.rows):
        return NO_LABELS_NOTE
    totals = zip(annotations.classes.names, annotations.votes.sum(axis=0), strict=True)
    note = (
        f"{len(label_cells.rows):,} labels for {np.count_nonzero(annotations.label_counts):,} cases in the "
        f"column {label_cells.column_name}: "
        f"{format_names([f'{name} ({total:,})' for name, total in totals])}."
    )
    if annotations.classes.ordered and annotations.label_counts.max() > 1:
        note += " The classes are ordered: a tie between readers resolves to their rounded mean."
    return note
