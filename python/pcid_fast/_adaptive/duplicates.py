"""Finds the episodes of a log that are copies, and not repeats that chance would bring.

A copy passes for a second sighting. Noise then seems to repeat, and luck looks like evidence.
"""

import numpy as np

from pcid_fast._adaptive.emissions.exact import looks_recur
from pcid_fast._trajectories import Trajectories
from pcid_fast._types import Array, Doubles, Indices

_IMPROBABLE = 0.01
"""An episode that is expected less often than this in the log hardly comes twice by chance."""
_COPIED = 1.05
"""The mean count of such episodes from which a log has copies. Chance gives under 1.005."""
_FEWEST_COPIES = 5
"""Fewer do no harm, and may be chance."""


def originals(log: Trajectories) -> Indices:
    """The episodes to learn from, in order."""
    every = np.arange(len(log))
    kinds = _numbered(np.array([hash(_contents(log, each)) for each in range(len(log))]))
    _, firsts, counts = np.unique(kinds, return_index=True, return_counts=True)
    if len(firsts) == len(log):
        return every
    looks = _numbered(np.array([_looks(log, each) for each in firsts]))
    real = np.arange(log.horizon + 1) <= log.lengths[firsts, None]
    if not looks_recur(np.where(real, looks, -1)):
        return np.sort(firsts)
    expected, by_others = _expected_counts(log, firsts, counts, looks)
    rare = counts[expected < _IMPROBABLE]
    if rare.sum() - len(rare) < _FEWEST_COPIES or rare.mean() < _COPIED:
        return every
    # Common episodes were copied as often as the rare ones, and must keep their weight.
    wanted = np.maximum(np.round(counts / rare.mean()), 1)
    wanted[(by_others < _IMPROBABLE) & (counts <= rare.max())] = 1
    order = np.argsort(kinds, kind="stable")
    ranks = every - (counts.cumsum() - counts)[kinds[order]]
    return np.sort(order[ranks < wanted[kinds[order]]])


def _contents(log: Trajectories, episode: int) -> tuple[bytes, ...]:
    shown = log.observations[episode, : log.lengths[episode] + 1]
    arrays = shown, log.actions[episode], log.rewards[episode], log.terminated[episode]
    return tuple(each.tobytes() for each in arrays)


def _looks(log: Trajectories, episode: int) -> list[int]:
    """A hash of each observation. The last real one stands for the padding."""
    levels = np.minimum(np.arange(log.horizon + 1), log.lengths[episode])
    return [hash(each.tobytes()) for each in log.observations[episode, levels]]


def _numbered(values: Array) -> Indices:
    return np.unique(values, return_inverse=True)[1].reshape(values.shape)


def _expected_counts(
    log: Trajectories, firsts: Indices, counts: Indices, looks: Indices
) -> tuple[Doubles, Doubles]:
    """How often each distinct episode would come, if its steps had the log's own frequencies.

    The actions may have followed the observations or a script, so it takes the likelier of the two.
    The second estimate believes in a script only as far as other episodes follow it.
    """
    actions, rewards = log.actions[firsts], _numbered(log.rewards[firsts])
    real = np.arange(log.horizon) < log.lengths[firsts, None]

    def times(keys: Indices) -> Doubles:
        owners = _numbered(keys)
        return np.bincount(owners, counts)[owners].astype(np.float64)

    def joined(first: Indices, second: Indices) -> Indices:
        return _numbered(first * (second.max() + 1) + second)

    world, choices = times(looks[:, 0]) / len(log), np.full(len(firsts), float(len(log)))
    script = log.lengths[firsts]
    for level in range(log.horizon):
        state = joined(looks[:, level], real[:, level] * 1)
        pair = joined(state, actions[:, level])
        outcome = joined(joined(pair, looks[:, level + 1]), rewards[:, level])
        world *= times(outcome) / times(pair)
        choices *= times(pair) / times(state)
        script = joined(script, actions[:, level])
    runs = times(script)
    return world * np.maximum(choices, runs), world * np.maximum(choices, runs - counts)
