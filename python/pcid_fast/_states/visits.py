"""Observations with what came before and after them, and the cells that this sorts them into."""

from dataclasses import dataclass, fields, replace

import numpy as np

from pcid_fast._kernels import Kernels
from pcid_fast._tuning import Context
from pcid_fast._types import Array, Indices

_FIELD = 1 << 16
"""Above any state or action, so that several of them pack into one key."""


@dataclass(frozen=True)
class Cells:
    """Rows that share a past, or a future. A cell is compared only with those of its own group."""

    of_row: Indices
    """−1 where it is unknown."""
    groups: Indices

    @classmethod
    def of(cls, kernels: Kernels, groups: Indices, keys: Indices, known: Array) -> "Cells":
        stride = keys.max(initial=0) + 1
        distinct, of_row = kernels.number_distinct(np.where(known, groups * stride + keys, -1))
        return cls(of_row, kernels.number_distinct(distinct // stride)[1])

    def only(self, rows: Array) -> "Cells":
        return Cells(np.where(rows, self.of_row, -1), self.groups)


@dataclass(frozen=True)
class Visits:
    """Each array has an entry for each visit. A state or action that is not known is −1."""

    rows: Indices
    """Where the observation is, in a table of them."""
    episodes: Indices
    levels: Indices
    previous_states: Indices
    previous_actions: Indices
    actions: Indices
    rewards: Indices
    """The rank of the reward that followed, among a few ranges."""
    next_states: Indices

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Array) -> "Visits":
        return Visits(*(getattr(self, each.name)[chosen] for each in fields(self)))

    @property
    def spans_levels(self) -> bool:
        return bool(self.levels.min() < self.levels.max())

    def past(self, kernels: Kernels, by_level: bool) -> Cells:
        """By the previous state and action, within each level or over all of them."""
        keys = self.previous_states * (self.previous_actions.max() + 1) + self.previous_actions
        return Cells.of(kernels, self.levels * by_level, keys, self.previous_states >= 0)

    def future(self, kernels: Kernels, by_level: bool) -> Cells:
        """By the next state and the reward, for each action."""
        groups = self.levels * by_level * (self.actions.max() + 1) + self.actions
        keys = self.next_states * (self.rewards.max() + 1) + self.rewards
        return Cells.of(kernels, groups, keys, self.next_states >= 0)

    def joining(self, state: int, other: int) -> "Visits":
        """As if `other` were `state`, before and after each visit."""
        before, after = (
            np.where(each == other, state, each)
            for each in (self.previous_states, self.next_states)
        )
        return replace(self, previous_states=before, next_states=after)


def transition_keys(*columns: Indices) -> Indices:
    """One number for each distinct row of up to three columns of states or actions."""
    keys = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        keys = keys * _FIELD + column + 1
    return keys


def packed(*columns: Array) -> Indices:
    """The same for any columns of −1 or more. Its numbers are small, but differ between calls."""
    keys = columns[0].astype(np.int64) + 1
    for column in columns[1:]:
        keys *= int(column.max(initial=0)) + 2
        keys += column
        keys += 1
    return keys


def reward_ranks(context: Context, rewards: Array) -> Indices:
    paid = rewards[rewards != 0]
    if not len(paid):
        return np.zeros(len(rewards), np.int64)
    edges = np.unique(np.append(paid, [0] * (len(paid) < len(rewards))).astype(rewards.dtype))
    if len(edges) > context.tuning.reward_values:
        edges = np.quantile(rewards.astype(np.float64), [0.25, 0.5, 0.75])
    return np.searchsorted(edges, rewards)


def spread_evenly(context: Context, kinds: Indices, levels: Indices, n: int) -> Indices:
    """Chooses `n` entries, as equally as can be among the kinds in each row. Returns their places.

    Early levels are preferred, since a level's states can only be found after those before it.
    """
    if len(levels) <= n:
        return np.arange(len(levels))
    draws = context.rng.random(len(levels))
    priorities = draws * (levels + context.tuning.early_levels)
    return context.kernels.spread_evenly(kinds, priorities, draws, n)
