"""A benchmark's raw scores: one .npz file per method and seed.

The file holds `format`, `rows` as JSON, and an array "ROW_INDEX METRIC" of each patient's contribution.
"""

import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from ras.arrays import Array
from ras.errors import InputError
from ras.filesystem import write_atomically
from ras.storage.run_format import FORMAT_VERSION

type ScoreRow = dict[str, Any]


@dataclass(frozen=True)
class MethodScores:
    """A row per requested policy: by `budget`, or by `multiple` of the environment's lambda."""

    rows: list[ScoreRow]
    contributions: list[dict[str, Array]]  # per row and metric, [patient]; empty if the row is not compared

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {
            f"{index} {name}": values
            for index, row in enumerate(self.contributions)
            for name, values in row.items()
        }
        np.savez(content := io.BytesIO(), format=FORMAT_VERSION, rows=json.dumps(self.rows), **arrays)
        write_atomically(path, content.getvalue())

    @classmethod
    def load(cls, path: Path) -> Self:
        """Raise `InputError` if the file is damaged."""
        try:
            with np.load(path) as arrays:
                rows = json.loads(arrays["rows"].item())
                scores = cls(rows, [{} for _ in rows])
                for key in set(arrays) - {"format", "rows"}:
                    index, name = key.split(" ", 1)
                    scores.contributions[int(index)][name] = arrays[key]
        except (ValueError, KeyError, EOFError, BadZipFile):
            raise InputError(f"{path} is damaged; delete it, and it will be scored again") from None
        return scores


def concatenate_scores(method_scores: list[MethodScores]) -> pd.DataFrame:
    """Return all rows, each with its `contributions`."""
    table = pd.DataFrame([row for scores in method_scores for row in scores.rows])
    return table.assign(
        contributions=pd.Series([row for scores in method_scores for row in scores.contributions])
    )
