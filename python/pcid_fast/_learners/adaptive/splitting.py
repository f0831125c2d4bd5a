"""Tests whether a cluster is one state: whether its looks say anything of its past or future."""

import functools
import math
from collections.abc import Iterable

import numpy as np

from pcid_fast._learners.adaptive import held_out
from pcid_fast._learners.adaptive.visits import Evidence
from pcid_fast._learners.learner import Tools
from pcid_fast._types import Array, Indices, Singles

SMALLEST_STATE = 3

_ODDS = 7.0
"""The log Bayes factor that a cut needs, beyond the price of having tried many."""
_COMPONENTS = 6
_PREDICTIONS = 3
_FEWEST_TO_SPLIT = 12
_FEWEST_TO_REGRESS = 100
_MOST_CELLS = 64


def find_cut(tools: Tools, sample: Evidence, caution: float = 1) -> Array | None:
    """One side of a convincing cut through the observations, if there is one."""
    if len(sample) < _FEWEST_TO_SPLIT:
        return None
    scaled = tools.kernels.standardise(sample.features)[0]
    probes = np.concatenate([scaled, _components(tools, scaled, _COMPONENTS)], axis=1)
    side = _best_cut(tools, sample, probes, caution * (math.log(probes.shape[1]) + _ODDS))
    if side is None and (predictions := _predictions(tools, sample, scaled)):
        # Each row helps to predict the others, which can double the evidence that chance gives.
        side = _best_cut(tools, sample, np.hstack(predictions), caution * 2 * _ODDS)
    return side


def all_pure(
    tools: Tools, sample: Evidence, labels: Indices, clusters: Iterable[int], caution: float = 1
) -> bool:
    return all(
        find_cut(tools, sample[np.flatnonzero(labels == each)], caution) is None
        for each in clusters
    )


def difference(tools: Tools, sample: Evidence, rows: Array, side: Array) -> float:
    """The log Bayes factor for two groups of `rows` differing in their past or future."""
    contexts = sample.past[rows], sample.future[rows], sample.future_actions
    return float(tools.kernels.score_cuts(side[rows, None], *contexts)[1][0])


def split(tools: Tools, sample: Evidence, labels: Indices, limit: int) -> Indices:
    """Cuts clusters until each passes the test, or until there are more than `limit`."""
    labels, count = labels.copy(), int(labels.max()) + 1
    pending = list(range(count))
    while pending and count <= limit:
        rows = np.flatnonzero(labels == pending[0])
        side = find_cut(tools, sample[rows])
        if side is None:
            pending.pop(0)
        else:
            labels[rows[side]] = count
            pending += [pending.pop(0), count]
            count += 1
    return labels


def _best_cut(tools: Tools, sample: Evidence, probes: Singles, bar: float) -> Array | None:
    thresholds, evidence = tools.kernels.score_cuts(probes, *sample.cells)
    best = evidence.argmax()
    side = probes[:, best] > thresholds[best]
    smaller = min(np.count_nonzero(side), np.count_nonzero(~side))
    return side if evidence[best] > bar and smaller >= SMALLEST_STATE else None


def _components(tools: Tools, centred: Singles, most: int) -> Singles:
    start = _start_directions(centred.shape[1], min(most, *centred.shape))
    return tools.kernels.principal_scores(centred, start)


@functools.lru_cache(maxsize=32)
def _start_directions(width: int, count: int) -> Singles:
    """Any in general position will do."""
    return np.random.default_rng(0).standard_normal((width, count), np.float32)


def _predictions(tools: Tools, sample: Evidence, scaled: Singles) -> list[Singles]:
    """The main directions of held-out predictions of the past, and of the future."""
    linear = tools.regressor == "linear"
    if len(sample) < (2.5 * sample.features.shape[1] + 20 if linear else _FEWEST_TO_REGRESS):
        return []
    past = _surprises(sample.past, np.zeros(sample.past.max() + 1, np.int64))
    future = _surprises(sample.future, sample.future_actions)
    targets = np.hstack([past, future])
    if targets.shape[1] == 0:
        return []
    # Folds, because leaving one out lets a row's own target split up identical observations.
    if linear:
        predicted = held_out.cross_fitted_linear(tools, scaled, targets, folds=3)
    else:
        predicted = held_out.cross_fitted(tools, sample.features, targets, folds=2)
    predicted -= np.full(len(predicted), 1 / len(predicted), np.float32) @ predicted
    blocks = predicted[:, : past.shape[1]], predicted[:, past.shape[1] :]
    return [_components(tools, block, _PREDICTIONS) for block in blocks if block.shape[1]]


def _surprises(cells: Indices, groups: Indices) -> Singles:
    """Indicators of the commonest cells, less their chance within their group, of like variance."""
    counts = np.bincount(cells + 1, minlength=len(groups) + 1)[1:]
    chances = counts / np.maximum(np.bincount(groups, counts)[groups], 1)
    useful = np.flatnonzero((counts >= SMALLEST_STATE) & (chances < 1))
    useful = useful[np.argsort(-counts[useful], kind="stable")[:_MOST_CELLS]]
    if len(useful) == 0:
        return np.zeros((len(cells), 0), np.float32)
    by_cell = np.zeros((len(groups) + 1, len(useful)), np.float32)  # The last is for the unknown.
    by_cell[:-1] = (groups[:, None] == groups[useful]) * -chances[useful]
    by_cell[useful, np.arange(len(useful))] += 1
    by_cell *= np.sqrt(len(cells) / counts[useful] / len(useful))
    return by_cell.take(cells, axis=0)
