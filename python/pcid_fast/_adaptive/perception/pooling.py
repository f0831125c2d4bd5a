"""Average pooling of large pictures: in big squares at first, and finer if that loses states."""

import math
from dataclasses import replace

import numpy as np

from pcid_fast._adaptive.observations import Observations
from pcid_fast._adaptive.perception.mixture.editor import Dataset
from pcid_fast._kernels import Kernels
from pcid_fast._model.embeddings import AveragePooling
from pcid_fast._statistics import bayes
from pcid_fast._statistics.visits import Cells
from pcid_fast._types import Array, Features

_LARGE = 4096
"""Values in a picture. Smaller ones are cheap enough to read as they are."""
_COARSE = 512
"""The most values that it has at first, which is about thirteen squares a side."""
_FEWEST_PIXELS = 16
"""Along each side. Anything narrower is more likely a table than a picture."""
_FEATURES = 16
"""That are tested: those which differ most between pasts or futures."""
_MEAN_VALUES = 1 << 23
"""Bounds the memory for the means of those."""
_MARGIN = 1.3
"""The factor by which pixels must say more than squares. Both show a state that is about to be
found, and with finer pooling the states are learned anew."""


def first_pooling(shape: tuple[int, ...]) -> AveragePooling | None:
    """The rows and columns are taken to be the two neighbouring axes with the most values."""
    if math.prod(shape) <= _LARGE or len(shape) < 2:
        return None
    at = int(np.minimum(shape[:-1], shape[1:]).argmax())
    if min(shape[at : at + 2]) < _FEWEST_PIXELS:
        return None
    layout = math.prod(shape[:at]), *shape[at : at + 2], math.prod(shape[at + 2 :])
    sides = range(2, min(*shape[at : at + 2], AveragePooling.LARGEST_SIDE) + 1)
    return next(
        (each for side in sides if (each := AveragePooling(layout, side)).width <= _COARSE), None
    )


def finer_if_needed(data: Dataset) -> Observations | None:
    """With half the side, if within a state some pixel predicts what no square does."""
    stored, pooling, kernels = data.observations, data.observations.pooling, data.context.kernels
    if pooling is None or stored.featurizer is None:
        return None
    n, levels, width = stored.originals.shape
    visits = data.episodes.visits(data.labels, np.arange(-n * levels, 0) + data.labels.size)
    cells = [
        each.only(visits.states >= 0).within(kernels, visits.states)
        for each in (visits.past(kernels, True), visits.future(kernels, True))
    ]
    pixels = stored.featurizer.narrowed(stored.originals.reshape(-1, width))
    gain, rival = (
        _best_gain(kernels, each, cells, visits.episodes)
        for each in (pixels, pooling(kernels, pixels))
    )
    if not bayes.accepts("pool the pictures more finely", gain, to_beat=_MARGIN * rival):
        return None
    side = pooling.side // 2
    return stored.repooled(kernels, replace(pooling, side=side) if side > 1 else None)


def _best_gain(kernels: Kernels, table: Features, contexts: list[Cells], episodes: Array) -> float:
    """Of cutting a few features, each of which pays for having been chosen among all."""
    scores = np.sum([_contrasts(kernels, table, cells) for cells in contexts], axis=0)
    values = table[:, np.argsort(-scores, kind="stable")[:_FEATURES]].astype(np.float32, order="C")
    sides = np.vstack([each[:, None] < values.T for each in kernels.cut_points(values)])
    return max(
        float(bayes.of_cuts(kernels, sides, contexts, episodes).max()) - math.log(len(scores)), 0
    )


def _contrasts(kernels: Kernels, table: Features, cells: Cells) -> Array:
    """For each feature, the variance between the largest cells of each group."""
    sizes = np.bincount(cells.of_row + 1, minlength=len(cells.groups) + 1)[1:] * cells.comparable(2)
    chosen = np.argsort(-sizes, kind="stable")[: _MEAN_VALUES // table.shape[1]]
    chosen = chosen[sizes[chosen] > 0]
    numbers, between = np.full(len(sizes) + 1, -1), np.zeros(table.shape[1])
    numbers[chosen] = np.arange(len(chosen))
    if not len(chosen):
        return between
    sums = kernels.group_sums(table, np.arange(len(table)), numbers[cells.of_row], len(chosen))
    for group in np.unique(cells.groups[chosen]):
        here = cells.groups[chosen] == group
        own, weights = sums[here], 1 / sizes[chosen][here]
        between += weights @ np.square(own) - np.square(own.sum(axis=0)) / (1 / weights).sum()
    return between
