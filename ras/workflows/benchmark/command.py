"""`ras benchmark`: every method over several seeds, into tables, figures and one report."""

import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ras.config.benchmark import BenchmarkSettings
from ras.config.methods import METHOD_LABELS
from ras.config.paths import expand_user_path
from ras.config.rules import Rules
from ras.data.cohort import Cohort, concatenate_cohorts
from ras.data.splits import compute_fingerprint
from ras.envs.cohort_splits import CohortSplits
from ras.errors import InputError
from ras.filesystem import lock_directory
from ras.metrics.benchmark_analysis import BenchmarkAnalysis, analyse_benchmark
from ras.reporting.benchmark_report import write_benchmark
from ras.storage.benchmark_directory import (
    adopt_older_benchmark_settings,
    claim_benchmark_directory,
    get_scores_path,
    get_seed_directory,
)
from ras.storage.method_scores import MethodScores, concatenate_scores
from ras.torch_state import use_threads
from ras.training.auto_settings import resolve_device
from ras.workflows.benchmark.seed_benchmark import SeedBenchmark
from ras.workflows.jobs import run_jobs
from ras.workflows.train import report_exclusions

# Default budgets, as fractions of the cost of recorded care. The largest leaves recorded care a margin.
BUDGET_FRACTIONS = (0.2, 0.5, 1.3)
LADDER_FRACTIONS = (0.05, 0.1, 0.33, 0.8)


class Benchmark:
    """Results that the output directory already holds are not computed again."""

    def __init__(self, settings: BenchmarkSettings, trains_locally: bool = True) -> None:
        """Validate everything before anything is written. The device need only exist if `trains_locally`."""
        self._directory = expand_user_path(settings.out or f"runs/benchmark-{settings.train.env.name}")
        settings = adopt_older_benchmark_settings(self._directory, settings)
        if trains_locally:
            resolve_device(settings.train.device)
        self._splits = splits = CohortSplits(settings.train.env, settings.train.split_seed)
        if settings.only is None:
            report_exclusions(splits)
        is_recorded = splits.ingested is not None
        fold_cohorts = [
            (*fold.get_development_split(), *([fold.get_test_cohort()] if is_recorded else []))
            for fold in splits.get_folds()
        ]
        settings = _fill_default_budgets(
            settings, splits.env, concatenate_cohorts(fold_cohorts[0][:2]) if is_recorded else None
        )
        # Every method is compared with RAS, and uses its reference.
        methods = [
            name for name in dict.fromkeys(("ras", *settings.methods)) if is_recorded or name != "clinicians"
        ]
        self._settings = replace(
            settings, train=replace(settings.train, env=splits.env), methods=tuple(methods)
        )
        claim_benchmark_directory(
            self._directory, self._settings, compute_fingerprint(*fold_cohorts[0]) if is_recorded else None
        )

    def run(
        self, overrides: Sequence[str], launcher_overrides: Sequence[str] = ()
    ) -> tuple[BenchmarkAnalysis, Path]:
        """Return the analysis and the report's path.

        Jobs get the `overrides` from which the settings came.
        """
        settings = self._settings
        with lock_directory(self._directory):
            seeds = [seed for seed in settings.seeds if self._find_missing_methods(seed)]
            if seeds and (launcher_overrides or settings.jobs > 1):
                commands = {f"seed-{seed}": ["benchmark", *overrides, f"only={seed}"] for seed in seeds}
                run_jobs(commands, self._directory, launcher_overrides, settings.jobs)
            else:
                for seed in seeds:
                    self.run_seed(seed)
            return self._write_report()

    def run_seed(self, seed: int) -> None:
        settings, directory = self._settings, get_seed_directory(self._directory, seed)
        # The jobs of a killed benchmark outlive it, and may still be writing here.
        with lock_directory(directory), use_threads(settings.train.threads):
            missing, prefix = (
                self._find_missing_methods(seed),
                "" if settings.only is not None else f"seed-{seed}: ",
            )
            seed_benchmark = SeedBenchmark(settings, seed, directory, self._splits)
            print(f"{prefix}{len(missing)} of {len(settings.methods)} methods to go", file=sys.stderr)
            for number, method in enumerate(missing, 1):
                start_time = time.perf_counter()
                seed_benchmark.score(method).save(get_scores_path(self._directory, seed, method))
                seconds = time.perf_counter() - start_time
                print(
                    f"{prefix}{number}/{len(missing)} {METHOD_LABELS[method]}, {seconds:.0f} s",
                    file=sys.stderr,
                )

    def _write_report(self) -> tuple[BenchmarkAnalysis, Path]:
        settings = self._settings
        paths = [
            get_scores_path(self._directory, seed, method)
            for method in settings.methods
            for seed in settings.seeds
        ]
        analysis = analyse_benchmark(concatenate_scores(list(map(MethodScores.load, paths))), settings)
        cpu_settings, seed = replace(settings, train=replace(settings.train, device="cpu")), settings.seeds[0]
        first_seed = SeedBenchmark(
            cpu_settings, seed, get_seed_directory(self._directory, seed), self._splits
        )
        with use_threads(settings.train.threads):
            description = first_seed.describe_ras_policy()
        return analysis, write_benchmark(analysis, description, self._directory)

    def _find_missing_methods(self, seed: int) -> list[str]:
        return [
            method
            for method in self._settings.methods
            if not get_scores_path(self._directory, seed, method).exists()
        ]


def _fill_default_budgets(
    settings: BenchmarkSettings, rules: Rules, development: Cohort | None
) -> BenchmarkSettings:
    """Without `budgets`, use fractions of what recorded care cost beyond the tests at time 0."""
    if settings.budgets:
        return settings
    if development is None:
        raise InputError("budgets=[]: name at least one, as in budgets=[1,2]")
    care_cost = min(development.compute_recorded_care(rules)[0], rules.cap or np.inf)
    extra_cost = max(care_cost - rules.start_cost, rules.min_visit_cost)
    budgets, ladder = (
        tuple(float(f"{rules.start_cost + fraction * extra_cost:.3g}") for fraction in fractions)
        for fractions in (BUDGET_FRACTIONS, LADDER_FRACTIONS)
    )
    return replace(settings, budgets=budgets, ladder=settings.ladder or ladder)
