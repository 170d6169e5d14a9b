"""`ras evaluate`: scores runs on test patients, and writes front.csv, pareto.png and report.html."""

import re
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pandas as pd

from ras.config.environments import Env, SimulatedEnv
from ras.config.evaluate import EvaluateSettings
from ras.config.paths import expand_user_path
from ras.config.rules import Rules
from ras.config.train import ResultSource
from ras.data.cohort import concatenate_cohorts
from ras.envs.cohort_splits import resolve_data_directory
from ras.errors import InputError
from ras.evaluation.evaluation_inputs import EvaluationInputs, load_evaluation_inputs
from ras.evaluation.fold_evaluator import FoldEvaluator
from ras.evaluation.front_evaluator import FrontEvaluator
from ras.evaluation.pooled_evaluator import PooledEvaluator, select_policies
from ras.evaluation.prediction_export import build_prediction_tables
from ras.ingest.table_loader import SuppliedSources
from ras.metrics.benchmark_sweeps import PUBLISHED_THRESHOLDS
from ras.metrics.evaluation_results import (
    CohortFacts,
    EvaluationResults,
    MissRateGuarantee,
    get_median_threshold,
)
from ras.metrics.event_metrics import choose_default_thresholds
from ras.metrics.metric_names import qualify_reference_metrics
from ras.metrics.subgroups import assign_subgroups
from ras.reporting.evaluation_report import require_replaceable_report, write_report
from ras.storage.run import Run
from ras.storage.run_directory import is_finished
from ras.storage.run_files import open_run
from ras.storage.run_format import SETTINGS_FILE
from ras.torch_state import use_threads

# The keys of `env` that must be equal in all runs of one evaluation.
SHARED_ENV_KEYS = (
    "source",
    *(field.name for field in fields(Rules) if field.name != "weight"),
    "max_age",
    "outcome",
    "folds",
)


def evaluate(
    settings: EvaluateSettings, supplied: SuppliedSources | None = None
) -> tuple[EvaluationResults, Path]:
    """Evaluate one or more runs on the first run's test patients, against its reference.

    Args:
        settings: See conf/evaluate.yaml.
        supplied: The DataFrames or the simulator of a cohort that was defined in Python.

    Returns:
        The results, and the path of report.html.

    Raises:
        InputError: If a setting is invalid for the runs, the runs are not comparable, the data differ from
            the training data, or the output directory holds unrelated files of the same names.
    """
    runs = _open_runs(settings.run)
    output_directory = _resolve_output_directory(runs, settings)
    require_replaceable_report(output_directory)
    env = resolve_data_directory(runs[0].settings.env, settings.env.data)
    if settings.env.test_patients is not None:
        if not isinstance(env, SimulatedEnv):
            raise InputError(f"env.test_patients is for simulated tasks, and {env.name} is recorded")
        env = replace(env, test_patients=settings.env.test_patients)
    budget = runs[0].front.select_point(settings.budget).budget
    # A run with too few calibration events is rejected here, before any data are read.
    guarantees = [_describe_guarantee(run, settings.max_miss_rate) for run in runs]
    inputs = load_evaluation_inputs(env, runs, settings.site, supplied or {})
    with use_threads(runs[0].settings.threads):
        results = _evaluate_runs(runs, inputs, env, budget, guarantees[0], settings, output_directory)
    return results, write_report(results, output_directory)


def _open_runs(paths: str | tuple[str, ...] | None) -> list[Run]:
    if paths is None:
        raise InputError("name the run to evaluate: run=DIR")
    if isinstance(paths, str):
        parts = tuple(paths.split(","))
        paths = parts if all(part and expand_user_path(part).is_dir() for part in parts) else (paths,)
    directories = (directory for path in paths for directory in _expand_sweep(expand_user_path(path)))
    runs = [open_run(directory) for directory in dict.fromkeys(directories)]
    for run in runs:
        for key in SHARED_ENV_KEYS:
            if getattr(run.settings.env, key, None) != getattr(runs[0].settings.env, key, None):
                raise InputError(
                    f"{run.directory} and {runs[0].directory} cannot be compared: env.{key} differs"
                )
    return runs


def _expand_sweep(directory: Path) -> list[Path]:
    """Return the finished runs in a sweep's directory; any other directory stands for itself."""
    is_run = (directory / SETTINGS_FILE).exists()
    return ([] if is_run else sorted(filter(is_finished, directory.glob("*")))) or [directory]


def _resolve_output_directory(runs: list[Run], settings: EvaluateSettings) -> Path:
    if settings.out:
        return expand_user_path(settings.out)
    if len(runs) > 1:
        raise InputError(f"a report on {len(runs)} runs needs an output directory: out=DIR")
    suffix = "-" + re.sub(r"\W", "_", Path(settings.site).stem) if settings.site else ""
    return runs[0].directory / f"report{suffix}"


