"""From cohorts to the fitted models and the tensors on which every policy trains."""

from dataclasses import replace
from typing import NamedTuple

import torch

from ras.config.train import TrainSettings
from ras.data.scaling import Scaler
from ras.data.splits import DevelopmentSplit
from ras.envs.cohort_tensors import CohortTensors, with_label_target
from ras.envs.drawn_cohort import build_task_tensors
from ras.models.fitted_models import FittedModels, TaskModels
from ras.torch_state import use_seed
from ras.training.calibration_split import hold_out_calibration
from ras.training.fit_predictor import fit_predictor
from ras.training.fit_reference import fit_reference
from ras.training.logger import TrainingLogger
from ras.training.result_source import choose_draw_count, fit_result_source


class TrainingContext(NamedTuple):
    split: DevelopmentSplit  # without the calibration patients
    models: FittedModels
    training: CohortTensors
    validation: CohortTensors

    def with_target(self, target: str) -> tuple[CohortTensors, CohortTensors]:
        """Return the training and validation tensors, with "reference" or "labels" as the risk's target."""
        return _apply_target(target, self.split, self.training, self.validation)


def build_training_context(
    split: DevelopmentSplit,
    settings: TrainSettings,
    device: torch.device,
    logger: TrainingLogger,
    shared: TrainingContext | None = None,
) -> TrainingContext:
    """Fit the scaler, the reference, the source of results and the predictor.

    Args:
        settings: After `resolve_auto_settings`.
        shared: The context of a run with the same data and seed. It saves time and changes no result.
    """
    rules, method, static_shapes = settings.env, settings.method, bool(settings.static_shapes)
    if shared and not method.own_predictor:
        return shared
    split, _ = hold_out_calibration(split, settings)
    if shared:
        models: TaskModels = shared.models
        training, validation = shared.training, shared.validation
    else:
        scaler = Scaler.fit(split.training.records, len(rules.columns))
        with use_seed(settings.seed, device):
            reference = fit_reference(split, rules, scaler, settings.reference, device, logger, static_shapes)
        models = fit_result_source(split, TaskModels(scaler=scaler, reference=reference), settings, logger)
        training, validation = _build_split_tensors(split, settings, models, static_shapes)
    target = method.target if method.own_predictor else "reference"
    targets = _apply_target(target, split, training, validation)
    with use_seed(settings.seed, device):
        predictor = fit_predictor(*targets, settings.predictor, logger, has_noisy_target=target == "labels")
    return TrainingContext(split, models.with_predictor(predictor), training, validation)


def restore_training_context(
    split: DevelopmentSplit, settings: TrainSettings, models: FittedModels, static_shapes: bool = False
) -> TrainingContext:
    """Rebuild the context of a saved run, on the device of its `models`."""
    split, _ = hold_out_calibration(split, settings)
    return TrainingContext(split, models, *_build_split_tensors(split, settings, models, static_shapes))


def _build_split_tensors(
    split: DevelopmentSplit, settings: TrainSettings, models: TaskModels, static_shapes: bool
) -> list[CohortTensors]:
    """Only the training patients get several draws and failed orders."""
    rules, model_settings = settings.env, settings.patient_model
    draw_count = choose_draw_count(len(split.training), rules, model_settings)
    training = build_task_tensors(
        split.training, rules, models, draw_count, model_settings.failure_rate, settings.seed
    )
    validation = build_task_tensors(split.validation, rules, models)
    return [replace(patients, static_shapes=static_shapes) for patients in (training, validation)]


def _apply_target(
    target: str, split: DevelopmentSplit, training: CohortTensors, validation: CohortTensors
) -> tuple[CohortTensors, CohortTensors]:
    if target == "labels":
        return with_label_target(training, split.training), with_label_target(validation, split.validation)
    return training, validation
