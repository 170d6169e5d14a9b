"""The CART trees of Riely et al.: fitting, the grid search over node sizes, and formatting as text."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from ras.arrays import Array
from ras.labels.preprocessing import DesignMatrix

MAX_DEPTH = 30
# The published grid of `min_samples_split` and `min_samples_leaf`.
MIN_PARENT_SIZES = range(10, 251, 10)
MIN_CHILD_SIZES = range(2, 59, 4)
NO_CHILD = -1  # scikit-learn's child index of a leaf


def fit_decision_tree(
    inputs: DesignMatrix, labels: Array, min_parent_size: int, min_child_size: int
) -> DecisionTreeClassifier:
    """Fit a deterministic tree to `inputs`, shape [case, feature], and `labels`, shape [case]."""
    tree = DecisionTreeClassifier(
        max_depth=MAX_DEPTH,
        min_samples_split=min_parent_size,
        min_samples_leaf=min_child_size,
        random_state=0,
    )
    return tree.fit(inputs, labels)


def score_size_grid(
    inputs: DesignMatrix, labels: Array, validation_inputs: DesignMatrix, validation_labels: Array
) -> pd.Series:
    """Return the validation accuracy of each pair of minimum node sizes.

    A larger parent size only truncates a tree, so one fit per child size covers all parent sizes.

    Args:
        inputs: Shape [training case, feature].
        labels: Shape [training case].
        validation_inputs: Shape [validation case, feature].
        validation_labels: Shape [validation case].

    Returns:
        Accuracy indexed by (`parent`, `child`), descending, so that `argmax` prefers the smallest tree.
    """
    accuracies = {}
    for child_size in MIN_CHILD_SIZES:
        tree = fit_decision_tree(inputs, labels, MIN_PARENT_SIZES[0], child_size)
        nodes, paths = tree.tree_, tree.decision_path(validation_inputs)
        node_predictions = tree.classes_[nodes.value[:, 0].argmax(axis=1)]
        for parent_size in MIN_PARENT_SIZES:
            is_terminal = (nodes.n_node_samples < parent_size) | (nodes.children_left == NO_CHILD)
            # Node indices increase along a path, so its first terminal node has the lowest index.
            terminal_nodes = np.where(is_terminal[paths.indices], paths.indices, nodes.node_count)
            leaves = np.minimum.reduceat(terminal_nodes, paths.indptr[:-1])
            accuracies[parent_size, child_size] = np.mean(node_predictions[leaves] == validation_labels)
    return pd.Series(accuracies, name="accuracy").rename_axis(["parent", "child"]).sort_index(ascending=False)


def format_tree(
    tree: DecisionTreeClassifier, feature_names: Sequence[str], class_names: Sequence[str]
) -> str:
    """Return one indented line per node. A subtree that predicts a single class is shown as a leaf."""
    nodes = tree.tree_

    def collect_predictions(node: int) -> set[int]:
        if nodes.children_left[node] == NO_CHILD:
            return {tree.classes_[nodes.value[node, 0].argmax()]}
        return collect_predictions(nodes.children_left[node]) | collect_predictions(
            nodes.children_right[node]
        )

    def format_subtree(node: int, condition: str, depth: int) -> Iterator[str]:
        line = f"{'  ' * depth}{condition} ({nodes.n_node_samples[node]})"
        predictions = collect_predictions(node)
        if len(predictions) == 1:
            yield f"{line} → {class_names[predictions.pop()]}"
            return
        yield line
        for operator, children in {"≤": nodes.children_left, ">": nodes.children_right}.items():
            split = f"{feature_names[nodes.feature[node]]} {operator} {nodes.threshold[node]:.4g}"
            yield from format_subtree(children[node], split, depth + 1)

    return "\n".join(format_subtree(0, "all", 0))
