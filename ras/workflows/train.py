"""`ras train`: from settings to a run directory."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import torch

from ras.baselines.fallback import add_fallback_plans
from ras.config.environments import Env
from ras.config.train import TrainSettings
from ras.data.plausible_ranges import fit_plausible_ranges
from ras.data.splits import DevelopmentSplit
from ras.envs.cohort_splits import CohortSplits
from ras.filesystem import require_same_settings
from ras.ingest.table_loader import SuppliedSources
from ras.metrics.time_only_risk import fit_time_only_risk
from ras.progress import track_progress
from ras.storage import run_directory
from ras.storage.run import DataProvenance, Run
from ras.storage.run_files import open_run, save_run
from ras.storage.run_format import CHECKPOINT_FILE
from ras.torch_state import use_threads
from ras.training.auto_settings import resolve_auto_settings, resolve_device
from ras.training.calibration_split import hold_out_calibration
from ras.training.checkpoint import Checkpoint
from ras.training.context import TrainingContext, build_training_context
from ras.training.fit_policy import fit_policy
from ras.training.held_out_checks import calibrate_alerts, check_run_skill
from ras.training.tensorboard_logger import TensorBoardLogger


def train(settings: TrainSettings, supplied: SuppliedSources | None = None) -> Run:
    """Read the cohort, and train and save a run.

    With `env.folds`, the run learns from all patients, and contains a run per fold for `ras evaluate`.

    Args:
        supplied: The DataFrames or the simulator of a cohort from Python.

    Raises:
        InputError: The settings, the data or the output directory are unusable.
    """
    directory = run_directory.choose_run_directory(settings, settings.env.name)
    run_directory.require_usable_directory(directory, settings.resume)
    settings = run_directory.adopt_older_settings(directory, settings)
    resolve_device(settings.device)
    splits = CohortSplits(settings.env, settings.split_seed, supplied)
    report_exclusions(splits)
    folds = [(fold.env, fold.get_development_split()) for fold in splits.get_folds() if fold is not splits]
    try:
        return train_run(
            replace(settings, env=splits.env, out=str(directory)), splits.get_development_split(), folds=folds
        )
    except (KeyboardInterrupt, OSError) as error:
        error.add_note(run_directory.format_resume_hint(directory))
        raise


def train_run(
    settings: TrainSettings,
    split: DevelopmentSplit,
    shared: TrainingContext | None = None,
    transient: bool = False,
    folds: Sequence[tuple[Env, DevelopmentSplit]] = (),
) -> Run:
    """Train on `split` into `settings.out`, or open the run if it is already finished.

    Args:
        shared: See `build_training_context`.
        transient: Whether progress bars are cleared when complete.
        folds: Each is trained into a subdirectory.
    """
    directory, settings = Path(str(settings.out)), resolve_auto_settings(settings, len(split.training))
    data = DataProvenance(split.compute_fingerprint(), len(split.training), len(split.validation))
    with run_directory.claim_run_directory(directory, settings):
        if run_directory.is_finished(directory):
            run = open_run(directory)
            require_same_settings(directory, {"data": run.data}, {"data": data})
            return run
        checkpoint = Checkpoint(directory / CHECKPOINT_FILE, data.fingerprint)
        with (
            use_threads(settings.threads),
            closing(TensorBoardLogger(directory, transient, checkpoint)) as logger,
        ):
            context = build_training_context(split, settings, torch.device(settings.device), logger, shared)
            actor, front = fit_policy(context, settings, logger)
            for _ in logger.track_stage("fixed plans", 1) if settings.fallback else ():
                front = add_fallback_plans(front, actor, context, settings)
            logger.log_hyperparameters(settings, front.knee)
            time_only_risk = fit_time_only_risk(context.split, len(settings.env.classes))
            plausible_ranges = fit_plausible_ranges(split.training.records, settings.env)
            run = Run(
                directory, settings, data, context.models, actor, front, time_only_risk, plausible_ranges
            )
            run = replace(run, skill=check_run_skill(run, split.validation))
            if calibration_cohort := hold_out_calibration(split, settings)[1]:
                run = replace(run, alerts=calibrate_alerts(run, calibration_cohort, logger))
        for index in track_progress("folds", len(folds)) if folds else ():
            env, fold_split = folds[index]
            fold_directory = run_directory.get_fold_directory(directory, index)
            train_run(replace(settings, env=env, out=str(fold_directory)), fold_split, transient=True)
        save_run(run)
    return run


def report_exclusions(splits: CohortSplits) -> None:
    if splits.ingested:
        splits.ingested.report.print_exclusions()
