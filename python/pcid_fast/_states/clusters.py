"""Clusters of looks, found without labels.

With hundreds of start states one action says too little to split any of them off. Their looks may
still fall into tight clusters, which are states if the actions move episodes between them.
"""

import numpy as np

from pcid_fast._model.embeddings import Linear
from pcid_fast._states.visits import transition_keys
from pcid_fast._tuning import Context
from pcid_fast._types import Array, Features, Indices


def cluster_looks(context: Context, table: Features, rows: Indices, count: int) -> Linear:
    """Scores for each cluster, from k-means on the angle about the overall mean.

    Angles do not favour large clusters, whose means are shorter for holding less noise.
    """
    kernels, everything = context.kernels, np.zeros_like(rows)
    centre = kernels.group_sums(table, rows, everything, 1) / len(rows)
    means = table[context.rng.choice(rows, count, replace=False)]
    for _ in range(context.tuning.clustering_steps):
        axes = means - centre
        axes /= np.linalg.norm(axes, axis=1, keepdims=True).clip(1e-300)
        bias = (-axes @ centre[0]).astype(np.float32)
        head = Linear(np.ascontiguousarray(axes.T, np.float32), bias)
        labels = kernels.best_two(table, rows, head.weights, head.bias)[0]
        sizes = np.bincount(labels, minlength=count).clip(1)
        means = kernels.group_sums(table, rows, labels, count) / sizes[:, None]
    return head


def control(labels: Array, actions: Array) -> float:
    """How much likelier two steps from one label are to end alike, if they took the same action."""
    known = (labels[:, :-1] >= 0) & (labels[:, 1:] >= 0)
    now, then, taken = (
        each[known].astype(np.int64) for each in (labels[:, :-1], labels[:, 1:], actions)
    )

    def others_with_the_same(*columns: Indices) -> Indices:
        _, places, counts = np.unique(transition_keys(now, *columns), False, True, True)
        return counts[places] - 1

    same, alike = others_with_the_same(taken), others_with_the_same(taken, then)
    different, alike_anyway = others_with_the_same() - same, others_with_the_same(then) - alike
    gains = alike / same.clip(1) - alike_anyway / different.clip(1)
    return float(gains[(same > 0) & (different > 0)].sum() / max(1, len(gains)))
