"""Time `ras explore` against a single-core scikit-learn baseline on the synthetic cohort of make_regions.py.

    python benchmarks/explore.py

The baseline has the same regions, folds and settings. It omits the nested estimate, which accounts for two
thirds of the fits of `ras explore`.
"""

import runpy
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_selection import SelectFromModel
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from ras.explore import explore
from ras.explore.cohort import average_by_subject
from ras.explore.pipeline import create_classifier
from ras.progress import track_progress


def run_sklearn_baseline(result):
    """Return each region's mean AUC from a scikit-learn pipeline on the folds of `result`."""
    study, cohort, settings = result.study, result.cohort, result.settings
    subject_index, is_case = cohort.subject_index, cohort.is_case
    pipeline = make_pipeline(
        SimpleImputer(),
        StandardScaler(),
        SelectFromModel(ExtraTreesClassifier(settings.trees), threshold=-np.inf, max_features=settings.top),
        CalibratedClassifierCV(create_classifier(settings), ensemble=False),
    )
    test_masks = [
        subject_fold == fold for subject_fold in result.subject_folds for fold in range(settings.folds)
    ]
    auc_by_region = {}
    for _, region in zip(track_progress("baseline", len(study.regions)), study.regions, strict=True):
        values = study.values[:, study.get_feature_indices(region)][cohort.visits.index]
        fold_aucs = []
        for is_test in test_masks:
            is_train = ~is_test[subject_index]
            pipeline.fit(values[is_train], is_case[subject_index][is_train])
            probability = average_by_subject(pipeline.predict_proba(values)[:, 1], subject_index)
            fold_aucs.append(roc_auc_score(is_case[is_test], probability[is_test]))
        auc_by_region[region] = np.mean(fold_aucs)
    return pd.Series(auc_by_region)


def time_call(function):
    """Return the result of `function()` and its wall time in seconds."""
    start = time.perf_counter()
    return function(), time.perf_counter() - start


if __name__ == "__main__":
    tables = runpy.run_path(Path(__file__).parents[1] / "examples" / "make_regions.py")["make_cohort"]()
    result, parallel_seconds = time_call(lambda: explore(*tables, case="PD"))
    _, serial_seconds = time_call(lambda: explore(*tables, case="PD", jobs=1))
    with threadpool_limits(1):
        baseline_auc, baseline_seconds = time_call(lambda: run_sklearn_baseline(result))
    auc_difference = (baseline_auc - result.regions.set_index("region")["auc"]).abs().mean()
    print(
        f"\nThe baseline ranks {baseline_auc.idxmax()} first, with an AUC of {baseline_auc.max():.3f}. "
        f"The mean absolute AUC difference from ras is {auc_difference:.3f}."
    )
    timings = {
        "baseline": baseline_seconds,
        "ras, one core": serial_seconds,
        "ras, all cores": parallel_seconds,
    }
    for name, seconds in timings.items():
        print(f"{name:<16}{seconds:6.1f} s  {seconds / baseline_seconds:.2f}")
