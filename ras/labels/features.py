"""Each case's ID, patient group and features, from long counts, a wide table or text."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from ras.arrays import Array
from ras.config.labels import LabelFiles
from ras.config.names import normalise_name
from ras.errors import InputError
from ras.labels.column_roles import ColumnRoles
from ras.labels.feature_matrix import FeatureMatrix, read_long_counts, read_wide_features
from ras.tables.table import Table
from ras.tables.wide import find_rows_with_id

NON_ID_PATTERNS = {"a measurement": r"-?\d*[.,]\d*[1-9]\d*", "a sentence": r"(?s)(?:\S+\s+){6}.*"}


@dataclass(frozen=True)
class CaseFeatures:
    """The feature table, with one entry per case.

    Attributes:
        ids: Case IDs, sorted so that results do not depend on the row order.
        groups: Patient indices, shape [case]. Cross-validation keeps a group in one fold.
        matrix: The feature values.
    """

    ids: pd.Index
    groups: Array
    matrix: FeatureMatrix

    def __len__(self) -> int:
        return len(self.ids)

    def select_cases(self, indices: Array) -> "CaseFeatures":
        """Return the cases at `indices`, in that order."""
        matrix = replace(
            self.matrix, counts=self.matrix.counts[indices], numeric=self.matrix.numeric[indices]
        )
        return CaseFeatures(self.ids[indices], self.groups[indices], matrix)

    def add_empty_cases(self, ids: pd.Index) -> "CaseFeatures":
        """Return a copy with all-zero counts for `ids`, since long counts have no row for such a case."""
        zeros = sparse.csr_array((len(ids), self.matrix.counts.shape[1]))
        counts = sparse.vstack([self.matrix.counts, zeros], format="csr")
        matrix = replace(self.matrix, counts=counts, numeric=np.empty((counts.shape[0], 0)))
        groups = np.r_[self.groups, self.groups.max() + 1 + np.arange(len(ids))]
        combined = CaseFeatures(self.ids.append(ids), groups, matrix)
        return combined.select_cases(combined.ids.argsort())

    def restrict_vocabulary(self, dictionary: Collection[str]) -> "CaseFeatures":
        """Return a copy that counts only the terms in `dictionary`; raise `InputError` if none occurs."""
        matrix = self.matrix
        terms = [word for entry in dictionary for word in entry.split()] if matrix.is_text else dictionary
        is_listed = pd.Index(matrix.vocabulary).map(normalise_name).isin(set(map(normalise_name, terms)))
        columns = np.flatnonzero(is_listed)
        if not len(columns):
            raise InputError("no concept or word in the first column of dictionary= occurs in the features")
        matrix = replace(matrix, counts=matrix.counts[:, columns], vocabulary=matrix.vocabulary[columns])
        return replace(self, matrix=matrix)


def read_features(table: Table, roles: ColumnRoles, settings: LabelFiles) -> CaseFeatures:
    """Read `table` as long counts if `roles.concept` is set, and otherwise as one row per case.

    Raises:
        InputError: If there are no cases, the case IDs are invalid, or a feature value is invalid.
    """
    rows = find_rows_with_id(table, roles.case)
    if not len(rows):
        raise InputError(f"{table.files[0]} contains no cases")
    case_indices, ids = pd.factorize(table.select(roles.case, rows).get_texts(), sort=True)
    first_rows = rows[np.unique(case_indices, return_index=True)[1]]
    if roles.concept:
        matrix = read_long_counts(table, roles, rows, case_indices, settings.missing)
    else:
        _validate_case_ids(table, roles.case, rows, first_rows[case_indices])
        matrix = read_wide_features(table, roles, first_rows, settings)
    groups = np.arange(len(ids))
    if roles.group:
        group_ids = table.select(roles.group, first_rows).get_texts().str.casefold()
        groups = np.where(group_ids == "", len(ids) + groups, pd.factorize(group_ids)[0])
    return CaseFeatures(ids, groups, matrix)


def _validate_case_ids(table: Table, column: str, rows: Array, first_rows: Array) -> None:
    """Reject duplicates and non-IDs. `first_rows` holds, for each of `rows`, the first row with its ID."""
    hint = "if the case IDs are in another column, give it a header and set case= to it"
    if len(duplicates := np.flatnonzero(rows != first_rows)):
        raise InputError(
            f"{table.format_cell(column, rows[duplicates[0]])} is also in row "
            f"{table.row_number[first_rows[duplicates[0]]]}. "
            f"For long counts, set concept= to the concept column; {hint}"
        )
    cells = table.select(column, rows)
    for description, pattern in NON_ID_PATTERNS.items():
        if (is_match := cells.data.texts.str.fullmatch(pattern)).mean() > 0.5:
            cells.reject(is_match, f"looks like {description}, not a case ID; {hint}")
