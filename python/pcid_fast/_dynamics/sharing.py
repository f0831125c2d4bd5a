"""Which levels have the same transitions, and which pairs pay the same at every level.

The counts number each state alike at all levels. Levels that share a table are an era.
"""

import math
from dataclasses import replace

import numpy as np

from pcid_fast._dynamics.dependence import dependence, log_rising, odds_that_some_differ, own_gain
from pcid_fast._dynamics.steps import Steps
from pcid_fast._model.dynamics import Dynamics, Tally
from pcid_fast._tuning import Context, Tuning
from pcid_fast._types import Array, Doubles, Indices


def find_eras(context: Context, tally: Tally, steps: Steps, horizon: int) -> Indices:
    """The era of each level. They share one until a Bayes factor says that they differ."""
    tuning, (levels, states, actions, successors) = context.tuning, tally.fields
    eras = _eras(tuning, levels, Tally.keys_of(states, actions), successors, tally.counts, horizon)
    if not eras.any():
        return eras
    # Where the last action lingers, levels may differ only by how they were explored.
    lingers = dependence(
        context.kernels, steps.triples, [steps.previous_actions], steps.successors, 0
    )
    if lingers < tuning.sharing_odds:
        return eras
    pairs = Tally.keys_of(steps.previous_actions + 1, steps.states, steps.actions)
    tuning = replace(tuning, sharing_tolerance=tuning.lingering_tolerance)
    return _eras(tuning, steps.levels, pairs, steps.successors, np.ones_like(pairs), horizon)


def _eras(
    tuning: Tuning,
    levels: Indices,
    pairs: Indices,
    successors: Indices,
    counts: Indices,
    horizon: int,
) -> Indices:
    outcomes, columns = np.unique(Tally.keys_of(pairs, successors), return_inverse=True)
    pairs = np.unique(Tally.without_successor(outcomes), return_inverse=True)[1]
    varied = np.bincount(pairs)[pairs] > 1
    if horizon * np.count_nonzero(varied) > tuning.most_sharing_values:
        return np.arange(horizon)
    table = np.zeros((horizon, np.count_nonzero(varied)), np.int64)
    own = varied[columns]
    np.add.at(table, (levels[own], (varied.cumsum() - 1)[columns[own]]), counts[own])
    firsts = np.unique(pairs[varied], return_index=True)[1]
    eras, pending = np.zeros(horizon, np.int64), [0] if len(firsts) else []
    while pending:
        members = np.flatnonzero(eras == pending[-1])
        parts = _best_division(tuning, table[members], firsts) if len(members) > 1 else None
        if parts is None:
            pending.pop()
        elif eras.max() + 1 + parts.max() > tuning.most_eras:
            return np.arange(horizon)
        else:
            first = int(eras.max())
            eras[members[parts > 0]] = first + parts[parts > 0]
            pending += range(first + 1, eras.max() + 1)
    return eras


def _best_division(tuning: Tuning, table: Indices, firsts: Indices) -> Indices | None:
    """Each level's part, if they differ: all apart, before and after a change, or one alone.

    Args:
        table: A row of counts for each level, and a column for each outcome of each pair.
        firsts: The first column of each pair.
    """
    total, n = table.sum(axis=0, keepdims=True), len(table)

    def by_pair(values: Array) -> Array:
        return np.add.reduceat(values, firsts, axis=1)

    visits, kinds = by_pair(total), by_pair((total > 0) * 1).clip(1)

    def fit(counts: Indices) -> Doubles:
        """Each pair's log likelihood under a Dirichlet(½) prior."""
        return by_pair(log_rising(0.5, counts)) - log_rising(kinds / 2, by_pair(counts))

    def odds(gains: Doubles, sizes: Array) -> Doubles:
        return odds_that_some_differ(gains - tuning.sharing_tolerance * sizes)

    def apart_from_the_rest(counts: Indices) -> Doubles:
        gains, sizes = fit(counts) + fit(total - counts) - fit(total), by_pair(counts)
        return odds(gains, np.minimum(sizes, visits - sizes)) - math.log(n)

    # Most levels have few visits, so their prior must be centred on what all of them show.
    shares = total.clip(1) / np.repeat(visits.clip(1), np.diff(firsts, append=total.size), axis=1)
    sizes = by_pair(table)
    gains = (by_pair(own_gain(table, shares)) - log_rising(1, sizes)).sum(axis=0)
    all_apart = odds(gains, visits - sizes.max(axis=0))[0]
    change, alone = apart_from_the_rest(table.cumsum(axis=0)[:-1]), apart_from_the_rest(table)
    options = [
        (alone.max(), np.arange(n) == alone.argmax()),
        (change.max(), np.arange(n) > change.argmax()),
        (all_apart, np.arange(n)),
    ]
    best, parts = max(options, key=lambda option: option[0])
    return parts.astype(np.int64) if best > tuning.sharing_odds else None


def rewards_vary(tuning: Tuning, own: Dynamics) -> Array:
    """For each state and action, whether its mean reward depends on the level."""
    visits, sums = own.visits, own.sum_by_pair(own.tally.reward_sums)
    squares, total = own.sum_by_pair(own.tally.reward_squares).sum(axis=0), visits.sum(axis=0)
    means = sums.sum(axis=0) / np.maximum(total, 1)
    by_level = np.square(sums - visits * means) / np.maximum(visits, 1)
    between, spread = by_level.sum(axis=0), squares - total * means**2
    variances, freedom = spread / np.maximum(total, 1), np.count_nonzero(visits, axis=0) - 1
    bar = tuning.reward_deviations
    differs = between > variances * (freedom + bar * np.sqrt(2 * np.maximum(freedom, 1)))
    differs |= by_level.max(axis=0) > variances * bar**2
    # Rewards that are never random need no statistics.
    exact = (spread - between <= 1e-9 * squares) & (total - freedom > tuning.exact_reward_repeats)
    return (differs | exact) & (spread > 1e-9 * squares)
