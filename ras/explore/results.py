"""The result of an analysis: rankings of regions, features and subjects, and the nested estimate."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import scipy

from ras.arrays import Array
from ras.config.explore import ExploreSettings
from ras.cross_validation import ProgressCallback
from ras.explore.cohort import SelectedCohort, average_by_subject, select_cohort
from ras.explore.nested_cv import RegionScores, cross_validate_regions
from ras.explore.study import Study
from ras.metrics.roc import RocCurve
from ras.metrics.statistics import adjust_holm

METRIC_NAMES = ("auc", "accuracy", "precision", "recall", "f1")
DECISION_THRESHOLD = 0.5  # the models weight both groups equally
NOT_MEASURED = "not measured"  # the `predicted` value of a subject or visit without any value of the region


@dataclass(frozen=True, repr=False)
class ExploreResult:
    """Cross-validation results, and the tables that are derived from them.

    Attributes:
        settings: The settings of the analysis.
        study: All data that was read.
        cohort: The visits that were analysed.
        subject_folds: Outer fold of each subject, shape [repeat, subject].
        region_scores: Cross-validation output by region name, in the order of `study.regions`.
    """

    settings: ExploreSettings
    study: Study
    cohort: SelectedCohort
    subject_folds: Array
    region_scores: dict[str, RegionScores]

    def __repr__(self) -> str:
        return f"ExploreResult({self.format_summary()})"

    @cached_property
    def regions(self) -> pd.DataFrame:
        """One row per region, by descending AUC. `chosen` is the fraction of outer folds that selected it."""
        is_observed = ~np.isnan(self.study.values[self.cohort.visits.index])
        rows, brier_scores = [], []
        for region_index, (region, scores) in enumerate(self.region_scores.items()):
            feature_indices = self.study.get_feature_indices(region)
            rows.append(
                {
                    "region": region,
                    **self._summarise_metrics(scores.probability),
                    "chosen": (self._selected_regions == region_index).mean(),
                    "features": len(feature_indices),
                    "missing": 1 - is_observed[:, feature_indices].mean(),
                }
            )
            brier_scores.append(self._compute_brier_score(scores.probability))
        table = pd.DataFrame(rows)
        order = np.lexsort(np.array([brier_scores, -table["auc"]]))  # the Brier score breaks AUC ties
        return table.take(order).reset_index(drop=True)

    @property
    def best_region(self) -> str:
        """Name of the top-ranked region."""
        return str(self.regions["region"].iloc[0])

    @cached_property
    def nested(self) -> dict[str, float]:
        """Mean and SD of each metric when the best region is selected inside each training set."""
        return self._summarise_metrics(self._nested_probability)

    @cached_property
    def features(self) -> pd.DataFrame:
        """One row per feature, by region rank and then descending saliency; indexed as `study.features`."""
        table = self.study.features[["region", "feature", "measure"]].copy()
        fit_count = self.settings.repeats * self.settings.folds
        importances = np.zeros((fit_count, len(table)))
        for region, scores in self.region_scores.items():
            importances[:, self.study.get_feature_indices(region)] = scores.importances.reshape(fit_count, -1)
        table["saliency"] = importances.mean(axis=0)
        table["saliency_sd"] = importances.std(axis=0, ddof=1)

        values = pd.DataFrame(self.study.values[self.cohort.visits.index])
        cases, controls = self.cohort.split_subject_means(values).values()
        table["mean_case"], table["mean_control"] = cases.mean(), controls.mean()
        table["p"] = _compute_mann_whitney_p_values(cases.to_numpy(), controls.to_numpy())
        table["p_holm"] = adjust_holm(table["p"].to_numpy())
        table["p_fdr"] = scipy.stats.false_discovery_control(table["p"])

        region_rank = pd.Index(self.regions["region"]).get_indexer(pd.Index(table["region"]))
        return table.iloc[np.lexsort((-table["saliency"], region_rank))]

    @cached_property
    def subjects(self) -> pd.DataFrame:
        """One row per subject, by descending out-of-fold probability from the best region."""
        return self.rank_subjects(self.best_region).reset_index(drop=True)

    def get_region_features(self, region: str) -> pd.DataFrame:
        """Return the rows of `features` that belong to `region`."""
        return self.features[self.features["region"] == region]

    def get_measured_visits(self, region: str) -> Array:
        """Return whether each visit of the cohort has any value of `region`, shape [visit]."""
        values = self.study.values[:, self.study.get_feature_indices(region)][self.cohort.visits.index]
        return np.asarray(~np.isnan(values).all(axis=1))

    def get_measured_subjects(self, region: str) -> Array:
        """Return whether each subject has any value of `region` at any visit, shape [subject]."""
        return np.bincount(self.cohort.subject_index, self.get_measured_visits(region)) > 0

    def rank_subjects(self, region: str) -> pd.DataFrame:
        """Return the subjects by descending probability from `region`, indexed by each one's first visit.

        Subjects without any value of `region` come last, with a NaN probability.
        """
        subject_index = self.cohort.subject_index
        table = self.cohort.visits.drop_duplicates("subject")[["subject", "group", "age", "sex"]]
        table = self._add_prediction_columns(
            table.assign(visits=np.bincount(subject_index)),
            average_by_subject(self.region_scores[region].probability, subject_index),
            self.get_measured_subjects(region),
        )
        table["nested_probability"] = self._nested_subject_probability
        return table.assign(region=region).sort_values("probability", ascending=False, kind="stable")

    def get_visit_predictions(self, region: str) -> pd.DataFrame:
        """Return `cohort.visits` with the predictions from `region`; the probability is NaN if unmeasured."""
        return self._add_prediction_columns(
            self.cohort.visits, self.region_scores[region].probability, self.get_measured_visits(region)
        )

    def build_tables(self) -> dict[str, pd.DataFrame]:
        """Return the output tables by file stem. `visits` is empty unless a subject has several visits."""
        visits = self.get_visit_predictions(self.best_region).drop(columns="is_case")
        has_repeated_visits = len(visits) > len(self.subjects)
        return {
            "regions": self.regions,
            "features": self.features,
            "subjects": self.subjects.dropna(axis=1, how="all"),
            "visits": visits.dropna(axis=1, how="all") if has_repeated_visits else visits[:0],
            "nested": pd.DataFrame([self.nested]),
            "demographics": self.cohort.demographics,
        }

    def format_summary(self) -> str:
        """Return the best region's AUC and the nested estimate as text."""
        best = self.regions.iloc[0]
        return (
            f"{best['region']} ranks first, with an AUC of {best['auc']:.3f} ± {best['auc_sd']:.3f} "
            f"over the folds. Selecting the best of {len(self.regions):,} regions biases this upwards: "
            f"the nested estimate is {self.nested['auc']:.3f} ± {self.nested['auc_sd']:.3f}."
        )

    def iterate_test_folds(self, probability: Array) -> Iterator[tuple[Array, Array]]:
        """Yield the labels and probabilities, each of shape [test subject], of each fold of each repeat.

        Args:
            probability: Out-of-fold probabilities, shape [repeat, visit].
        """
        subject_probability = average_by_subject(probability, self.cohort.subject_index)
        for repeat, subject_fold in enumerate(self.subject_folds):
            for fold in range(self.settings.folds):
                is_test = subject_fold == fold
                yield self.cohort.is_case[is_test], subject_probability[repeat, is_test]

    @cached_property
    def _selected_regions(self) -> Array:
        """Index of the region with the best inner AUC in each training set, shape [repeat, fold]."""
        inner_auc = np.array([scores.inner_auc for scores in self.region_scores.values()])
        inner_brier = np.array([scores.inner_brier for scores in self.region_scores.values()])
        region_indices: Array = np.lexsort((inner_brier, -inner_auc), axis=0)[0]
        return region_indices

    @cached_property
    def _nested_probability(self) -> Array:
        """Each visit's probability from the region that its training set selected, shape [repeat, visit]."""
        visit_folds = self.subject_folds[:, self.cohort.subject_index]
        region_indices = np.take_along_axis(self._selected_regions, visit_folds, axis=1)
        probability_by_region = np.array([scores.probability for scores in self.region_scores.values()])
        probability: Array = np.take_along_axis(probability_by_region, region_indices[None], axis=0)[0]
        return probability

    @cached_property
    def _nested_subject_probability(self) -> Array:
        """The mean over the repeats whose selected region was measured in the subject, shape [subject]."""
        region_indices = np.take_along_axis(self._selected_regions, self.subject_folds, axis=1)
        is_measured_by_region = np.array([self.get_measured_subjects(name) for name in self.region_scores])
        is_measured = np.take_along_axis(is_measured_by_region, region_indices, axis=0)
        probability = average_by_subject(self._nested_probability, self.cohort.subject_index)
        return pd.DataFrame(probability).where(is_measured).mean().to_numpy()

    def _summarise_metrics(self, probability: Array) -> dict[str, float]:
        fold_metrics = np.array(
            [compute_fold_metrics(*fold) for fold in self.iterate_test_folds(probability)]
        )
        summary = {}
        for name, values in zip(METRIC_NAMES, fold_metrics.T, strict=True):
            summary[name] = float(values.mean())
            summary[f"{name}_sd"] = float(values.std(ddof=1))
        return summary

    def _compute_brier_score(self, probability: Array) -> float:
        subject_probability = average_by_subject(probability, self.cohort.subject_index)
        return float(np.mean((subject_probability - self.cohort.is_case) ** 2))

    def _add_prediction_columns(
        self, table: pd.DataFrame, probability: Array, is_measured: Array
    ) -> pd.DataFrame:
        """Append the mean and SD over repeats of `probability` [repeat, row], and the predicted group."""
        probability = np.where(is_measured, probability, np.nan)
        mean_probability, repeat_count = probability.mean(axis=0), len(probability)
        case_name, control_name = self.study.get_group_name(True), self.study.get_group_name(False)
        predicted_group = np.where(mean_probability > DECISION_THRESHOLD, case_name, control_name)
        return table.assign(
            probability=mean_probability,
            probability_sd=probability.std(axis=0, ddof=min(1, repeat_count - 1)),
            predicted=np.where(is_measured, predicted_group, NOT_MEASURED),
        )


