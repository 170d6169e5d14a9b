"""Cross-validation for the companion tools: stratified group folds, and parallel execution of tasks."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np
from joblib import parallel_config
from sklearn import config_context
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import threadpool_limits

from ras.arrays import Array
from ras.progress import track_progress

ProgressCallback = Callable[[float], None]  # receives the completed fraction of the tasks


def draw_folds(labels: Array, groups: Array, fold_count: int, rng: np.random.Generator) -> Array:
    """Assign rows to random folds, stratified by label.

    Args:
        labels: Class indices, shape [row].
        groups: Shape [row]. Rows of the same group are in the same fold.
        fold_count: The number of folds.
        rng: The source of randomness.

    Returns:
        Fold indices, shape [row].

    Raises:
        ValueError: If every class has fewer than `fold_count` rows.
    """
    is_grouped = len(np.unique(groups)) < len(groups)
    splitter_class = StratifiedGroupKFold if is_grouped else StratifiedKFold
    splitter = splitter_class(fold_count, shuffle=True, random_state=int(rng.integers(2**32)))
    folds = np.full(len(groups), -1)
    # scikit-learn warns when a rare class cannot be in every fold.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        splits = splitter.split(labels, labels, groups if is_grouped else None)
        for fold, (_, test_rows) in zip(rng.permutation(fold_count), splits, strict=True):
            folds[test_rows] = fold
    return folds


def run_tasks[Task, Result](
    description: str,
    run_task: Callable[[Task], Result],
    tasks: Sequence[Task],
    job_count: int,
    on_progress: ProgressCallback | None = None,
) -> list[Result]:
    """Return `run_task(task)` for each of `tasks`, in order, and show progress.

    Args:
        description: The label of the progress display.
        run_task: Must be picklable if `job_count` exceeds 1.
        tasks: The argument of each call.
        job_count: The number of single-threaded worker processes; 1 runs in this process.
        on_progress: Called after each task.
    """
    # The fits are so small that thread contention and input validation would take much of their time.
    with (
        threadpool_limits(1),
        parallel_config("loky", inner_max_num_threads=1),
        config_context(assume_finite=True, skip_parameter_validation=True),
    ):
        pending_results = Parallel(job_count, return_as="generator")(map(delayed(run_task), tasks))
        results = []
        for index, result in zip(track_progress(description, len(tasks)), pending_results, strict=True):
            results.append(result)
            if on_progress:
                on_progress((index + 1) / len(tasks))
        return results
