"""Proposes to remember a cue: looks that, seen at any time before, predict a reward.

Merging compares futures step by step, so in a random world it cannot see a difference that shows
only much later.
"""

import numpy as np

from pcid_fast._adaptive.memory.histories import Histories
from pcid_fast._statistics import judge
from pcid_fast._statistics.visits import packed
from pcid_fast._types import Indices

_MOST_VALUES = 1 << 21
"""Visits times looks, in one test."""
_ALIKE = 0.5
"""The cosine from which a look is taken for the best cue in another guise, or for its opposite."""


def latest_cues(tree: Histories, states: Indices) -> Indices | None:
    """For each node, 1 or −1 by the side that its latest cue favours, or 0 if it has seen none."""
    kernels, n_looks = tree.kernels, int(tree.looks.max()) + 1
    pairs = kernels.number_distinct(packed(states[tree.parents], tree.actions))[1]
    low, high = (np.bincount(pairs, each) for each in tree.counts.T)
    rows = np.flatnonzero((tree.counts * (low * high)[pairs, None]).ravel())
    if not len(rows):
        return None
    rows = rows[:: 1 + len(rows) * n_looks // _MOST_VALUES]
    (nodes, paid), counts = np.divmod(rows, 2), tree.counts.ravel()[rows]
    seen, earlier = np.zeros((n_looks, len(rows)), bool), tree.parents[nodes]
    while len(own := np.flatnonzero(earlier)):
        seen[tree.looks[earlier[own]], own], earlier = True, tree.parents[earlier]
    gains = judge.gains(kernels, seen, judge.cells_of(kernels, paid, pairs[nodes]), 0, counts)[:, 0]
    if not judge.accepts("remember a cue", gains.max(), n_looks):
        return None
    cues, groups = np.flatnonzero(gains > judge.ODDS), kernels.number_distinct(pairs[nodes])[1]
    surprises = counts * (
        paid - (np.bincount(groups, counts * paid) / np.bincount(groups, counts))[groups]
    )
    effects = np.stack([np.bincount(groups, surprises * seen[cue]) for cue in cues])
    effects = effects / np.linalg.norm(effects, axis=1, keepdims=True).clip(1e-9)
    cosines, sides = effects @ effects[gains[cues].argmax()], np.zeros(n_looks, np.int64)
    sides[cues] = np.sign(cosines) * (np.abs(cosines) > _ALIKE)
    latest = sides[tree.looks] * (np.arange(len(tree)) > 0)
    for level in tree.nodes.T:
        own = level[(level >= 0) & (latest[level] == 0)]
        latest[own] = latest[tree.parents[own]]
    return latest