def analyse_study(
    study: Study, settings: ExploreSettings, on_progress: ProgressCallback | None = None
) -> ExploreResult:
    """Select the cohort and cross-validate every region.

    Args:
        study: The data.
        settings: Supplies the cohort, model and cross-validation settings.
        on_progress: Called with the completed fraction of the work.

    Raises:
        InputError: As `select_cohort`.
    """
    cohort = select_cohort(study.visits, settings)
    subject_folds, region_scores = cross_validate_regions(study, cohort, settings, on_progress)
    return ExploreResult(settings, study, cohort, subject_folds, region_scores)


def compute_fold_metrics(is_case: Array, probability: Array) -> tuple[float, ...]:
    """Return the metrics of one test fold, in the order of `METRIC_NAMES`.

    Precision is 0 if there is no positive prediction.

    Args:
        is_case: True labels, shape [subject].
        probability: Predicted probability of being a patient, shape [subject].
    """
    predicted_case = probability > DECISION_THRESHOLD
    true_positives = (predicted_case & is_case).sum()
    auc = RocCurve.from_scores(is_case, probability).compute_auroc()
    accuracy = (predicted_case == is_case).mean()
    precision = true_positives / max(int(predicted_case.sum()), 1)
    recall = true_positives / is_case.sum()
    f1 = 2 * true_positives / (predicted_case.sum() + is_case.sum())
    return auc, accuracy, precision, recall, f1


def _compute_mann_whitney_p_values(cases: Array, controls: Array) -> Array:
    """Return two-sided p-values, shape [feature]; 1 where a group has no observed value."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        test_result = scipy.stats.mannwhitneyu(cases, controls, nan_policy="omit")
    return np.asarray(np.nan_to_num(test_result.pvalue, nan=1))