def _evaluate_runs(
    runs: list[Run],
    inputs: EvaluationInputs,
    env: Env,
    budget: float,
    guarantee: MissRateGuarantee | None,
    settings: EvaluateSettings,
    output_directory: Path,
) -> EvaluationResults:
    """`budget` selects the first run's policy that the report describes in detail."""
    subgroups = assign_subgroups(concatenate_cohorts(inputs.test_cohorts), env, settings.subgroups)
    output_directory.mkdir(parents=True, exist_ok=True)  # an unwritable path fails before the slow part
    is_simulated, weight = isinstance(env, SimulatedEnv), settings.weight or env.weight
    thresholds = settings.thresholds or (
        PUBLISHED_THRESHOLDS if is_simulated else choose_default_thresholds(runs[0].time_only_risk)
    )
    first_runs, fronts, bounds = inputs.fold_runs[0], [], []

    def build_evaluator(fold_runs: Sequence[Run], result_source: ResultSource) -> PooledEvaluator:
        folds = zip(fold_runs, inputs.test_cohorts, first_runs, strict=True)
        return PooledEvaluator(
            [
                FoldEvaluator(env, run.models, cohort, first.models, result_source)
                for run, cohort, first in folds
            ]
        )

    for run, fold_runs in zip(runs, inputs.fold_runs, strict=True):
        front_evaluator = FrontEvaluator(run, fold_runs, build_evaluator, thresholds, weight, settings)
        baselines = front_evaluator.score_baselines(inputs.development_splits) if run is runs[0] else {}
        fronts.append(front_evaluator.score_front(baselines))
        bounds.append(front_evaluator.score_bounds())
        if run is runs[0]:
            evaluator = front_evaluator.evaluator
            alert_thresholds = front_evaluator.get_calibrated_thresholds(budget)

    def combine_tables(tables: list[pd.DataFrame]) -> pd.DataFrame:
        table = pd.concat(tables, ignore_index=True)
        return table if is_simulated else qualify_reference_metrics(table)

    policies = select_policies(first_runs, budget)
    return EvaluationResults(
        env=env,
        is_simulated=is_simulated,
        site=settings.site and Path(settings.site).name,
        fold_count=len(inputs.test_cohorts),
        cohort=_collect_cohort_facts(evaluator, inputs.exclusions),
        weight=weight,
        thresholds=thresholds,
        runs=pd.DataFrame(map(_describe_run, runs)),
        skill_warnings=_list_skill_warnings(runs),
        front=combine_tables([tables.front for tables in fronts]),
        bounds=combine_tables(bounds),
        comparisons=combine_tables([fronts[0].comparisons]),
        test_usage=fronts[0].test_usage,
        result_source=runs[0].models.result_source,
        skill=runs[0].skill,
        guarantee=guarantee,
        search_effort=settings.effort,
        description=evaluator.describe_policy(
            first_runs,
            budget,
            subgroups,
            weight,
            get_median_threshold(thresholds) if alert_thresholds is None else alert_thresholds,
        ),
        examples=evaluator.folds[0].build_example_timelines(policies[0])
        if is_simulated or settings.timelines
        else [],
        predictions=build_prediction_tables(evaluator, evaluator.run_policies(policies))
        if settings.predictions
        else {},
    )


def _describe_guarantee(run: Run, max_miss_rate: float | None) -> MissRateGuarantee | None:
    if max_miss_rate is None:
        return None
    return MissRateGuarantee(
        max_miss_rate, run.get_alert_threshold(run.front.knee, max_miss_rate).event_count
    )


def _list_skill_warnings(runs: list[Run]) -> list[str]:
    return [
        f"{run.directory}: " * (len(runs) > 1) + run.skill.format_summary()
        for run in runs
        if run.skill and not run.skill.has_skill
    ]


def _collect_cohort_facts(evaluator: PooledEvaluator, exclusions: list[str] | None) -> CohortFacts:
    cohort, rules, outcomes = evaluator.cohort, evaluator.rules, evaluator.outcomes
    return CohortFacts(
        patient_count=len(cohort),
        person_count=int(evaluator.person_indices.max()) + 1,
        unrecorded_count=len(cohort) - len(np.unique(cohort.records.patient[cohort.records.time > 0])),
        event_count=int(np.count_nonzero(outcomes.has_event * outcomes.weight)),
        unscored_count=int((outcomes.weight == 0).sum()),
        event_end_time=outcomes.end_time,
        absent_variables=[
            name for name in rules.variables if rules.columns.index(name) not in cohort.records.column
        ],
        exclusions=exclusions,
    )


def _describe_run(run: Run) -> dict[str, object]:
    return {
        "run": str(run.directory),
        "method": run.settings.method.name,
        **{key: getattr(run.settings, key) for key in ("seed", "alpha", "mix")},
        **vars(run.data),
        "fingerprint": run.data.fingerprint[:12],
    }
