"""Repeated nested cross-validation of each region, with folds over subjects."""

from functools import partial
from itertools import combinations
from typing import NamedTuple

import joblib
import numpy as np
import scipy

from ras.arrays import Array
from ras.config.explore import ExploreSettings
from ras.cross_validation import ProgressCallback, draw_folds, run_tasks
from ras.explore.cohort import SelectedCohort, average_by_subject
from ras.explore.pipeline import fit_platt_slope, fit_predict
from ras.explore.study import Study
from ras.metrics.roc import RocCurve


class RegionScores(NamedTuple):
    """Cross-validation output of one region.

    Attributes:
        probability: Out-of-fold probability of being a patient, shape [repeat, visit]. A visit without any
            value of the region has the mean of its subject's other visits; if there are none, its
            probability comes from imputed values alone and is uninformative.
        importances: Feature importances in each outer training set, shape [repeat, fold, feature].
        inner_auc: Mean AUC over the inner folds of each outer training set, shape [repeat, fold].
        inner_brier: Brier score of the same inner predictions, which breaks AUC ties; shape [repeat, fold].
    """

    probability: Array
    importances: Array
    inner_auc: Array
    inner_brier: Array


class _RepeatTask(NamedTuple):
    values: Array  # one region's features, shape [visit, feature]
    subject_fold: Array  # shape [subject]
    repeat: int


def cross_validate_regions(
    study: Study,
    cohort: SelectedCohort,
    settings: ExploreSettings,
    on_progress: ProgressCallback | None = None,
) -> tuple[Array, dict[str, RegionScores]]:
    """Cross-validate every region on the same stratified folds.

    Args:
        study: Supplies the features.
        cohort: The visits to use, and their labels.
        settings: Supplies `folds`, `repeats`, `seed`, `jobs` and the pipeline's settings.
        on_progress: Called with the completed fraction of the work.

    Returns:
        The outer fold of each subject, shape [repeat, subject], and the scores by region name.
    """
    rng, is_case = np.random.default_rng(settings.seed), cohort.is_case
    subject_folds = np.array(
        [draw_folds(is_case, np.arange(len(is_case)), settings.folds, rng) for _ in range(settings.repeats)]
    )
    tasks = []
    for region in study.regions:
        values = study.values[:, study.get_feature_indices(region)][cohort.visits.index]
        tasks += [
            _RepeatTask(values, subject_fold, repeat) for repeat, subject_fold in enumerate(subject_folds)
        ]
    run_task = partial(_cross_validate_repeat, cohort.subject_index, is_case, settings)
    task_results = iter(
        run_tasks("regions", run_task, tasks, settings.jobs or joblib.cpu_count(), on_progress)
    )

    region_scores = {}
    for region in study.regions:
        repeats = [next(task_results) for _ in range(settings.repeats)]
        region_scores[region] = RegionScores(*map(np.array, zip(*repeats, strict=True)))
    return subject_folds, region_scores


def _cross_validate_repeat(
    subject_index: Array, is_case: Array, settings: ExploreSettings, task: _RepeatTask
) -> RegionScores:
    """Return one region's scores for one repeat, without the leading repeat axis."""
    values, subject_fold, repeat = task
    visit_count, feature_count = values.shape
    fold_count = settings.folds
    labels, visit_fold = is_case[subject_index], subject_fold[subject_index]
    visit_weights = 1 / np.bincount(subject_index)[subject_index]
    rng = np.random.RandomState([settings.seed, repeat])
    fit_and_score = partial(fit_predict, values, labels, visit_weights, settings=settings, rng=rng)
    is_measured = ~np.isnan(values).all(axis=1)
    fill_unmeasured = partial(_fill_unmeasured_visits, subject_index, is_measured)

    # The inner folds are the remaining outer folds, so one fit without folds i and j serves both
    # (outer i, inner j) and (outer j, inner i).
    inner_scores, inner_auc_sum = np.zeros((fold_count, visit_count)), np.zeros(fold_count)
    for fold_pair in combinations(range(fold_count), 2):
        scores = fit_and_score(~np.isin(visit_fold, fold_pair)).scores
        subject_scores = average_by_subject(fill_unmeasured(scores), subject_index)
        for outer_fold, inner_fold in (fold_pair, fold_pair[::-1]):
            inner_scores[outer_fold, visit_fold == inner_fold] = scores[visit_fold == inner_fold]
            is_validation = subject_fold == inner_fold
            inner_auc_sum[outer_fold] += RocCurve.from_scores(
                is_case[is_validation], subject_scores[is_validation]
            ).compute_auroc()

    probability, importances = np.zeros(visit_count), np.zeros((fold_count, feature_count))
    inner_brier = np.zeros(fold_count)
    for outer_fold in range(fold_count):
        is_train = visit_fold != outer_fold
        scores, importances[outer_fold] = fit_and_score(is_train)
        scores[is_train] = inner_scores[outer_fold, is_train]  # every score is now out of fold
        if settings.model == "svm":
            slope = fit_platt_slope(scores[is_train], labels[is_train], visit_weights[is_train])
            scores = scipy.special.expit(scores * slope)
        scores = fill_unmeasured(scores)
        probability[~is_train] = scores[~is_train]
        inner_brier[outer_fold] = np.average(
            (scores - labels)[is_train] ** 2, weights=visit_weights[is_train]
        )
    return RegionScores(probability, importances, inner_auc_sum / (fold_count - 1), inner_brier)


def _fill_unmeasured_visits(subject_index: Array, is_measured: Array, scores: Array) -> Array:
    """Give each unmeasured visit the mean score of its subject's measured visits; all shapes are [visit].

    A subject's mean score then ignores the visits whose values are all imputed.
    """
    measured_counts = np.bincount(subject_index, is_measured)[subject_index]
    means = np.bincount(subject_index, scores * is_measured)[subject_index] / measured_counts.clip(min=1)
    return np.where(~is_measured & (measured_counts > 0), means, scores)
