"""Splits one state in two, where its observations predict their past or their future.

A probe is a projection of the observations, and a cut is a threshold on a probe.
"""

import math
from typing import NamedTuple

import numpy as np

from pcid_fast._adaptive.perception.mixture.noise import Noise, principal_axes
from pcid_fast._kernels import Kernels
from pcid_fast._kernels.discovery import unit_columns
from pcid_fast._statistics import bayes
from pcid_fast._statistics.context import Context
from pcid_fast._statistics.visits import Cells, Visits
from pcid_fast._types import Array, Indices, Singles

_MIN_VISITS = 12
"""Even a perfect cut of fewer could not pass the test."""
_ALWAYS_PROBED = 8
"""States in each search. Probes find a fainter mixture than an analysis of variance does."""
_MIXED_DEVIATIONS = 3.0
"""In that analysis, for any other state to be probed. Chance gives it one time in 700."""
_COMPONENTS = 3
"""Principal axes that are cut, of each kind. Later searches reach the others."""
_EXEMPLARS = 4
"""Visits whose likeness is cut, of each kind. They show a state too rare for a component."""
_PROBES_TESTED = 12
"""Of each kind, the most that get a Bayes factor, which is the slow part."""
_PROMISING = 2 * bayes.THRESHOLD
"""The excess χ² that a probe needs for that. χ² is about twice a gain."""
_LEAST_VARIANCE = 0.1
"""In the noise's units. Keeps a nearly constant probe from looking promising."""
_FRESH_SHARE = 0.9
"""Of a cut's visits, that no better cut has taken. Overlapping cuts describe the same state."""


class _Cut(NamedTuple):
    gain: float
    side: Array
    contexts: list[Cells]
    price: float
    """Of naming it among all that were tried. The gain has paid it."""


def most_mixed(
    kernels: Kernels, visits: Visits, residuals: Singles, noise: Noise, by_level: bool
) -> Indices:
    """The states whose mean differs most between pasts or futures.

    This analysis of variance takes one pass over all states, and spares most of them the probes.
    """
    states, count = visits.states, int(visits.states.max()) + 1
    if count <= _ALWAYS_PROBED:
        return np.arange(count)
    scores = np.zeros(count)
    spreads = np.bincount(states, noise.squared_lengths(residuals), count).clip(1e-30)
    spreads /= np.bincount(states, minlength=count).clip(1)
    for cells in visits.contexts(kernels, by_level):
        cells = cells.within(kernels, states)
        contrasts = kernels.cell_contrasts(residuals, cells.of_row, cells.groups, 2)
        owners = states[cells.examples[cells.comparable(2)]]
        excess = np.bincount(owners, noise.squared_lengths(contrasts) / spreads[owners] - 1, count)
        freedom = np.bincount(owners, minlength=count).clip(1)
        scores = np.maximum(scores, excess * np.sqrt(noise.dimensions / (2 * freedom)))
    ranked = np.argsort(-scores, kind="stable")
    return np.sort(ranked[: max(_ALWAYS_PROBED, np.count_nonzero(scores > _MIXED_DEVIATIONS))])


def find_splits(
    context: Context, visits: Visits, residuals: Singles, noise: Noise, levels_differ: bool
) -> list[Indices]:
    """Groups of the visits that a convincing cut sets apart, the best first.

    Args:
        residuals: Their observations less their mean, in the noise's scales.
        levels_differ: Whether the level itself says something of the past and the future.
    """
    kernels = context.kernels
    if len(visits) < _MIN_VISITS or not residuals.any():
        return []
    whitened = noise.whiten(residuals)
    unsupervised = _unsupervised_probes(context, residuals, whitened)
    training = (visits.episodes + context.rng.integers(2)) % 2 == 0
    cuts: list[_Cut] = []
    for by_level in (True, False) if visits.spans_levels and not levels_differ else (True,):
        contexts = visits.contexts(kernels, by_level)
        supervised = _supervised_axes(context, whitened, [each.only(training) for each in contexts])
        probes = [
            (residuals, slice(None), contexts),
            (unsupervised, slice(None), contexts),
            (whitened @ supervised, ~training, [each.only(~training) for each in contexts]),
        ]
        for values, tested, cells in probes:
            if len(promising := _promising(context, values, cells)):
                sides = _cut(context, values[:, promising], tested)
                price = math.log(2 * len(probes) * values.shape[1])
                gains = bayes.of_cuts(kernels, sides, cells, visits.episodes) - price
                cuts += [_Cut(*each, cells, price) for each in zip(gains, sides, strict=True)]
    cuts.sort(key=lambda cut: -cut.gain)
    return _disjoint(context, visits, [e for e in cuts if e.gain > bayes.THRESHOLD] or cuts[:1])


