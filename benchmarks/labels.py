"""Compare `ras labels` with scikit-activeml and cleanlab's ActiveLab, on one thread. Needs the extra `peers`.

python benchmarks/labels.py [margin] [activelab]
"""

import os
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.multiannotator import get_active_learning_scores, get_label_quality_multiannotator
from skactiveml.classifier import SklearnClassifier
from skactiveml.pool import UncertaintySampling
from sklearn.model_selection import cross_val_predict
from sklearn.naive_bayes import MultinomialNB

from ras.config.compose import compose_curve_settings, compose_opinion_settings
from ras.config.labels import CurveSettings, OpinionSettings
from ras.cross_validation import run_tasks
from ras.labels.classifiers import DEFAULT_CLASSIFIER, compute_margin
from ras.labels.curve_study import PoolSimulation, PoolSplit, compute_checkpoints, draw_pool_splits
from ras.labels.dataset import Dataset, read_dataset
from ras.labels.opinion_trial import RelabellingTrial, RoundResult
from ras.labels.relabelling import predict_consensus, predict_reader_probabilities
from ras.metrics.statistics import summarise_estimates
from ras.reporting.study_report import format_intervals

DATA_DIRECTORY = Path(os.environ.get("RAS_DATA", Path(__file__).parents[2] / "shared" / "data"))
SEED_SIZE = 10


def compute_skactiveml_order(simulation: PoolSimulation) -> np.ndarray:
    """Return the pool indices in the query order of scikit-activeml, which accepts only dense arrays."""
    counts, labels = simulation.counts[simulation.pool].toarray(), simulation.labels[simulation.pool]
    revealed_labels = np.where(simulation.pool < SEED_SIZE, labels, np.nan)
    order = list(range(SEED_SIZE))
    strategy = UncertaintySampling("margin_sampling", random_state=0)
    classifier = SklearnClassifier(MultinomialNB(), classes=np.unique(labels))
    while len(order) < len(labels):
        [query] = strategy.query(counts, revealed_labels, classifier)
        revealed_labels[query] = labels[query]
        order.append(query)
    return np.array(order)


def compare_margin_sampling(dataset: Dataset, settings: CurveSettings, split: PoolSplit) -> dict[str, float]:
    """Time each library's query order on one split, including the same evaluation of its learning curve."""
    simulation = PoolSimulation(dataset, split, settings)
    checkpoints = compute_checkpoints(len(split.pool), (SEED_SIZE,))
    libraries = {
        "ras": partial(simulation.compute_naive_bayes_order, SEED_SIZE),
        "scikit-activeml": partial(compute_skactiveml_order, simulation),
    }
    row, orders, curves = {}, [], []
    for name, compute_order in libraries.items():
        start_time = time.perf_counter()
        orders.append(compute_order())
        points = simulation.compute_learning_curve(simulation.naive_bayes, orders[-1], checkpoints)
        curves.append(pd.DataFrame(points)["accuracy"])
        row |= {f"{name}, seconds": time.perf_counter() - start_time, f"{name}, accuracy": curves[-1].mean()}
    prefix_length = (orders[0] != orders[1]).argmax() or len(simulation.pool) - 1
    fitted = simulation.fit_learner(simulation.naive_bayes, orders[0][:prefix_length])
    scores = fitted.predict_scores(np.array([order[prefix_length] for order in orders]))
    return row | {
        "queries before the orders diverge": prefix_length,
        "margin difference at the divergence": np.ptp(compute_margin(scores)),
        "difference in accuracy": (curves[0] - curves[1]).mean(),
    }


def run_margin_benchmark() -> None:
    """Print the comparison with scikit-activeml on the abstracts' text and concept counts."""
    directory, settings = DATA_DIRECTORY / "medical_abstracts", compose_curve_settings()
    for name in ("abstracts.csv", "concept_counts.csv"):
        dataset = read_dataset(directory / name, directory / "abstracts.csv", settings)
        splits = draw_pool_splits(dataset, settings)
        folds = pd.DataFrame(run_tasks(name, partial(compare_margin_sampling, dataset, settings), splits, 1))
        print(f"\n{name}, per fold:\n{folds.agg(['mean', 'sem', 'min', 'max']).T.to_string()}")
        speedup = folds["scikit-activeml, seconds"].sum() / folds["ras, seconds"].sum()
        print(f"{speedup:.0f} times faster", flush=True)


