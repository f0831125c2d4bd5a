"""Which levels have transitions of their own, and which pairs pay differently by level.

The counts number each state alike at all levels. Levels that share a table are an era.
"""

from collections.abc import Callable

import numpy as np

from pcid_fast._kernels import Kernels
from pcid_fast._model.dynamics import Dynamics, Tally
from pcid_fast._statistics import judge
from pcid_fast._statistics.visits import Cells, Visits, packed
from pcid_fast._types import Array, Indices

_TOLERANCE = 0.1
"""Nats a visit by which levels may differ anyway, as decoding errors make them do."""
_MISLABELLING = 0.1
"""Nats for each pair, where states are learned. Among many, a few are always still mixed up."""
_MOST_UNTIED = 4
"""Eras besides the first. With more, no level shares with another."""
_VALUES = 1 << 20
"""That the judge is given at a time."""
_REWARD_DEVIATIONS = 5.0
"""For a pair's reward to depend on the level. Thousands of pairs are tested."""
_EXACT_REPEATS = 6
"""After so many repeats without any noise, every difference between levels is real."""


def find_eras(
    kernels: Kernels, tally: Tally, steps: Callable[[], Visits], horizon: int, noisy: bool = False
) -> Indices:
    """The era of each level. All share the first, until the judge unties some or all of them."""
    levels, states, actions, successors = tally.fields
    eras, pairs = np.zeros(horizon, np.int64), packed(states, actions)
    allowed = _MISLABELLING * len(kernels.number_distinct(pairs)[0]) * noisy
    while eras.max() <= _MOST_UNTIED:
        groups = kernels.number_distinct(packed(eras[levels], pairs))[1]
        cells = Cells.of(kernels, groups, levels, levels >= 0)
        each, together = (
            judge.gains(kernels, successors, cells, _TOLERANCE, tally.counts, parts)[0]
            for parts in (levels[cells.examples], None)
        )
        gain, worst = max(each.max() - np.log(horizon), together[0]), int(each.argmax())
        # Where the last action lingers, levels may differ only by how they were explored.
        rival = _from_last_action(kernels, steps()) if gain > judge.ODDS and not eras.any() else 0
        if not judge.accepts(f"untie level {worst}", gain, to_beat=max(rival, allowed)):
            return eras
        outcomes = Cells.of(kernels, groups, successors, eras[levels] == eras[worst])
        eras[_best_part(kernels, tally, outcomes, worst, eras == eras[worst])] = eras.max() + 1
    return np.arange(horizon)


def _best_part(kernels: Kernels, tally: Tally, outcomes: Cells, worst: int, era: Array) -> Array:
    """The level that differs most from its era, or all from some level on, if that says more."""
    levels = np.arange(len(era))
    parts = np.vstack([levels == worst, levels >= np.flatnonzero(era)[1:, None]]) & era
    gains = [
        judge.gains(kernels, some[:, tally.fields[0]], outcomes, _TOLERANCE, tally.counts)[:, 0]
        for some in np.array_split(
            parts, min(len(parts), 1 + len(parts) * len(tally.keys) // _VALUES)
        )
    ]
    return parts[np.concatenate(gains).argmax()]


def _from_last_action(kernels: Kernels, steps: Visits) -> float:
    """What it says in the level's place, if it is more than a sign of the level, as in a lock."""
    beside, instead = (
        judge.dependence(kernels, steps.next_states, steps.previous_actions, given, _TOLERANCE)
        for given in (steps.situations, packed(steps.states, steps.actions))
    )
    return instead if beside > judge.ODDS else 0


def rewards_vary(own: Dynamics, certain: bool = False) -> Array:
    """For each state and action, whether its mean reward depends on the level."""
    tally, size = own.tally, own.width * own.n_actions
    rows = Tally.without_successor(tally.keys)
    firsts = np.flatnonzero(np.diff(rows, prepend=-1))
    visits, sums, squares = (np.add.reduceat(each, firsts) for each in tally.columns[1:])
    pairs = (tally.fields[1] * own.n_actions + tally.fields[2])[firsts]
    total, paid, squares = (np.bincount(pairs, each, size) for each in (visits, sums, squares))
    means, freedom = paid / np.maximum(total, 1), np.bincount(pairs, minlength=size) - 1
    by_level, largest = np.square(sums - visits * means[pairs]) / visits, np.zeros(size)
    np.maximum.at(largest, pairs, by_level)
    between, spread = np.bincount(pairs, by_level, size), squares - total * means**2
    variances, bar = spread / np.maximum(total, 1), _REWARD_DEVIATIONS
    differs = between > variances * (freedom + bar * np.sqrt(2 * np.maximum(freedom, 1)))
    differs |= largest > variances * bar**2
    # Rewards that are never random need no statistics.
    exact = (spread - between <= 1e-9 * squares) & (total - freedom > _EXACT_REPEATS)
    return ((differs | exact | certain) & (spread > 1e-9 * squares)).reshape(own.shape[1:])
