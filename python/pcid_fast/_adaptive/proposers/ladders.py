"""Cuts one state's visits at every gap of a feature, as when states lie in a row.

Cuts in two would leave slices that touch, since the states still missing swell the noise between.
"""

import numpy as np

from pcid_fast._kernels import Kernels
from pcid_fast._statistics import judge
from pcid_fast._statistics.visits import Visits
from pcid_fast._types import Array, Indices, Singles

_FEWEST_RUNGS = 3
"""Two are a plain cut."""
_FEWEST_VISITS = 6
"""On a rung. Fewer are the tail of another."""
_GAP = 6.0
"""Times the usual spacing of the values around it. The tail of a Gaussian seldom reaches that."""
_STRAYS = 0.002
"""The share of the visits that may lie in a gap."""
_FEATURES = 3
"""That are tried: those which differ most between the two sides of a cut."""
_IN_A_ROW = 2 / 3
"""The share of the rungs' variance along one axis. Three at right angles have half."""


def rungs(
    kernels: Kernels, visits: Visits, residuals: Singles, side: Indices, by_level: bool
) -> list[Indices]:
    """Groups of the visits, if they say more than the cut that set `side` apart. One is left."""
    cut = np.bincount(side, minlength=len(visits))
    features = np.argsort(-np.abs(residuals[side].mean(axis=0)), kind="stable")[:_FEATURES]
    labels = max((_between_gaps(residuals[:, each]) for each in features), key=np.max)
    if (count := int(labels.max()) + 1) < _FEWEST_RUNGS:
        return []
    sums = kernels.group_sums(residuals, np.arange(len(labels)), labels, count)
    means = sums / np.sqrt(np.bincount(labels).clip(1))[:, None]
    if np.linalg.eigvalsh(products := means @ means.T)[-1] < _IN_A_ROW * products.trace():
        return []
    gain, rival = (judge.from_neighbours(kernels, e, visits, by_level) for e in (labels, cut))
    if not judge.accepts(f"cut state {visits.states[0]} in {count}", gain, to_beat=rival):
        return []
    return sorted((np.flatnonzero(labels == each) for each in range(count)), key=len)[:-1]


def _between_gaps(values: Singles) -> Array:
    """For each value, the number of gaps below it."""
    ordered, reach = np.sort(values), 2 + int(_STRAYS * len(values))
    spacings = ordered[reach:] - ordered[:-reach]
    dense = np.flatnonzero(spacings <= _GAP * np.median(spacings))
    runs = np.split(dense, np.flatnonzero(np.diff(dense) > 1) + 1)
    runs = [each for each in runs if len(each) + reach >= _FEWEST_VISITS + 2 * (reach - 2)]
    ends = np.array([ordered[[each[0], each[-1] + reach]] for each in runs]).reshape(-1, 2)
    return np.searchsorted((ends[:-1, 1] + ends[1:, 0]) / 2, values)
