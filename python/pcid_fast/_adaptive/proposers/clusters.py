"""Clusters of observations, found without labels.

With hundreds of start states one action says too little to cut any of them off. Their observations
may still fall into tight clusters, which are states if the actions move episodes between them.
"""

import numpy as np

from pcid_fast._model.filtering import Classifier
from pcid_fast._statistics.context import Context
from pcid_fast._types import Features, Indices

_STEPS = 5
"""Of k-means. Well-separated clusters settle in these, and others are of no use."""


def clusters(
    context: Context, table: Features, rows: Indices, count: int, others: Indices
) -> Indices:
    """The cluster of each of `others`, from k-means on the angles of `rows` about their mean.

    Angles do not favour large clusters, whose means are shorter for holding less noise.
    """
    kernels = context.kernels
    centre = kernels.group_sums(table, rows, np.zeros_like(rows), 1) / len(rows)

    def nearest(means: Features, chosen: Indices) -> Indices:
        axes = means - centre
        axes /= np.linalg.norm(axes, axis=1, keepdims=True).clip(1e-300)
        best = Classifier.of(axes, -axes @ centre[0]).best(kernels, table, chosen, 1)
        return best.states[:, 0].astype(np.int64)

    means = table[context.rng.choice(rows, count, replace=False)]
    for _ in range(_STEPS - 1):
        labels = nearest(means, rows)
        sizes = np.bincount(labels, minlength=count).clip(1)
        means = kernels.group_sums(table, rows, labels, count) / sizes[:, None]
    return nearest(means, others)
