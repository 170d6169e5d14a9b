"""An AUROC baseline for a run's predictor: gradient boosting on the same patients and features.

python benchmarks/boosting.py RUN
"""

import sys

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

from ras.data.cohort import Cohort
from ras.data.features import iterate_features
from ras.envs.cohort_splits import CohortSplits
from ras.storage.run import Run
from ras.storage.run_files import open_run

TRAINING_NEGATIVE_FRACTION = 0.12  # nearly all rows are negative, so training subsamples them


def build_dataset(
    run: Run, cohort: Cohort, column_count: int, negative_fraction: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """Return the features [row, feature] of the first `column_count` columns, and the labels [row]."""
    env = run.settings.env
    is_event = cohort.labels == len(env.classes) - 1
    is_sampled = np.random.default_rng(0).random(is_event.shape) < negative_fraction
    mask = cohort.labelled & (is_event | is_sampled)
    blocks = iterate_features(cohort, env, run.models.scaler, cohort.times, column_count, mask)
    return np.column_stack([np.concatenate(list(blocks)), cohort.times[np.nonzero(mask)[1]]]), is_event[mask]


def print_aurocs(run: Run) -> None:
    env = run.settings.env
    splits = CohortSplits(env, run.settings.split_seed)
    training, test = splits.get_development_split().training, splits.get_test_cohort()
    column_counts = {"free values": env.free_column_count, "all recorded values": len(env.columns)}
    for name, column_count in column_counts.items():
        model = HistGradientBoostingClassifier(
            learning_rate=0.04,
            max_iter=250,
            max_leaf_nodes=10,
            min_samples_leaf=300,
            l2_regularization=30,
            max_features=0.2,
            max_bins=63,
            early_stopping=False,
            random_state=0,
        ).fit(*build_dataset(run, training, column_count, TRAINING_NEGATIVE_FRACTION))
        features, labels = build_dataset(run, test, column_count)
        print(f"{name}: AUROC {roc_auc_score(labels, model.decision_function(features)):.3f}")


if __name__ == "__main__":
    print_aurocs(open_run(sys.argv[1]))
