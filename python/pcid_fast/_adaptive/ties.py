"""Which levels can share their transitions, and which rewards depend on the level.

The counts must number each state alike at all levels.
"""

import numpy as np

from pcid_fast._kernels import Kernels
from pcid_fast._model.dynamics import Dynamics, TransitionCounts
from pcid_fast._statistics import bayes
from pcid_fast._statistics.visits import Cells, packed
from pcid_fast._types import Array, Indices

_MAX_TABLES = 5
"""If the levels need more than this, none is tied to another."""
_VALUES_AT_ONCE = 1 << 20
_REWARD_DEVIATIONS = 5.0
"""For a reward to depend on the level. Thousands of pairs are tested."""
_EXACT_REPEATS = 6
"""After so many repeats without any noise, every difference between levels is real."""


def find_ties(
    kernels: Kernels,
    transitions: TransitionCounts,
    horizon: int,
    error_nats: float = 0,
    tolerance: float = 0,
) -> Indices:
    """The table of each level. All start with one, and a Bayes-factor test unties them in turn.

    Args:
        error_nats: By which each pair's levels may differ, since a few learned states are mixed up.
        tolerance: The same for each visit, since some labels are wrong.
    """
    levels, states, actions, successors = transitions.fields
    ties, pairs = np.zeros(horizon, np.int64), packed(states, actions)
    allowed = error_nats * len(kernels.number_distinct(pairs)[0])
    while ties.max() < _MAX_TABLES:
        groups = kernels.number_distinct(packed(ties[levels], pairs))[1]
        cells = Cells.of(kernels, groups, levels, levels >= 0)
        each, together = (
            bayes.log_factors(kernels, successors, cells, tolerance, transitions.counts, parts)[0]
            for parts in (levels[cells.examples], None)
        )
        gain, worst = max(each.max() - np.log(horizon), together[0]), int(each.argmax())
        if not bayes.accepts(f"untie level {worst}", gain, to_beat=allowed):
            return ties
        outcomes = Cells.of(kernels, groups, successors, ties[levels] == ties[worst])
        ties[_best_part(kernels, transitions, outcomes, worst, ties == ties[worst], tolerance)] = (
            ties.max() + 1
        )
    return np.arange(horizon)


def _best_part(
    kernels: Kernels,
    transitions: TransitionCounts,
    outcomes: Cells,
    worst: int,
    tied: Array,
    tolerance: float,
) -> Array:
    """Of some tied levels: the one that differs most, or all from some level on."""
    levels, counts = np.arange(len(tied)), transitions.counts
    parts = np.vstack([levels == worst, levels >= np.flatnonzero(tied)[1:, None]]) & tied
    chunks = np.array_split(parts, min(len(parts), 1 + len(parts) * len(counts) // _VALUES_AT_ONCE))
    gains = [
        bayes.log_factors(kernels, some[:, transitions.fields[0]], outcomes, tolerance, counts)
        for some in chunks
    ]
    return parts[np.concatenate(gains)[:, 0].argmax()]


def rewards_vary(own: Dynamics, deterministic: bool = False) -> Array:
    """For each state and action, whether an analysis of variance finds levels unequal."""
    by_level, size = own.transitions.by_pair, own.width * own.n_actions
    visits, sums, squares = by_level.columns[1:]
    pairs = by_level.fields[1] * own.n_actions + by_level.fields[2]
    total, paid, squares = (np.bincount(pairs, each, size) for each in (visits, sums, squares))
    means, freedom = paid / np.maximum(total, 1), np.bincount(pairs, minlength=size) - 1
    shifts, largest = np.square(sums - visits * means[pairs]) / visits, np.zeros(size)
    np.maximum.at(largest, pairs, shifts)
    between, spread = np.bincount(pairs, shifts, size), squares - total * means**2
    variances, bar = spread / np.maximum(total, 1), _REWARD_DEVIATIONS
    differs = between > variances * (freedom + bar * np.sqrt(2 * np.maximum(freedom, 1)))
    differs |= largest > variances * bar**2
    # Rewards that are never random need no statistics.
    exact = (spread - between <= 1e-9 * squares) & (total - freedom > _EXACT_REPEATS)
    uneven, differs = spread > 1e-9 * squares, differs | exact | deterministic
    # With few visits at each level, only all the other pairs together can show it.
    rest = uneven & ~differs
    excess = (between[rest] / variances[rest] - freedom[rest]).sum()
    differs |= excess > bar * np.sqrt(2 * freedom[rest].sum())
    return (differs & uneven).reshape(own.shape[1:])
