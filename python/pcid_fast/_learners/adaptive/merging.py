"""Joins states that differ only in looks: those whose past and future agree."""

import numpy as np

from pcid_fast._model.dynamics import Dynamics, Tally
from pcid_fast._types import Doubles, Indices

_MOST_STATES = 128
_FEWEST_ARRIVALS = 10
_FEWEST_TRIES = 2
_LEAST_OVERLAP = 0.5
_DEVIATIONS = 4.0


def merge_lookalikes(dynamics: Dynamics) -> tuple[Dynamics, list[Indices]]:
    """The dynamics between the merged states, and each level's map from old states to new."""
    tally = dynamics.tally
    levels, states, actions, successors = (field.copy() for field in tally.fields)
    bounds = np.searchsorted(levels, np.arange(-1, len(dynamics.n_states) + 1))
    maps = [np.arange(count) for count in dynamics.n_states]
    totals = np.stack(tally.columns[1:], axis=1).astype(np.float64)
    # Going backward compares futures in terms of states that are already merged.
    for level in reversed(range(len(maps))):
        count = len(maps[level])
        into, out = slice(*bounds[level : level + 2]), slice(*bounds[level + 1 : level + 3])
        if not 1 < count <= _MOST_STATES:
            continue
        pairs = np.unique(states[into] * dynamics.n_actions + actions[into], return_inverse=True)[1]
        past = _table(
            (count, pairs.max(initial=-1) + 1), (successors[into], pairs), totals[into, 0]
        )
        shape = (count, dynamics.n_actions if level + 1 < len(maps) else 0)
        cells = (states[out], actions[out], successors[out])
        future = _table((*shape, cells[2].max(initial=0) + 1), cells, totals[out, 0])
        rewards = _table((*shape, 3), cells[:2], totals[out])
        maps[level] = _groups(past, future, rewards)
        successors[into], states[out] = maps[level][successors[into]], maps[level][states[out]]
    merged = Tally.of((levels, states, actions, successors), *tally.columns[1:])
    n_states = [int(each.max()) + 1 for each in maps]
    return Dynamics(
        merged, np.bincount(maps[0], dynamics.start).astype(float), n_states, dynamics.n_actions
    ), maps


def _table(shape: tuple[int, ...], cells: tuple[Indices, ...], values: Doubles) -> Doubles:
    table = np.zeros(shape)
    np.add.at(table, cells, values)
    return table


def _groups(past: Doubles, future: Doubles, rewards: Doubles) -> Indices:
    arrivals = past.sum(axis=1)
    shares = past / np.maximum(arrivals, 1)[:, None]
    tested = (rewards[:, :, 0] >= _FEWEST_TRIES).all(axis=1)
    if past.shape[1]:
        tested &= arrivals >= _FEWEST_ARRIVALS
    leader, leaders = np.arange(len(past)), list[int]()
    for state in np.flatnonzero(tested)[np.argsort(-arrivals[tested], kind="stable")]:
        for other in leaders:
            overlap = np.minimum(shares[state], shares[other]).sum() if past.shape[1] else 1
            both = [state, other]
            if overlap >= _LEAST_OVERLAP and _agree(past[both], future[both], rewards[both]):
                leader[state] = other
                for table in (past, future, rewards):
                    table[other] += table[state]
                break
        else:
            leaders.append(state)
    return np.unique(leader, return_inverse=True)[1]


def _agree(past: Doubles, future: Doubles, rewards: Doubles) -> bool:
    """Whether two states' counts and mean rewards pass χ² tests of being the same."""
    counts, sums, squares = rewards.transpose(2, 0, 1)
    mean_square = squares.sum(axis=0) / counts.sum(axis=0)
    variance = mean_square - (sums.sum(axis=0) / counts.sum(axis=0)) ** 2
    varies = variance > 1e-9 * mean_square
    gaps = np.diff(sums / counts, axis=0)[0] ** 2 / (1 / counts).sum(axis=0)
    tests = [_chi_square(past[:, None]), _chi_square(future)]
    tests.append(((gaps[varies] / variance[varies]).sum(), int(varies.sum())))
    return all(
        value <= freedom + _DEVIATIONS * np.sqrt(2 * freedom) + 1e-9 for value, freedom in tests
    )


def _chi_square(counts: Doubles) -> tuple[float, int]:
    """From counts of shape (2, separate tables, outcomes)."""
    outcomes, sizes = counts.sum(axis=0), counts.sum(axis=2, keepdims=True)
    expected = sizes * outcomes / np.maximum(sizes.sum(axis=0), 1)
    statistic = (np.square(counts - expected) / np.maximum(expected, 1e-300)).sum()
    return float(statistic), int(np.maximum(np.count_nonzero(outcomes, axis=1) - 1, 0).sum())
