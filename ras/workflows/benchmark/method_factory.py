"""Training or tuning each method of a benchmark, for one seed and one split of the patients."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import torch

from ras.baselines.local_search import Candidate
from ras.baselines.open_loop import describe_plan
from ras.baselines.replayed_schedules import make_shuffled_policy
from ras.baselines.tuner import BaselineTuner
from ras.config.benchmark import BenchmarkSettings
from ras.config.compose import compose_train_settings
from ras.config.paths import METHOD_FILES
from ras.config.train import TrainSettings
from ras.envs.cohort_splits import CohortSplits
from ras.evaluation.fold_evaluator import FoldEvaluator
from ras.metrics.benchmark_sweeps import get_fixed_waits, get_weight_multiples
from ras.metrics.pareto_front import FrontPoint, find_improving_indices
from ras.models.fitted_models import FittedModels
from ras.storage.run import Run
from ras.storage.run_directory import has_other_settings, is_finished
from ras.storage.run_files import open_run
from ras.training.auto_settings import resolve_auto_settings, resolve_closing_weight
from ras.training.context import TrainingContext, restore_training_context
from ras.workflows.train import train_run


class MethodFactory:
    """All methods share the patients and the reference, and all but ASAC share the predictor."""

    def __init__(self, settings: BenchmarkSettings, seed: int, directory: Path, splits: CohortSplits) -> None:
        self._settings, self._rules, self._directory = settings, splits.env, directory
        self._split, self.test = splits.get_development_split(), splits.get_test_cohort()
        # The fixed plan is a baseline here, so by default RAS does not fall back on it.
        self._train_settings = replace(
            settings.train, seed=seed, env=splits.env, fallback=bool(settings.train.fallback)
        )
        self._runs: dict[str, list[Run]] = {}

    def get_runs(self, method: str) -> list[Run]:
        """Return a method's runs on the CPU, training any that is unfinished; none for a baseline."""
        if method in METHOD_FILES and method not in self._runs:
            self._runs[method] = [
                self._open_or_train(settings) for settings in self._iterate_variants(method)
            ]
        return self._runs.get(method, [])

    def get_candidates(self, method: str) -> list[Candidate]:
        """Return the method's validation front, cheapest first."""
        return _merge_fronts(self.get_runs(method)) if method in METHOD_FILES else self._tune_baseline(method)

    def get_evaluator(self, method: str) -> FoldEvaluator:
        if runs := [run for run in self.get_runs(method) if run.settings.method.own_predictor]:
            return FoldEvaluator(self._rules, runs[0].models, self.test, self._shared_models)
        return self._shared_evaluator

    def _open_or_train(self, settings: TrainSettings) -> Run:
        directory = Path(str(settings.out))
        if not is_finished(directory):
            if has_other_settings(directory, settings):  # another device, which a benchmark allows
                shutil.rmtree(directory)
            shared = None if settings.method.name == "ras" else self._context
            train_run(replace(settings, resume=True), self._split, shared, transient=True)
        return open_run(directory)

    @cached_property
    def _shared_evaluator(self) -> FoldEvaluator:
        return FoldEvaluator(self._rules, self._shared_models, self.test, self._shared_models)

    @cached_property
    def _shared_models(self) -> FittedModels:
        return self.get_runs("ras")[0].models

    @cached_property
    def _context(self) -> TrainingContext:
        settings = resolve_auto_settings(self._train_settings, len(self._split.training))
        # Opened again, because the networks move to the device in place.
        models = open_run(self.get_runs("ras")[0].directory).models.to(torch.device(settings.device))
        return restore_training_context(self._split, settings, models, bool(settings.static_shapes))

    @cached_property
    def _tuner(self) -> BaselineTuner:
        # The budgets at which methods are compared get most of the search.
        budgets = [*self._settings.budgets * 3, *self._settings.ladder]
        return BaselineTuner(self._context, self._train_settings, budgets, self._settings.effort)

    def _tune_baseline(self, name: str) -> list[Candidate]:
        tuner = self._tuner
        baselines: dict[str, Callable[[], list[Candidate]]] = {
            "never": tuner.get_never_test,
            "random": tuner.tune_random_visits,
            "regular": tuner.tune_regular_schedules,
            "fixed": tuner.tune_fixed_plans,
            "fixed_closing": lambda: tuner.tune_fixed_plans(resolve_closing_weight(self._train_settings)),
            "threshold": tuner.tune_risk_threshold,
            "greedy": tuner.tune_greedy_value,
            "clinicians": lambda: tuner.get_recorded_care(self.test),
            "shuffled": lambda: [
                candidate._replace(policy=make_shuffled_policy(candidate.policy))
                for candidate in self.get_candidates("ras")
            ],
        }
        return baselines[name]()

    def _iterate_variants(self, method: str) -> Iterator[TrainSettings]:
        defaults, base = compose_train_settings([f"method={method}"]), self._train_settings
        # A lambda for the divergence says nothing about the useful range for the labels' log loss.
        requested_weights = base.policy.cover if defaults.method.target == "reference" else ()
        weights = (
            *requested_weights,
            *(multiple * self._rules.weight for multiple in get_weight_multiples(method)),
        )
        for wait in get_fixed_waits(self._rules) if defaults.method.timing == "fixed" else [None]:
            variant = replace(
                base,
                out=str(self._directory / (f"{method}-{wait:g}" if wait else method)),
                alpha=1.0 if defaults.alpha == 1 else base.alpha,
                method=replace(defaults.method, wait=wait),
                policy=replace(base.policy, cover=(min(weights), max(weights))),
            )
            yield resolve_auto_settings(variant, len(self._split.training))


def describe_setting(run: Run, weight: float) -> str:
    """Return the label of a learned method's policy at lambda `weight`, in the published notation."""
    method = run.settings.method
    if method.orders == "all":
        return "everything"
    if method.own_predictor:
        return f"μ = {1 / (weight * run.settings.env.horizon):.3g}"
    return f"λ = {weight:.4g}" + (f", Δ = {method.wait:g}" if method.wait else "")


def _merge_fronts(runs: list[Run]) -> list[Candidate]:
    pairs = sorted(
        ((point, run) for run in runs for point in run.front.points), key=lambda pair: pair[0].budget
    )
    efficient = (
        pairs[index] for index in find_improving_indices([point.averse_divergence for point, _ in pairs])
    )
    return [
        Candidate(point.budget, _describe_point(run, point), run.get_point_policy(point))
        for point, run in efficient
    ]


def _describe_point(run: Run, point: FrontPoint) -> str:
    return (
        describe_setting(run, point.weight)
        if point.weight
        else describe_plan(run.settings.env, point.plan or ())
    )
