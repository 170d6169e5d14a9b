"""Estimators of a policy's deployed cost and AUROC from records, against the simulated ward's truth.

    python benchmarks/estimators.py RUN WORLD [BUDGET]

RUN is trained on that world's export from the ward referee, which is imported from the directory `referee`
beside RAS_DATA. Every estimator and the truth use the run's test patients.
"""

import os
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

import ras
from ras.data.features import iterate_features
from ras.envs.cohort_splits import CohortSplits
from ras.evaluation.fold_evaluator import FoldEvaluator
from ras.metrics.auroc_correction import estimate_auroc_correction
from ras.metrics.contributions import compute_auc_contributions
from ras.storage.run_files import open_run

sys.path.append(str(Path(os.environ.get("RAS_DATA", "../shared/data")).parent / "referee"))
import ward

MAX_WEIGHT = 100  # of the clipped doubly robust estimator


def measure_truth(policy, world, patient_ids):
    """Deploy `policy` on the simulated patients behind `patient_ids`; return the cost and the mean AUROC."""
    cohort = ward.simulate_cohort(world, 10_000, seed=0)
    cohort = ward.Cohort(*(values[patient_ids] for values in vars(cohort).values()))
    visits, history = ward.deploy_policy(policy, cohort)
    patients = np.arange(len(patient_ids))
    queries = (pd.DataFrame({"patient": patients, "time": float(hour)}) for hour in ward.CHECKPOINTS)
    aurocs = [roc_auc_score(cohort.died, ward.event_risk(policy, history, at)) for at in queries]
    return ward.cost_per_patient(visits, patients).mean(), np.mean(aurocs)


def compute_contributions(results, cohort):
    """Return [1 + checkpoint, patient]: each patient's term of the mean cost, and of each AUROC."""
    died = cohort.labels[:, 0] == 1
    aurocs = [
        compute_auc_contributions(died, results.risk[:, hour, 1], np.ones(len(died)))[0]
        for hour in ward.CHECKPOINTS
    ]
    return np.array([results.cost, *aurocs])


def estimate_order_probabilities(run, training, test):
    """Return [patient, tick, test]: the clinicians' propensity to order,
    from the records before each tick."""
    rules = run.settings.env

    def build_features(cohort):
        times, mask = (rules.ticks - 1).clip(min=0), cohort.is_followed(rules.ticks)
        blocks = iterate_features(cohort, rules, run.models.scaler, times, len(rules.columns), mask)
        return np.column_stack([np.concatenate(list(blocks)), np.nonzero(mask)[1]])

    features, test_features = build_features(training), build_features(test)
    orders = training.orders(rules).reshape(len(features), -1)
    classifiers = (
        HistGradientBoostingClassifier(max_iter=50).fit(features, is_ordered) for is_ordered in orders.T
    )
    probabilities = [classifier.predict_proba(test_features)[:, 1] for classifier in classifiers]
    return np.stack(probabilities, axis=1).reshape(len(test), len(rules.ticks), -1)


def hide_results(cohort, rules, orders):
    """Return `cohort` without the results at the ticks where `orders` [patient, tick, test] has a visit."""
    records = cohort.records
    is_visit = orders.any(axis=2)[records.patient, records.time.astype(int)]
    return replace(cohort, records=records.where(~is_visit | (records.column < rules.free_column_count)))


def main(run_directory, world, budget=100.0):
    run, policy = open_run(run_directory), ras.load(run_directory, budget=float(budget))
    rules, splits = run.settings.env, CohortSplits(run.settings.env, run.settings.split_seed)
    cohort = splits.get_test_cohort()

    point_policy = run.get_point_policy(policy.point)
    evaluator = FoldEvaluator(rules, run.models, cohort, run.models)

    def run_policy(patients, source):
        return FoldEvaluator(rules, run.models, patients, run.models, source).run_policy(point_policy)

    # A record shows the deployed result for as long as it holds every test that the policy orders.
    modelled = evaluator.run_policy(point_policy)
    propensity = estimate_order_probabilities(run, splits.get_development_split().training, cohort)
    step_weights = np.where(modelled.orders, cohort.orders(rules) / propensity, 1).prod(axis=2)
    weights = step_weights.cumprod(axis=1)[:, [-1, *ward.CHECKPOINTS]].T
    observed = compute_contributions(modelled, cohort)
    predicted = compute_contributions(
        run_policy(hide_results(cohort, rules, modelled.orders), "model"), cohort
    )
    corrections = [
        estimate_auroc_correction(modelled.risk[:, hour, 1], evaluator.final_references)
        for hour in ward.CHECKPOINTS
    ]
    terms = {
        "replay": compute_contributions(run_policy(cohort, "replay"), cohort),
        "patient model": observed,
        "patient model, corrected": observed + np.array([0, *corrections])[:, None],
        "inverse propensity": observed * weights / weights.mean(axis=1, keepdims=True).clip(min=1e-12),
        "doubly robust": predicted + weights * (observed - predicted),
        "doubly robust, clipped": predicted + weights.clip(max=MAX_WEIGHT) * (observed - predicted),
    }
    rows = {"truth": measure_truth(policy, int(world), cohort.ids.astype(int))}
    rows |= {name: (values[0].mean(), values[1:].mean()) for name, values in terms.items()}
    print(pd.DataFrame.from_dict(rows, orient="index", columns=["cost", "auroc_mean"]).round(4))
    print(f"{(weights[0] > 0).sum()} of {len(cohort)} records hold every test that the policy orders")


if __name__ == "__main__":
    main(*sys.argv[1:])
