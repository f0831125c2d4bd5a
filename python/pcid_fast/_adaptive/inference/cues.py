"""Finds cues: symbols that, seen at any time before, predict a reward.

State merging compares futures step by step, so in a random world it cannot see a difference that
shows only much later.
"""

import numpy as np

from pcid_fast._adaptive.inference.prefix_tree import PrefixTree
from pcid_fast._statistics import bayes
from pcid_fast._statistics.visits import packed
from pcid_fast._types import Array, Doubles, Indices

_MAX_VALUES = 1 << 21
"""Visits times symbols, in one test."""
_ALIKE = 0.5
"""The cosine from which a symbol is taken for the best cue in another guise, or for its opposite."""


def best_gain(tree: PrefixTree, states: Indices) -> float:
    """Of the best cue, less the price of choosing it."""
    gains = _gains(tree, states)[0]
    return float(gains.max() - np.log(len(gains)))


def latest_cues(tree: PrefixTree, states: Indices) -> Indices | None:
    """For each node, 1 or −1 by the side that its latest cue favours, or 0 if it has seen none."""
    gains, seen, pairs, high, counts = _gains(tree, states)
    if not bayes.accepts("remember a cue", gains.max(), len(gains)):
        return None
    cues, groups = np.flatnonzero(gains > bayes.THRESHOLD), tree.kernels.number_distinct(pairs)[1]
    means = np.bincount(groups, counts * high) / np.bincount(groups, counts)
    residuals = counts * (high - means[groups])
    effects = np.stack([np.bincount(groups, residuals * seen[cue]) for cue in cues])
    effects = effects / np.linalg.norm(effects, axis=1, keepdims=True).clip(1e-9)
    cosines, sides = effects @ effects[gains[cues].argmax()], np.zeros(len(gains), np.int64)
    sides[cues] = np.sign(cosines) * (np.abs(cosines) > _ALIKE)
    latest = sides[tree.symbols] * (np.arange(len(tree)) > 0)
    for level in tree.nodes.T:
        own = level[(level >= 0) & (latest[level] == 0)]
        latest[own] = latest[tree.parents[own]]
    return latest


def _gains(tree: PrefixTree, states: Indices) -> tuple[Doubles, Array, Indices, Indices, Indices]:
    """Each symbol's gain. Then for each step whose reward varies: the symbols seen before it, its
    state and action, whether it paid well, and its count."""
    kernels, n_symbols = tree.kernels, int(tree.symbols.max()) + 1
    pairs = kernels.number_distinct(packed(states[tree.parents], tree.actions))[1]
    lows, highs = (np.bincount(pairs, each) for each in tree.counts.T)
    rows = np.flatnonzero((tree.counts * (lows * highs)[pairs, None]).ravel())
    rows = rows[:: 1 + len(rows) * n_symbols // _MAX_VALUES]
    (nodes, high), counts = np.divmod(rows, 2), tree.counts.ravel()[rows]
    seen, earlier = np.zeros((n_symbols, len(rows)), bool), tree.parents[nodes]
    while len(own := np.flatnonzero(earlier)):
        seen[tree.symbols[earlier[own]], own], earlier = True, tree.parents[earlier]
    gains = np.zeros(n_symbols)
    if len(rows):
        cells = bayes.cells_of(kernels, high, pairs[nodes])
        gains = bayes.log_factors(kernels, seen, cells, 0, counts)[:, 0]
    return gains, seen, pairs[nodes], high, counts
