"""Chart layouts for a region's top features: a t-SNE embedding, and an axis order by Louvain community."""

import networkx
import numpy as np
from sklearn.manifold import TSNE
from threadpoolctl import threadpool_limits

from ras.arrays import Array

BARNES_HUT_MIN_VISITS = 150  # below this, exact t-SNE is faster


def compute_tsne_embedding(values: Array) -> Array:
    """Embed standardised `values` of shape [visit, feature] in shape [visit, 2]."""
    if not values.any():
        return np.zeros((len(values), 2))
    tsne = TSNE(
        perplexity=min(30, (len(values) - 1) / 3),
        init="pca" if values.shape[1] > 1 else "random",
        method="exact" if len(values) < BARNES_HUT_MIN_VISITS else "barnes_hut",
        max_iter=500,
        random_state=0,
    )
    with threadpool_limits(1):
        return np.asarray(tsne.fit_transform(values))


def order_by_community(correlation: Array) -> list[int]:
    """Return feature indices grouped by Louvain community, in their original order within each.

    Args:
        correlation: Shape [feature, feature]. Its absolute values are the edge weights.
    """
    edge_weights = np.abs(np.nan_to_num(correlation)) * (1 - np.eye(len(correlation)))
    graph = networkx.from_numpy_array(edge_weights)
    communities = sorted(map(sorted, networkx.community.louvain_communities(graph, seed=0)))
    return [feature for community in communities for feature in community]