def build_cleanlab_inputs(trial: RelabellingTrial, result: RoundResult) -> tuple[np.ndarray, np.ndarray]:
    """Return the acquired labels [case, reader] and out-of-sample probabilities, as cleanlab requires."""
    training = trial.training_indices
    is_acquired = np.arange(trial.reader_labels.shape[1]) < result.label_counts[training, None]
    labels = np.where(is_acquired, trial.reader_labels[training], np.nan)
    probabilities = cross_val_predict(
        DEFAULT_CLASSIFIER,
        trial.logistic.inputs[training],
        result.working_labels[training],
        method="predict_proba",
    )
    return labels[:, : result.label_counts[training].max()], probabilities


def select_by_activelab(
    trial: RelabellingTrial, matched_rounds: list[RoundResult], round_index: int, previous: RoundResult
) -> np.ndarray:
    """Select the cases with the lowest ActiveLab score, at the same cost as `matched_rounds`."""
    scores = get_active_learning_scores(*build_cleanlab_inputs(trial, previous))[0]
    ranked = trial.training_indices[scores.argsort()]
    can_relabel = previous.label_counts < trial.max_label_counts
    query_count = (matched_rounds[round_index].label_counts - previous.label_counts).sum()
    return ranked[can_relabel[ranked]][:query_count]


def aggregate_labels(
    trial: RelabellingTrial, result: RoundResult, prior_weight: float
) -> dict[str, np.ndarray]:
    """Return the training labels under each aggregation method, so that each strategy can use its best."""
    training = trial.training_indices
    votes = trial.count_votes(result.label_counts)[training]
    remaining_readers = (trial.reader_counts - result.label_counts)[training]
    prior = prior_weight * predict_reader_probabilities(trial.logistic, training, votes)
    crowdlab = get_label_quality_multiannotator(*build_cleanlab_inputs(trial, result), verbose=False)
    return {
        "working labels": result.working_labels[training],
        "predicted consensus": predict_consensus(votes, prior, remaining_readers, trial.classes).argmax(
            axis=1
        ),
        "CROWDLAB consensus": crowdlab["label_quality"]["consensus_label"].to_numpy(int),
    }


def compare_relabelling(dataset: Dataset, settings: OpinionSettings, trial_index: int) -> pd.DataFrame:
    """Return the test accuracy of each query strategy and aggregation method in one trial."""
    trial = RelabellingTrial(dataset, settings, trial_index)
    training, test = trial.training_indices, trial.test_indices
    variance_rounds = trial.run_rounds(trial.fit_logistic, trial.select_by_consensus_variance)
    baselines = {
        "random": partial(trial.select_at_random, variance_rounds, training),
        "ActiveLab": partial(select_by_activelab, trial, variance_rounds),
    }
    last_rounds = {"consensus variance": variance_rounds[-1]}
    last_rounds |= {
        name: trial.run_rounds(trial.fit_logistic, select)[-1] for name, select in baselines.items()
    }
    rows = []
    for strategy, result in last_rounds.items():
        for aggregation, labels in aggregate_labels(trial, result, settings.prior_weight).items():
            predictions = trial.logistic.fit(training, labels).predict(test)
            accuracy = np.mean(predictions == dataset.annotations.consensus[test])
            rows.append((strategy, aggregation, result.label_counts[training].sum(), accuracy))
    table = pd.DataFrame(rows, columns=["strategy", "aggregation", "labels", "accuracy"])
    return table.assign(difference=table["accuracy"] - table["accuracy"][0])


def run_activelab_benchmark() -> None:
    """Print the comparison with ActiveLab on the LIDC nodules."""
    settings = compose_opinion_settings(["label=malignancy", "classes=[[1,2],3,[4,5]]"])
    directory = DATA_DIRECTORY / "lidc"
    dataset = read_dataset(directory / "nodules.csv", directory / "readings.csv", settings)
    trials = run_tasks("trials", partial(compare_relabelling, dataset, settings), range(settings.trials), 1)
    table = summarise_estimates(
        pd.concat(trials), ["strategy", "aggregation"], ["labels", "accuracy", "difference"]
    )
    print(f"\n{format_intervals(table).to_string(index=False)}")


if __name__ == "__main__":
    benchmarks = {"margin": run_margin_benchmark, "activelab": run_activelab_benchmark}
    if set(sys.argv[1:]) - set(benchmarks):
        raise SystemExit(__doc__)
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()
