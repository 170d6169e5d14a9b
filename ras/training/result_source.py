"""Choosing how orders are answered on recorded data: by the patient model, or by replay."""

from dataclasses import replace

import numpy as np

from ras.arrays import Array
from ras.config.rules import Rules
from ras.config.train import PatientModelSettings, TrainSettings
from ras.data.cohort import Cohort, subsample_cohort
from ras.data.splits import DevelopmentSplit
from ras.metrics.result_source import ResultSourceReport
from ras.models.fitted_models import TaskModels
from ras.models.result_sampler import ResultSampler
from ras.torch_state import use_seed
from ras.training.fit_path_reference import DrawnPatients, choose_trust, fit_outcome_model, fit_path_reference
from ras.training.fit_patient_model import fit_patient_model
from ras.training.fit_reference import count_independent_labels
from ras.training.logger import TrainingLogger
from ras.training.patient_model_quality import assess_variables

# These bound the draws of a cohort, and so their time and memory.
MAX_DRAWN_VALUES = 200_000_000
MAX_DRAWN_PATHS = 128_000
MIN_OUTCOME_DRAWS = 8
VALIDATION_DRAW_FACTOR = 4


def fit_result_source(
    split: DevelopmentSplit, models: TaskModels, settings: TrainSettings, logger: TrainingLogger
) -> TaskModels:
    """Return `models` with the source of results that `settings.result_source` and the validation select."""
    rules, model_settings, is_auto = settings.env, settings.patient_model, settings.result_source == "auto"
    if split.training.simulated:
        return models
    if settings.result_source == "replay":
        return replace(models, result_source=ResultSourceReport("replay", "of result_source=replay", 0.0, {}))
    if is_auto and len(split.training) < model_settings.min_patients:
        reason = f"{len(split.training)} training patients are too few for a patient model"
        return replace(models, result_source=ResultSourceReport("replay", reason, 0.0, {}))

    with use_seed(settings.seed, models.device):
        patient_model = fit_patient_model(
            split.training, rules, models.scaler, model_settings, models.device, logger
        )
    variables = assess_variables(
        ResultSampler(rules, models.scaler, patient_model), split, allow_replay=is_auto
    )
    if not (drawn_count := sum(not quality.is_replayed for quality in variables.values())):
        reason = "the patient model predicts no variable better than carrying its last value forward"
        return replace(models, result_source=ResultSourceReport("replay", reason, 0.0, variables))
    reason = (
        f"it predicts {drawn_count} of {len(variables)} variables better than carrying the last value forward"
    )
    report = ResultSourceReport("model", reason if is_auto else "of result_source=model", 0.0, variables)
    models = replace(models, patient_model=patient_model, result_source=report)
    return _add_path_reference(split, models, settings, logger) if _has_one_label_each(split) else models


def choose_draw_count(patient_count: int, rules: Rules, settings: PatientModelSettings) -> int:
    """Return the draws per training patient: fewer in a large cohort, where no draw can be memorised."""
    return max(1, min(settings.draws, _count_affordable_paths(rules) // patient_count))


def _count_affordable_paths(rules: Rules) -> int:
    return min(MAX_DRAWN_PATHS, MAX_DRAWN_VALUES // (len(rules.ticks) * rules.priced_column_count))


def _has_one_label_each(split: DevelopmentSplit) -> bool:
    """Only then do the outcome model and the reference on the records predict from the same information."""
    return all(
        cohort.censoring is None
        and cohort.labelled[:, 0].all()
        and count_independent_labels(cohort) == len(cohort)
        for cohort in split
    )


def _add_path_reference(
    split: DevelopmentSplit, models: TaskModels, settings: TrainSettings, logger: TrainingLogger
) -> TaskModels:
    """Weigh the reference on drawn paths by how well it predicts the validation patients' real outcomes."""
    rules, static_shapes, trust = settings.env, bool(settings.static_shapes), settings.patient_model.trust
    assert models.result_source is not None
    path_count, seed = _count_affordable_paths(rules), settings.seed + 1
    training_cohort = subsample_cohort(split.training, path_count // MIN_OUTCOME_DRAWS)
    training = DrawnPatients(
        training_cohort,
        rules,
        models,
        choose_draw_count(len(training_cohort), rules, settings.patient_model),
        seed,
    )
    # Monte Carlo error in a patient's mean risk would count against the draws.
    validation_draw_count = VALIDATION_DRAW_FACTOR * settings.patient_model.draws
    validation_cohort = subsample_cohort(split.validation, max(2, path_count // validation_draw_count))
    validation = DrawnPatients(validation_cohort, rules, models, validation_draw_count, seed)
    with use_seed(settings.seed, models.device):
        risks = fit_outcome_model(training, validation, rules, settings.reference, logger, static_shapes)
        if trust is None:
            drawn_likelihood = (
                risks.validation.mean(dim=1).gather(0, validation.labels[None])[0].cpu().numpy()
            )
            recorded_likelihood = _compute_recorded_likelihood(validation_cohort, rules, models)
            trust = choose_trust(
                drawn_likelihood, recorded_likelihood, settings.patient_model.trust_standard_errors
            )
        if not trust:
            return models
        path_reference = fit_path_reference(
            training, risks.training, rules, settings.reference, logger, static_shapes
        )
    return replace(
        models, path_reference=path_reference, result_source=replace(models.result_source, trust=trust)
    )


def _compute_recorded_likelihood(cohort: Cohort, rules: Rules, models: TaskModels) -> Array:
    """Return [patient]: the probability of the label under the reference on the whole record."""
    last_tick = cohort.is_followed(rules.ticks).sum(axis=1) - 1
    risk = models.get_risk_model(rules).predict_risk(
        cohort, rules.ticks, np.arange(len(rules.ticks)) == last_tick[:, None]
    )
    return np.asarray(risk[np.arange(len(cohort)), cohort.labels[:, 0]])
