"""What the episodes did, earned and how they ended. `observations` has what they saw."""

import functools
from dataclasses import dataclass

import numpy as np

from pcid_fast._adaptive.growth import extended
from pcid_fast._kernels import Kernels
from pcid_fast._model.dynamics import TransitionCounts, reward_origin
from pcid_fast._protocol import Endings
from pcid_fast._statistics.visits import Visits
from pcid_fast._types import Array, Doubles, Indices

_MAX_TESTED_STEPS = 100_000
"""More would only show dependences that are too weak to matter."""
_COUNTED_AT_ONCE = 1 << 20
"""Counting widens the labels to 64 bits, so it takes this many steps at a time."""


@dataclass(frozen=True, eq=False)
class Episodes:
    """Each array has a row for each episode. `labels` are (episodes, horizon + 1), or −1."""

    n_actions: int
    actions: Array
    rewards: Array
    """In the narrowest type that holds all of them exactly."""
    lengths: Array
    """The steps that are known: the whole horizon, unless a log's recording was cut short."""
    durations: Array
    """The steps that were really taken, up to the episode's end."""
    terminated: Array
    truncated: Array

    @classmethod
    def none(cls, horizon: int, n_actions: int) -> "Episodes":
        steps, flags = np.zeros((0, horizon), np.int16), np.zeros(0, bool)
        return cls(n_actions, steps, steps * 1.0, steps[:, 0], steps[:, 0], flags, flags)

    def plus(self, actions: Array, rewards: Doubles, lengths: Array, ends: Endings) -> "Episodes":
        return Episodes(
            self.n_actions,
            extended(self.actions, actions.astype(np.int16)),
            extended(self.rewards, _narrowed(rewards)),
            extended(self.lengths, lengths.astype(np.int16)),
            extended(self.durations, ends.steps.astype(np.int16)),
            extended(self.terminated, ends.terminated),
            extended(self.truncated, ends.truncated),
        )

    def __len__(self) -> int:
        return len(self.actions)

    @property
    def horizon(self) -> int:
        return self.actions.shape[1]

    @functools.cached_property
    def returns(self) -> Doubles:
        return self.rewards.sum(axis=1, dtype=np.float64)

    @property
    def reward_origin(self) -> float:
        """Is taken from every reward before it is counted. Only the first episode decides it."""
        return reward_origin(self.rewards[:1, : self.lengths[:1].sum()])

    @property
    def ended(self) -> Array:
        """(episodes, horizon + 1): whether each had ended by the time of each observation."""
        levels = np.arange(self.horizon + 1)
        return levels + self.terminated[:, None] > self.durations[:, None]

    def best_by_start(self, labels: Array) -> Indices:
        """For each state that episodes start in, the whole episode that earned most."""
        whole = np.flatnonzero((labels[:, 0] >= 0) & (self.lengths == self.horizon))
        ranked = whole[np.argsort(-self.returns[whole], kind="stable")]
        return ranked[np.unique(labels[ranked, 0], return_index=True)[1]]

    def visits(self, labels: Array, places: Indices) -> Visits:
        """A place is episode × (horizon + 1) + level."""
        return Visits.at(labels, self.actions, self.rewards, places)

    def steps(self, labels: Array) -> Visits:
        """The visits whose state and next state are known, from evenly spaced episodes."""
        stride = 1 + self.actions.size // _MAX_TESTED_STEPS
        episodes, levels = np.nonzero((labels[::stride, :-1] >= 0) & (labels[::stride, 1:] >= 0))
        return self.visits(labels, episodes * stride * (self.horizon + 1) + levels)

    def count(
        self, kernels: Kernels, labels: Array, rows: range, levels: range
    ) -> TransitionCounts:
        """The steps that some episodes took from some levels."""
        size, parts = max(1, _COUNTED_AT_ONCE // len(rows)), []
        for first in range(levels.start, levels.stop, size):
            own, last = slice(rows.start, rows.stop), min(first + size, levels.stop)
            states, actions = labels[own, first : last + 1].T, self.actions[own, first:last].T
            rewards = self.rewards[own, first:last].T.astype(np.float64) - self.reward_origin
            parts.append(kernels.count_transitions(states, actions, rewards, first))
        return TransitionCounts(*map(np.concatenate, zip(*parts, strict=True)))


def _narrowed(rewards: Doubles) -> Array:
    with np.errstate(all="ignore"):
        narrower = (rewards.astype(dtype) for dtype in (np.int8, np.float32))
        return next((each for each in narrower if np.array_equal(each, rewards)), rewards)