def _unsupervised_probes(context: Context, residuals: Singles, whitened: Singles) -> Singles:
    """Principal components, and the likeness to a few visits, before and after whitening."""
    lengths = np.einsum("ij,ij->i", whitened, whitened)
    strangest = np.argsort(-lengths, kind="stable")[:_EXEMPLARS]
    exemplars, probes = (context.rng.integers(len(lengths), size=_EXEMPLARS), strangest), []
    for rows, chosen in zip((residuals, whitened), exemplars, strict=True):
        leading = principal_axes(context, rows, _COMPONENTS)
        values = rows @ np.hstack([leading, unit_columns(rows[chosen].T)])
        # A visit's likeness to itself would stretch the range in which a cut is sought.
        own = chosen, leading.shape[1] + np.arange(len(chosen))
        values[own] = -np.inf
        values[own] = [values[:, column].max() for column in own[1]]
        probes.append(values)
    return np.hstack(probes)


def _supervised_axes(context: Context, whitened: Singles, contexts: list[Cells]) -> Singles:
    """The directions in which the cells' means differ most: PCID's regression, of reduced rank."""
    contrasts = np.vstack(
        [context.kernels.cell_contrasts(whitened, each.of_row, each.groups, 1) for each in contexts]
    )
    if not len(contrasts):
        return np.zeros((whitened.shape[1], 0), np.float32)
    return principal_axes(context, contrasts, _COMPONENTS)


def _promising(context: Context, values: Singles, contexts: list[Cells]) -> Indices:
    """The few columns whose means differ most between cells, by an analysis of variance."""
    scores = np.zeros(values.shape[1])
    if not len(scores):
        return np.zeros(0, np.int64)
    squares = np.einsum("ij,ij->j", values, values) / len(values)
    means = np.full(len(values), 1 / len(values), np.float32) @ values
    variances = np.maximum(squares - np.square(means), _LEAST_VARIANCE)
    for cells in contexts:
        contrasts = context.kernels.cell_contrasts(values, cells.of_row, cells.groups, 2)
        if count := len(contrasts):
            ratios = np.square(contrasts) / variances
            spread_out = ratios.sum(axis=0) - count - 2 * math.sqrt(2 * count)
            scores += np.maximum(spread_out, ratios.max(axis=0) - 2 * math.log(count)).clip(0)
    best = np.argsort(-scores, kind="stable")[:_PROBES_TESTED]
    return best[scores[best] > _PROMISING]


def _cut(context: Context, values: Singles, tested: Array | slice) -> Array:
    """Two rows of marks for each column. The smaller side is marked, among the tested rows."""
    own = np.ascontiguousarray(values[tested])
    above = np.vstack([own.T.copy() > each[:, None] for each in context.kernels.cut_points(own)])
    above ^= 2 * np.count_nonzero(above, axis=1, keepdims=True) > len(own)
    sides = np.zeros((len(above), len(values)), bool)
    sides[:, tested] = above
    return sides


def _disjoint(context: Context, visits: Visits, cuts: list[_Cut]) -> list[Indices]:
    """Each cut after the best must pass the test among the visits that are left."""
    left, found = np.ones(len(visits), bool), list[Indices]()
    for gain, side, contexts, price in cuts:
        if len(rows := np.flatnonzero(side & left)) < _FRESH_SHARE * np.count_nonzero(side):
            continue
        if found and gain > bayes.THRESHOLD:
            cells = [each.only(left) for each in contexts]
            gain = bayes.of_cuts(context.kernels, side[None], cells, visits.episodes)[0] - price
        proposal = f"split {len(rows)} of {len(visits)} visits from state {visits.states[0]}"
        if bayes.accepts(proposal, gain):
            left[rows] = False
            found.append(rows)
    return found
