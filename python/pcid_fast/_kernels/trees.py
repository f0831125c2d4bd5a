"""The NumPy twin of the boosted trees. It grows all the nodes of one depth together."""

import numpy as np

from pcid_fast._types import Array, Doubles, Indices

TREE_BINS = 32
_TREES, _DEPTH, _STEP, _FEWEST_IN_LEAF, _CLEARLY_MORE = 15, 4, 0.3, 20, 1 + 1e-9
"""As trees.cpp explains them."""


def _best_splits(cells: Indices, residuals: Doubles, nodes: Indices, count: int) -> Indices:
    """For each node, a feature and its last low bin. Where no split gains, all bins are low."""
    width = cells.shape[1]
    keys, size = (cells + nodes[:, None] * width * TREE_BINS).ravel(), count * width * TREE_BINS
    sums, low = (
        np.bincount(keys, each, size).reshape(count, width, -1).cumsum(axis=2)
        for each in (residuals.repeat(width), None)
    )
    high = low[..., -1:] - low
    excess = sums - low * (sums[..., -1:] / low[..., -1:].clip(1))
    gains = excess**2 / (low * high).clip(1) * (np.minimum(low, high) >= _FEWEST_IN_LEAF)
    gains = gains.reshape(count, -1)
    most = gains.max(axis=1)
    best = np.where(
        most > 0, (_CLEARLY_MORE * gains >= most[:, None]).argmax(axis=1), TREE_BINS - 1
    )
    return np.stack(np.divmod(best, TREE_BINS))


class TreeKernels:
    def boosted_trees(self, training: Array, targets: Doubles, testing: Array, /) -> Doubles:
        bins, n = np.vstack([training, testing]), len(training)
        cells = training + TREE_BINS * np.arange(training.shape[1])
        rows, predictions = np.arange(len(bins)), np.full(len(bins), targets.mean())
        for _ in range(_TREES):
            nodes, residuals = np.zeros(len(bins), np.int64), targets - predictions[:n]
            for depth in range(_DEPTH):
                features, last_bins = _best_splits(cells, residuals, nodes[:n], 2**depth)[:, nodes]
                nodes = 2 * nodes + (bins[rows, features] > last_bins)
            sums, sizes = (np.bincount(nodes[:n], each, 2**_DEPTH) for each in (residuals, None))
            predictions += _STEP * (sums / sizes.clip(1))[nodes]
        return predictions[n:]
