"""Tests whether a class is one state: whether its looks say anything of its past or its future."""

import math

import numpy as np

from pcid_fast._kernels.discovery import unit_columns
from pcid_fast._states.noise import Noise
from pcid_fast._states.visits import Cells, Visits
from pcid_fast._tuning import Context
from pcid_fast._types import Array, Doubles, Indices, Singles

Sides = Array
"""Booleans, with a row for each visit and a column for each cut."""


def find_cuts(
    context: Context,
    visits: Visits,
    residuals: Singles,
    noise: Noise,
    drift: Singles | None,
    levels_differ: bool,
) -> list[Indices]:
    """Groups of one class's visits that a convincing cut sets apart, the best first.

    Args:
        residuals: The visits' observations less their mean, in the noise's scales.
        drift: What the level alone adds to those, for each level. None if there is only one.
        levels_differ: Whether the level itself says something of the past and the future.
    """
    tuning = context.tuning
    if len(visits) < tuning.fewest_to_split or not residuals.any():
        return []
    whitened = noise.whiten(residuals)
    blind, blind_axes = _blind_probes(context, residuals, whitened)
    teaching = (visits.episodes + context.rng.integers(2)) % 2 == 0
    odds, sides = [], []
    for by_level in (True,) if drift is None or levels_differ else (True, False):
        contexts = [
            visits.past(context.kernels, by_level),
            visits.future(context.kernels, by_level),
        ]
        taught_axes = _taught_axes(context, whitened, [each.only(teaching) for each in contexts])
        probes = [
            (residuals, slice(None), contexts),
            (blind, slice(None), contexts),
            (whitened @ taught_axes, ~teaching, [each.only(~teaching) for each in contexts]),
        ]
        clocks: list[Array | None] = [None] * len(probes)
        if drift is not None and not by_level:
            turned = noise.whiten(drift)
            clocks = [drift, np.hstack([drift @ blind_axes[0], turned @ blind_axes[1]])]
            clocks.append(turned @ taught_axes)
        for (values, judged, cells), clock in zip(probes, clocks, strict=True):
            timeless = values if clock is None else values - clock[visits.levels]
            promising = _promising(context, timeless, cells)
            if len(promising):
                cuts = _cut(context, values[:, promising], judged)
                price = tuning.split_odds + math.log(2 * values.shape[1])
                odds.append(evidence(context, cuts, cells, visits.episodes) - price)
                sides.append(cuts)
    return _disjoint(context, np.hstack(sides), np.hstack(odds)) if odds else []


def evidence(context: Context, sides: Sides, contexts: list[Cells], episodes: Indices) -> Doubles:
    """The log Bayes factor for the two sides of each cut differing in their past or future.

    Visits of one episode that fall on one side together, as they do when the cut follows a
    distractor that persists, count as fewer.
    """
    kernels, marks = context.kernels, np.ascontiguousarray(sides).view(np.uint8)
    total = np.sum([kernels.cut_evidence(marks, each.of_row, each.groups) for each in contexts], 0)
    distinct, owners = kernels.number_distinct(episodes)
    if len(distinct) == len(episodes) or not total.any():
        return total
    hits = kernels.group_sums(marks, np.arange(len(owners)), owners, len(distinct))
    shares = hits.sum(axis=0) / len(owners)
    scatter = np.square(hits - np.bincount(owners)[:, None] * shares).sum(axis=0)
    return total / np.maximum(scatter / np.maximum(len(owners) * shares * (1 - shares), 1), 1)


def _blind_probes(
    context: Context, residuals: Singles, whitened: Singles
) -> tuple[Singles, tuple[Singles, Singles]]:
    """Coordinates chosen from looks alone, and their axes before and after whitening.

    They are the principal components, and the likeness to a few of the visits.
    """
    tuning, n = context.tuning, len(residuals)
    lengths = np.einsum("ij,ij->i", whitened, whitened)
    count = min(tuning.exemplars, n)
    strange = np.flatnonzero(lengths >= np.partition(lengths, -count)[-count])
    strangest = strange[np.argsort(-lengths[strange], kind="stable")[:count]]
    exemplars = strangest, context.rng.integers(n, size=tuning.exemplars)
    probes, axes = [], []
    for rows, chosen in zip((residuals, whitened), exemplars[::-1], strict=True):
        leading = principal_axes(context, rows, tuning.components)
        axes.append(np.hstack([leading, unit_columns(rows[chosen].T)]))
        probes.append(rows @ axes[-1])
        # A visit's likeness to itself would stretch the range in which a cut is looked for.
        own = chosen, leading.shape[1] + np.arange(len(chosen))
        probes[-1][own] = -np.inf
        probes[-1][own] = [probes[-1][:, column].max() for column in own[1]]
    return np.hstack(probes), (axes[0], axes[1])


def _taught_axes(context: Context, whitened: Singles, contexts: list[Cells]) -> Singles:
    """The directions in which the cells' means differ most: PCID's regression, of reduced rank."""
    contrasts = np.vstack(
        [context.kernels.cell_contrasts(whitened, each.of_row, each.groups, 1) for each in contexts]
    )
    if not len(contrasts):
        return np.zeros((whitened.shape[1], 0), np.float32)
    return principal_axes(context, contrasts, context.tuning.components)


def principal_axes(context: Context, rows: Singles, most: int) -> Singles:
    start = context.rng.standard_normal((rows.shape[1], min(most, *rows.shape)), np.float32)
    return context.kernels.principal_axes(rows, start)


def _promising(context: Context, values: Singles, contexts: list[Cells]) -> Indices:
    """The few columns whose means differ most between cells, by an analysis of variance."""
    tuning, scores = context.tuning, np.zeros(values.shape[1])
    if not len(scores):
        return np.zeros(0, np.int64)
    squares = np.einsum("ij,ij->j", values, values) / len(values)
    means = np.full(len(values), 1 / len(values), np.float32) @ values
    variances = np.maximum(squares - np.square(means), tuning.least_probe_variance)
    for cells in contexts:
        contrasts = context.kernels.cell_contrasts(values, cells.of_row, cells.groups, 2)
        if count := len(contrasts):
            ratios = np.square(contrasts) / variances
            spread_out = ratios.sum(axis=0) - count - 2 * math.sqrt(2 * count)
            scores += np.maximum(
                np.maximum(spread_out, ratios.max(axis=0) - 2 * math.log(count)), 0
            )
    best = np.argsort(-scores, kind="stable")[: tuning.probes_tested]
    return best[scores[best] > tuning.promising_score]


def _cut(context: Context, values: Singles, judged: Array | slice) -> Sides:
    """Two cuts of each column. The smaller side is marked, and only among the judged rows."""
    own = np.ascontiguousarray(values[judged])
    # NumPy is slow along short rows, so each cut is a row until the end.
    above = np.vstack([own.T.copy() > each[:, None] for each in context.kernels.cut_points(own)])
    above ^= 2 * np.count_nonzero(above, axis=1, keepdims=True) > len(own)
    sides = np.zeros((len(values), len(above)), bool)
    sides[judged] = above.T
    return sides


def _disjoint(context: Context, sides: Sides, odds: Doubles) -> list[Indices]:
    taken, found = np.zeros(len(sides), bool), []
    for column in np.argsort(-odds, kind="stable")[: np.count_nonzero(odds > 0)]:
        rows = np.flatnonzero(sides[:, column])
        free = rows[~taken[rows]]
        if len(free) >= max(context.tuning.smallest_state, context.tuning.fresh_share * len(rows)):
            taken[free] = True
            found.append(free)
    return found
