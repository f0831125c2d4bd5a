"""Joins states that differ only in looks: those whose past and future agree."""

import numpy as np

from pcid_fast._model.dynamics import Dynamics, Tally
from pcid_fast._tuning import Tuning
from pcid_fast._types import Doubles, Indices


def by_level(tuning: Tuning, dynamics: Dynamics) -> list[Indices]:
    """Each level's map from its states to the joined ones."""
    levels, states, actions, successors = (field.copy() for field in dynamics.tally.fields)
    bounds = np.searchsorted(levels, np.arange(-1, len(dynamics.n_states) + 1))
    maps = [np.arange(count) for count in dynamics.n_states]
    totals = np.stack(dynamics.tally.columns[1:], axis=1).astype(np.float64)
    # Going backward compares futures in terms of states that are already joined.
    for level in reversed(range(len(maps))):
        count = len(maps[level])
        into, out = slice(*bounds[level : level + 2]), slice(*bounds[level + 1 : level + 3])
        if not 1 < count <= tuning.most_lookalikes:
            continue
        pairs = np.unique(states[into] * dynamics.n_actions + actions[into], return_inverse=True)[1]
        past = _table(
            (count, pairs.max(initial=-1) + 1), (successors[into], pairs), totals[into, 0]
        )
        shape = (count, dynamics.n_actions if level + 1 < len(maps) else 0)
        steps = states[out], actions[out], successors[out]
        maps[level] = _groups(tuning, past, *_futures(shape, steps, totals[out]))
        successors[into] = maps[level][successors[into]]
    return maps


def at_all_levels(tuning: Tuning, tally: Tally, starts: Doubles, n_actions: int) -> Indices:
    """The map to the joined states, from one table for all levels and the count of each start."""
    _, states, actions, successors = tally.fields
    count, totals = len(starts), np.stack(tally.columns[1:], axis=1).astype(np.float64)
    if count > tuning.most_lookalikes:
        return np.arange(count)
    pairs = states * n_actions + actions
    past = np.c_[_table((count, count * n_actions), (successors, pairs), totals[:, 0]), starts]
    return _groups(
        tuning, past, *_futures((count, n_actions), (states, actions, successors), totals)
    )


def _table(shape: tuple[int, ...], cells: tuple[Indices, ...], values: Doubles) -> Doubles:
    table = np.zeros(shape)
    np.add.at(table, cells, values)
    return table


def _futures(
    shape: tuple[int, int], steps: tuple[Indices, Indices, Indices], totals: Doubles
) -> tuple[Doubles, Doubles]:
    """For each state and action: the count of each next state, and the rewards' three totals."""
    future = _table((*shape, steps[2].max(initial=0) + 1), steps, totals[:, 0])
    return future, _table((*shape, 3), steps[:2], totals)


def _groups(tuning: Tuning, past: Doubles, future: Doubles, rewards: Doubles) -> Indices:
    arrivals = past.sum(axis=1)
    shares = past / np.maximum(arrivals, 1)[:, None]
    tested = (rewards[:, :, 0] >= tuning.lookalike_tries).all(axis=1)
    # States that were met only at the last level are compared by their past alone.
    final = (rewards[:, :, 0].sum(axis=1) == 0) & bool(past.shape[1])
    tested |= final
    if past.shape[1]:
        tested &= arrivals >= tuning.lookalike_arrivals
    leader, leaders = np.arange(len(past)), np.zeros(0, np.int64)
    for state in np.flatnonzero(tested)[np.argsort(-arrivals[tested], kind="stable")]:
        own = np.flatnonzero(shares[state])
        overlaps = np.minimum(shares[state, own], shares[leaders[:, None], own]).sum(axis=1)
        similar = (overlaps >= tuning.lookalike_overlap) | (past.shape[1] == 0)
        for other in leaders[similar & (final[leaders] == final[state])]:
            both = [state, other]
            tried = np.s_[: 0 if final[state] else None]
            if _agree(tuning, past[both], future[both, tried], rewards[both, tried]):
                leader[state] = other
                for table in (past, future, rewards):
                    table[other] += table[state]
                break
        else:
            leaders = np.append(leaders, state)
    return np.unique(leader, return_inverse=True)[1]


def _agree(tuning: Tuning, past: Doubles, future: Doubles, rewards: Doubles) -> bool:
    """Whether two states' counts and mean rewards pass χ² tests of being the same."""
    counts, sums, squares = rewards.transpose(2, 0, 1)
    mean_square = squares.sum(axis=0) / counts.sum(axis=0)
    variance = mean_square - (sums.sum(axis=0) / counts.sum(axis=0)) ** 2
    varies = variance > 1e-9 * mean_square
    gaps = np.diff(sums / counts, axis=0)[0] ** 2 / (1 / counts).sum(axis=0)
    tests = [_chi_square(past[:, None]), _chi_square(future)]
    tests.append(((gaps[varies] / variance[varies]).sum(), int(varies.sum())))
    # With ample visits a real difference is glaring, and χ²'s long tail can be allowed for.
    ample = counts.min(initial=np.inf) >= tuning.ample_lookalike_tries
    bar, tail = tuning.lookalike_deviations, ample * tuning.lookalike_deviations**2 * 2 / 3
    return all(
        value <= freedom + bar * np.sqrt(2 * freedom) + tail + 1e-9 for value, freedom in tests
    )


def _chi_square(counts: Doubles) -> tuple[float, int]:
    """From counts of shape (2, separate tables, outcomes)."""
    outcomes, sizes = counts.sum(axis=0), counts.sum(axis=2, keepdims=True)
    expected = sizes * outcomes / np.maximum(sizes.sum(axis=0), 1)
    statistic = (np.square(counts - expected) / np.maximum(expected, 1e-300)).sum()
    return float(statistic), int(np.maximum(np.count_nonzero(outcomes, axis=1) - 1, 0).sum())
