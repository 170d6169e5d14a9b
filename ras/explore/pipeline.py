"""The classification pipeline for one training set: impute, standardise, select features, classify."""

from typing import Any, NamedTuple

import numpy as np
import scipy
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, ExtraTreeRegressor

from ras.arrays import Array
from ras.config.explore import ExploreSettings

TREE_MIN_SAMPLES_LEAF = 3  # a leaf of one visit would predict exactly 0 or 1
# The slope is positive, so that calibration cannot invert a region that is anti-correlated by chance.
PLATT_SLOPE_BOUNDS = (0.01, 10)
CONSTANT_FEATURE_TOLERANCE = 1e-12  # an SD below this fraction of the mean is round-off


class PipelineOutput(NamedTuple):
    """Output of `fit_predict`.

    Attributes:
        scores: The SVM's margin, or another model's probability, for all visits; shape [visit].
        importances: Impurity-based feature importances, which sum to 1; shape [feature].
    """

    scores: Array
    importances: Array


def create_classifier(settings: ExploreSettings) -> Any:
    """Return the unfitted scikit-learn classifier that `settings.model` names."""
    match settings.model:
        case "svm":
            return LinearSVC(C=settings.svm_c, dual=False, random_state=0)
        case "bayes":
            return GaussianNB()
        case "logistic":
            return LogisticRegression(max_iter=1000)
        case "tree":
            return DecisionTreeClassifier(
                max_depth=settings.tree_depth, min_samples_leaf=TREE_MIN_SAMPLES_LEAF, random_state=0
            )


def fit_predict(
    values: Array,
    is_case: Array,
    visit_weights: Array,
    is_train: Array,
    settings: ExploreSettings,
    rng: np.random.RandomState,
) -> PipelineOutput:
    """Fit the pipeline on the training visits, and score all visits.

    Args:
        values: One region's features, NaN where missing; shape [visit, feature].
        is_case: Labels, shape [visit].
        visit_weights: 1 / the visit count of each visit's subject, shape [visit].
        is_train: Mask of the training visits, shape [visit].
        settings: Supplies the classifier's settings, `trees` and `top`.
        rng: Source of the imputed values and the tree splits.
    """
    standardised = standardise_features(impute_missing(values, is_train, rng), is_train)
    is_svm = settings.model == "svm"
    if not standardised[is_train].any():  # all features are constant or missing
        return PipelineOutput(np.full(len(values), 0.0 if is_svm else 0.5), np.zeros(values.shape[1]))
    train_labels = is_case[is_train]
    importances = compute_feature_importances(standardised[is_train], train_labels, settings.trees, rng)
    top_features = standardised[:, np.argsort(-importances, kind="stable")[: settings.top]]
    sample_weights = _balance_class_weights(train_labels, visit_weights[is_train])
    classifier = create_classifier(settings).fit(top_features[is_train], train_labels, sample_weights)
    if is_svm:
        return PipelineOutput(classifier.decision_function(top_features), importances)
    return PipelineOutput(classifier.predict_proba(top_features)[:, 1], importances)


def impute_missing(values: Array, is_train: Array, rng: np.random.RandomState) -> Array:
    """Replace each NaN with a random observed training value of its feature (hot-deck imputation).

    A constant fill value would let the classifier detect which subjects were not measured.

    Args:
        values: Shape [visit, feature].
        is_train: Mask of the training visits, shape [visit].
        rng: Source of the draws.

    Returns:
        Shape [visit, feature]; still NaN in a feature with no observed training value.
    """
    is_missing = np.isnan(values)
    if not is_missing.any():
        return values
    observed_counts = (~is_missing[is_train]).sum(axis=0)
    donor_rows = (rng.random_sample(values.shape) * observed_counts).astype(int)
    donor_pool = np.sort(values[is_train], axis=0)  # NaN sorts last
    return np.where(is_missing, np.take_along_axis(donor_pool, donor_rows, axis=0), values)


def standardise_features(values: Array, is_train: Array) -> Array:
    """Return z-scores from the mean and SD of the training visits.

    Args:
        values: Shape [visit, feature].
        is_train: Mask of the training visits, shape [visit].

    Returns:
        Shape [visit, feature]; 0 for a missing value, and for a feature that is constant in training.
    """
    train_values = values[is_train]
    is_observed = np.isfinite(train_values)
    observed_counts = is_observed.sum(axis=0).clip(min=1)
    mean = np.sum(train_values, axis=0, where=is_observed) / observed_counts
    sd = np.sqrt(np.sum((train_values - mean) ** 2, axis=0, where=is_observed) / observed_counts)
    has_variance = sd > CONSTANT_FEATURE_TOLERANCE * np.abs(mean)
    z_scores: Array = np.nan_to_num((values - mean) / np.where(has_variance, sd, np.inf))
    return z_scores


def compute_feature_importances(
    values: Array, is_case: Array, tree_count: int, rng: np.random.RandomState
) -> Array:
    """Return the impurity-based importances of an ensemble of extremely randomised trees.

    This is equivalent to `ExtraTreesClassifier`, whose input validation takes several times as long as
    fitting such small trees. For 0/1 labels the variance is half the Gini impurity, so a regression tree
    makes the same splits.

    Args:
        values: Finite features, shape [visit, feature].
        is_case: Labels, shape [visit].
        tree_count: Size of the ensemble.
        rng: Source of the splits.

    Returns:
        Shape [feature], summing to 1, or all 0 if no tree has a split.
    """
    values, labels = np.asfortranarray(values, np.float32), is_case.astype(float)
    tree = ExtraTreeRegressor(max_features="sqrt", random_state=rng)
    importances: Array = np.zeros(values.shape[1])
    for _ in range(tree_count):
        importances += tree.fit(values, labels, check_input=False).tree_.compute_feature_importances()
    return importances / (importances.sum() or 1)


def fit_platt_slope(margins: Array, is_case: Array, visit_weights: Array) -> float:
    """Return the slope of Platt scaling, `probability = sigmoid(slope * margin)`.

    There is no intercept: the classes have equal weight, so a margin of 0 maps to 0.5.

    Args:
        margins: Out-of-fold SVM margins, shape [visit].
        is_case: Labels, shape [visit].
        visit_weights: 1 / the visit count of each visit's subject, shape [visit].
    """
    sample_weights = _balance_class_weights(is_case, visit_weights)
    control_count, case_count = np.bincount(is_case, visit_weights)
    smoothed_labels = np.where(is_case, (case_count + 1) / (case_count + 2), 1 / (control_count + 2))

    def compute_log_loss(slope: float) -> float:
        return float(sample_weights @ (np.logaddexp(0, slope * margins) - smoothed_labels * slope * margins))

    optimum = scipy.optimize.minimize_scalar(
        compute_log_loss, bounds=PLATT_SLOPE_BOUNDS, options={"xatol": 1e-3}
    )
    return float(optimum.x)


def _balance_class_weights(is_case: Array, visit_weights: Array) -> Array:
    """Rescale `visit_weights` so that each class has half of the total weight."""
    class_factors = visit_weights.sum() / 2 / np.bincount(is_case, visit_weights)
    sample_weights: Array = visit_weights * class_factors[is_case.astype(int)]
    return sample_weights
