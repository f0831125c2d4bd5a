"""Visits to states with what came before and after them, and the cells that sort them."""

from dataclasses import dataclass, field, fields, replace
from typing import NamedTuple

import numpy as np

from pcid_fast._kernels import Kernels
from pcid_fast._statistics.context import Context
from pcid_fast._types import Array, Indices

REWARD_VALUES = 8
"""Rewards with more distinct values than this are compared by quartile."""
_EARLY_LEVELS = 10
"""Is added to a visit's level before a sample prefers early ones. Lower prefers them more."""


@dataclass(frozen=True)
class Cells:
    """Rows that share a cause, such as a past. A cell is compared with those of its own group."""

    of_row: Indices
    """−1 where it is unknown."""
    groups: Indices

    @classmethod
    def of(cls, kernels: Kernels, groups: Indices, causes: Indices, known: Array) -> "Cells":
        stride = causes.max(initial=0) + 1
        distinct, of_row = kernels.number_distinct(np.where(known, groups * stride + causes, -1))
        return cls(of_row, kernels.number_distinct(distinct // stride)[1])

    def only(self, rows: Array) -> "Cells":
        return Cells(np.where(rows, self.of_row, -1), self.groups)

    def within(self, kernels: Kernels, parts: Indices) -> "Cells":
        """With every cell and group divided by the part that each row is in."""
        groups = packed(parts, np.append(self.groups, -1)[self.of_row])
        return Cells.of(kernels, groups, self.of_row, self.of_row >= 0)

    @property
    def examples(self) -> Indices:
        """A row of each cell."""
        rows = np.zeros(len(self.groups) + 1, np.int64)
        rows[self.of_row] = np.arange(len(self.of_row))
        return rows[:-1]

    def comparable(self, fewest: int) -> Array:
        """Whether each cell has so many rows, and is not alone in its group."""
        sizes = np.bincount(self.of_row + 1, minlength=len(self.groups) + 1)[1:]
        return (sizes >= fewest) & (sizes < np.bincount(self.groups, sizes)[self.groups])


class DelayedRewards(NamedTuple):
    """For each episode, the last step whose state and action pay more at some times than others."""

    levels: Indices
    """−1 if it has none."""
    pairs: Indices
    above_mean: Indices


@dataclass(frozen=True)
class Visits:
    """Each array has an entry for each visit. A state that is not known is −1."""

    episodes: Indices
    levels: Indices
    previous_states: Indices
    previous_actions: Indices
    states: Indices
    actions: Indices
    rewards: Indices
    """The rank of the reward that followed, among a few ranges, or −1 after the last step."""
    next_states: Indices
    delayed: DelayedRewards | None = field(default=None, kw_only=True)
    """Two cues may have the same past and the same next step, and differ only in these."""

    @classmethod
    def at(cls, labels: Array, actions: Array, rewards: Array, places: Indices) -> "Visits":
        """A place is episode × (horizon + 1) + level."""
        horizon = actions.shape[1]
        episodes = places // (horizon + 1)
        levels = places - episodes * (horizon + 1)
        later, goes_on, steps = levels > 0, levels < horizon, places - episodes
        columns = (
            np.where(later, labels.take(places - 1), -1),
            actions.take(steps - 1) * later,
            labels.take(places),
            actions.take(steps - ~goes_on) * goes_on,
            np.where(goes_on, reward_ranks(rewards.take(steps - ~goes_on) * goes_on), -1),
            np.where(goes_on, labels.take(places + goes_on), -1),
        )
        return cls(episodes, levels, *(each.astype(np.int64) for each in columns))

    @classmethod
    def joined(cls, *parts: "Visits") -> "Visits":
        columns = zip(*(each._columns for each in parts), strict=True)
        return cls(*map(np.concatenate, columns), delayed=parts[0].delayed)

    @property
    def _columns(self) -> list[Indices]:
        return [getattr(self, each.name) for each in fields(self)[:-1]]

    def __len__(self) -> int:
        return len(self.episodes)

    def __getitem__(self, chosen: Array) -> "Visits":
        return Visits(*(each[chosen] for each in self._columns), delayed=self.delayed)

    @property
    def spans_levels(self) -> bool:
        return bool(len(self) and self.levels.min() < self.levels.max())

    @property
    def situations(self) -> Indices:
        """A number for each level, state and action."""
        return packed(self.levels, self.states, self.actions)

    def past(self, kernels: Kernels, by_level: bool) -> Cells:
        """By the previous state and action, within each level or over all of them."""
        causes = packed(self.previous_states, self.previous_actions)
        return Cells.of(kernels, self.levels * by_level, causes, self.previous_states >= 0)

    def future(self, kernels: Kernels, by_level: bool) -> Cells:
        """By the next state and the reward, for each action."""
        groups = packed(self.levels * by_level, self.actions)
        causes = packed(self.next_states, self.rewards)
        # A prize may be paid only between observations that fit no state yet.
        usual = np.bincount(self.rewards + 1, minlength=1).argmax() - 1
        unusual = (self.rewards >= 0) & (self.rewards != usual)
        return Cells.of(kernels, groups, causes, (self.next_states >= 0) | unusual)

    def contexts(self, kernels: Kernels, by_level: bool) -> list[Cells]:
        """The past, the future and, where they are known, the delayed rewards."""
        cells = [self.past(kernels, by_level), self.future(kernels, by_level)]
        if self.delayed:
            levels, pairs, high = (each[self.episodes] for each in self.delayed)
            cells.append(Cells.of(kernels, packed(self.levels, pairs), high, levels > self.levels))
        return cells

    def renamed(self, names: Indices) -> "Visits":
        """With a new number for each state before and after the visits."""
        names = np.append(names, -1)
        before, after = names[self.previous_states], names[self.next_states]
        return replace(self, previous_states=before, next_states=after)

    def joining(self, first: int, second: int) -> "Visits":
        """With two states as one, before and after the visits."""
        before, after = (
            np.where(each == second, first, each)
            for each in (self.previous_states, self.next_states)
        )
        return replace(self, previous_states=before, next_states=after)

    def spread_evenly(
        self, context: Context, by_level: bool, least: int, each: int, most: int
    ) -> Indices:
        """The places of a sample, with about `each` visits for each way in if the bounds allow.

        It has the rare ways in and out. Where a policy is good, only its mistakes show how two
        states differ, and a rare reward may be the only sign of a state.
        """
        own, kernels = packed(self.levels * by_level, self.states), context.kernels
        arrivals = packed(own, self.previous_states, self.previous_actions)
        if self.delayed:
            arrivals = packed(arrivals, self.delayed.levels[self.episodes] > self.levels)
        departures = packed(own, self.actions, self.rewards, self.next_states)
        kinds = [kernels.number_distinct(keys)[1] for keys in (arrivals, departures)]
        size = min(most, max(least, each * (int(kinds[0].max(initial=0)) + 1)))
        if len(self) <= size:
            return np.arange(len(self))
        # A level's states can only be found after those before it.
        weights = 1 / (self.levels + _EARLY_LEVELS)
        rivals = np.minimum(*(np.bincount(kind, weights)[kind] for kind in kinds))
        expected_ranks = context.rng.random(len(self)) * rivals / weights
        return np.sort(np.argpartition(expected_ranks, size - 1)[:size])


def packed(*columns: Array) -> Indices:
    """One number for each distinct row of some columns of −1 or more. It differs between calls."""
    keys, offset = columns[0].astype(np.int64), 1
    for column in columns[1:]:
        keys *= (stride := int(column.max(initial=0)) + 2)
        keys += column
        offset = offset * stride + 1
    keys += offset
    return keys


def reward_ranks(rewards: Array) -> Indices:
    paid = rewards[rewards != 0]
    if not len(paid):
        return np.zeros(len(rewards), np.int64)
    edges = np.unique(np.append(paid, [0] * (len(paid) < len(rewards))).astype(rewards.dtype))
    if len(edges) > REWARD_VALUES:
        edges = np.quantile(rewards.astype(np.float64), [0.25, 0.5, 0.75])
    return np.searchsorted(edges, rewards)
