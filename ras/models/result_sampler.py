"""Drawing the results that orders would have returned, from the patient model and a patient's records."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from ras.arrays import Array
from ras.config.rules import Rules
from ras.data.cohort import Cohort
from ras.data.records import Records, subtract_tolerance
from ras.data.scaling import Scaler
from ras.models.patient_model import PatientModel
from ras.models.record_statistics import build_time_basis, compute_gram_matrices

MAX_DISCRETE_LEVELS = 12  # a column with at most so many distinct quantiles takes only those values


@dataclass(frozen=True)
class ResultSampler:
    """It runs on the CPU, so that a run gives the same draws on every machine. It never reads a label."""

    rules: Rules
    scaler: Scaler
    model: PatientModel

    def sample_results(
        self, cohort: Cohort, draw_count: int, seed: int, replayed: tuple[str, ...] = ()
    ) -> Array:
        """Return scaled float32 results [draw, patient, tick, priced column].

        A value that was recorded since the previous tick is returned as it is.

        Args:
            replayed: Variables for which any recorded value within `max_age` is used instead of a draw.
        """
        rules, start = self.rules, 0
        is_replayed = np.isin(rules.columns[rules.free_column_count :], replayed)
        results = np.empty((draw_count, len(cohort), len(rules.ticks), rules.priced_column_count), np.float32)
        for block, paths in self.iterate_paths(cohort, draw_count, seed):
            values = self.convert_to_scaled(paths).transpose(2, 1, 3, 0)
            if is_replayed.any():
                replay = self.scaler.scale(
                    block.results(rules), np.arange(rules.free_column_count, len(rules.columns))
                )
                values = np.where(is_replayed & ~np.isnan(replay), replay, values)
            records, tick = self.locate_results(block.records)
            values[:, records.patient, tick, records.column - rules.free_column_count] = records.value
            results[:, start : start + len(block)] = values
            start += len(block)
        return results

    def iterate_paths(self, cohort: Cohort, draw_count: int, seed: int) -> Iterator[tuple[Cohort, Array]]:
        """Yield blocks of `cohort` with their unscaled samples [priced column, patient, draw, tick]."""
        generator, time_knots = torch.Generator().manual_seed(seed), self.model.time_knots.numpy()
        time_basis = torch.from_numpy(
            build_time_basis(self.rules.ticks, time_knots[self.rules.free_column_count :])
        ).float()
        for block in cohort.blocks(len(self.rules.ticks)):
            gram = torch.from_numpy(compute_gram_matrices(block.records, len(block), self.scaler, time_knots))
            yield block, self.model.sample_paths(gram, time_basis, draw_count, generator).numpy()

    def locate_results(self, records: Records) -> tuple[Records, Array]:
        """Return the scaled records of priced columns, and the first tick at or after each."""
        records = records.where((records.column >= self.rules.free_column_count) & ~np.isnan(records.value))
        return self.scaler.scale_records(records), np.searchsorted(
            self.rules.ticks, subtract_tolerance(records.time)
        )

    def convert_to_scaled(self, paths: Array) -> Array:
        """Map samples [priced column, ...] to the scaler's scores by quantile matching.

        That gives samples at recorded times the recorded distribution,
        also for skewed and discrete variables.
        """
        rules, first = self.rules, self.rules.free_column_count
        quantiles, scores = self.model.replicate_quantiles.numpy()[first:], self.scaler.scores[first:]
        scaled = np.empty_like(paths)
        for column, samples in enumerate(paths):
            if len(np.unique(scores[column])) <= MAX_DISCRETE_LEVELS:
                edges = (quantiles[column, :-1] + quantiles[column, 1:]) / 2
                scaled[column] = scores[column, np.searchsorted(edges, samples)]
            else:
                scaled[column] = np.interp(samples, quantiles[column], scores[column])
        for name in rules.categories.keys() & set(rules.priced):
            columns = np.flatnonzero(np.equal(rules.columns[first:], name))
            # Exactly one category holds: the one furthest above the threshold of its own indicator.
            margins = [
                paths[column] - _find_threshold(quantiles[column], scores[column]) for column in columns
            ]
            category = np.argmax(margins, axis=0)
            for index, column in enumerate(columns.tolist()):
                scaled[column] = np.where(category == index, scores[column, -1], scores[column, 0])
        return scaled


def _find_threshold(quantiles: Array, scores: Array) -> float:
    """Return the sample value above which an indicator is 1; infinity if it never varies."""
    return float(np.interp((scores[0] + scores[-1]) / 2, scores, quantiles)) if np.ptp(scores) else np.inf
