"""The report of a cohort's ingestion, in which every excluded row and patient is counted."""

import sys
from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np

from ras.config.environments import RecordedEnv
from ras.ingest.joined_tables import JoinedTables
from ras.ingest.source_table import USED


@dataclass(frozen=True)
class IngestionReport:
    rows: dict[str, Counter[str]]  # per table: the rows that were used, or excluded for each reason
    date_only_rows: Counter[str]  # per table: rows that count from the end of their day
    unnamed_variables: list[str]  # codes of long tables that the cohort does not name
    absent_variables: list[str]  # names that no table has
    excluded_patients: Counter[str]  # per reason
    cell_counts: Counter[str]  # per variable: cells with a value, used or not
    by_person_counts: Counter[str]  # per variable: those of them that were assigned by person and time
    bound_counts: Counter[str]  # per variable: values such as >1700
    missing_code_counts: Counter[str]  # per variable: values listed under `missing` or `pending`
    invalid_counts: Counter[str]  # per variable: values outside its `valid` range
    outcome_values: Counter[str]  # with `equals`: the number of rows of each value, as written

    @classmethod
    def from_tables(cls, tables: JoinedTables, env: RecordedEnv, excluded_patients: Counter[str]) -> Self:
        """Return the report, once every row of `tables` has been used or excluded."""
        rows: dict[str, Counter[str]] = {}
        date_only_rows, cells, by_person, bounds, missing_codes, outcome_values = (
            Counter[str]() for _ in range(6)
        )
        for part in tables.parts:
            rows[part.layout.label] = rows.get(part.layout.label, Counter()) + part.count_rows()
            date_only_rows[part.layout.label] += part.date_only_count
        for name in tables.variables:
            for part, view in tables.find_values(name, env.categories.get(name, ())):
                cells[name] += len(view)
                if part.layout.person and part.layout.time:
                    by_person[name] += int(part.is_assigned_by_person[view.rows].sum())
                if name not in env.categories and view.parsed_numbers.is_bound.any():
                    bounds[name] += int(view.data.expand(view.parsed_numbers.is_bound).sum())
                codes = list(filter(None, env.get_missing_codes(name)))
                if codes and len(view) < len(all_cells := part.select_cells(name)):
                    missing_codes[name] += int(all_cells.is_in(codes).sum())
        for _, view in tables.find_values(env.outcome.name, env.outcome.equals) if env.outcome.equals else ():
            column = view.data.encode()
            outcome_values.update(dict(zip(column.texts, np.bincount(column.codes).tolist(), strict=False)))
        return cls(
            rows=rows,
            date_only_rows=+date_only_rows,
            unnamed_variables=sorted({name for part in tables.parts for name in part.other_variables}),
            absent_variables=[name for name in tables.inputs if not tables.holds(name)],
            excluded_patients=excluded_patients,
            cell_counts=cells,
            by_person_counts=+by_person,
            bound_counts=+bounds,
            missing_code_counts=+missing_codes,
            invalid_counts=+tables.invalid_counts,
            outcome_values=Counter(dict(outcome_values.most_common())),
        )

    def format_exclusions(self) -> list[str]:
        """Return one line per table with excluded rows, and one for patients. No line contains an id."""
        counts = {f"rows of {label}": statuses for label, statuses in self.rows.items()}
        lines = []
        for subject, statuses in (counts | {"patients": self.excluded_patients}).items():
            if reasons := [
                f"{count:,} ({reason})" for reason, count in statuses.most_common() if reason != USED
            ]:
                lines.append(f"Left out {subject}: {', '.join(reasons)}")
        return lines + [f"No row has {', '.join(self.absent_variables)}"] * bool(self.absent_variables)

    def print_exclusions(self) -> None:
        """Write `format_exclusions()` to standard error."""
        for line in self.format_exclusions():
            print(line, file=sys.stderr)
