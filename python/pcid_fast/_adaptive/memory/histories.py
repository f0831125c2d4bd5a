"""The tree of everything that episodes have seen and done, and how random it is."""

import functools
from dataclasses import dataclass

import numpy as np

from pcid_fast._adaptive.episodes import Episodes
from pcid_fast._kernels import Kernels
from pcid_fast._statistics import judge
from pcid_fast._statistics.visits import packed
from pcid_fast._types import Array, Doubles, Indices

_REPEAT_WEIGHT = 4
"""The most that one history's repeats count for, so that the first steps do not speak for all."""
_POOLED_WEIGHT = 1.0
"""Repeats that each kind of step borrows from all kinds together."""
_CONCENTRATIONS = 1e-3, 20.0
"""In a random world, one outcome is never quite certain, and histories are never quite alike."""


@dataclass(frozen=True, eq=False)
class Histories:
    """The arrays are those of `folding.hpp`."""

    kernels: Kernels
    nodes: Array
    """(episodes, levels): the node of each visit, or −1 from the first look in doubt."""
    parents: Indices
    actions: Indices
    looks: Indices
    paid: Doubles
    """(episodes, levels): the reward on the way to each visit."""

    @classmethod
    def of(cls, kernels: Kernels, episodes: Episodes, looks: Array, stride: int = 1) -> "Histories":
        looks, before = looks[::stride], ((0, 0), (1, 0))
        played = np.pad(episodes.actions[::stride], before).T.astype(np.int64, order="C")
        nodes, size = np.empty(played.shape, np.int64), 1
        n_looks, n_actions = max(int(looks.max()), 0) + 1, int(played.max()) + 1
        steps, latest = [np.zeros(1, np.int64)], np.zeros(len(looks), np.int64)
        for level, seen in enumerate(looks.T):
            keys = (latest * n_actions + played[level]) * n_looks + seen
            new, places = kernels.number_distinct(np.where((latest < 0) | (seen < 0), -1, keys))
            nodes[level] = latest = np.where(places < 0, -1, size + places)
            steps.append(new)
            size += len(new)
        pairs, shown = np.divmod(np.concatenate(steps), n_looks)
        paid = np.pad(episodes.rewards[::stride], before).astype(np.float64)
        return cls(kernels, nodes.T, *np.divmod(pairs, n_actions), shown, paid)

    def __len__(self) -> int:
        return len(self.parents)

    @functools.cached_property
    def levels(self) -> Indices:
        return np.searchsorted(np.maximum.accumulate(self.nodes.max(axis=0)), range(len(self)))

    @functools.cached_property
    def kinds(self) -> Indices:
        """By the look before and the action. The steps to the first looks are one kind."""
        before = np.where(self.parents > 0, self.looks[self.parents], -1)
        return self._numbered(before, self.actions)

    @functools.cached_property
    def counts(self) -> Indices:
        """A reward is high or low only beside another of its level, so decay makes no states."""
        nodes, paid = self._visits
        situations = self._situations[nodes]
        low, high = np.full((2, len(self)), [[np.inf], [-np.inf]])
        np.minimum.at(low, situations, paid)
        np.maximum.at(high, situations, paid)
        kinds, mixed = self.kinds[nodes], (low < high)[situations]
        sums, sizes = (
            np.bincount(kinds[mixed], each, len(self))
            for each in ((low[situations[mixed]] + high[situations[mixed]]) / 2, None)
        )
        is_high = paid > np.where(sizes > 0, sums / sizes.clip(1), np.inf)[kinds]
        return np.bincount(2 * nodes + is_high, minlength=2 * len(self)).reshape(-1, 2)

    @functools.cached_property
    def shares(self) -> Doubles:
        visits, outcomes = self.counts.sum(axis=1), self._numbered(self.kinds, self.looks)
        of_kind = np.bincount(self.kinds, visits)[self.kinds]
        of_look, high = (
            np.bincount(outcomes, each)[outcomes] for each in (visits, self.counts[:, 1])
        )
        high = high / of_look.clip(1)
        return np.stack([of_look / of_kind.clip(1), 1 - high, high], axis=1)

    @functools.cached_property
    def certain(self) -> bool:
        """Whether the same history and action have always given the same look and reward."""
        nodes, paid = self._visits
        rewards = np.zeros(len(self))
        rewards[nodes] = paid
        single = np.bincount(self._tries[self.parents > 0], minlength=1).max() <= 1
        return bool(single and np.array_equal(rewards[nodes], paid))

    @property
    def randomness(self) -> float:
        """The chance that the same history and action, tried twice, lead to different looks."""
        differing, _, weights = self._repeats[0]
        return float(differing.sum() / max(weights.sum(), 1))

    def folded(self, exact: bool, marks: Indices | None = None) -> tuple[Indices, Doubles]:
        """Each node's state, and the support for the step to it. Unequal marks stay apart."""
        looks = self.looks if marks is None else packed(self.looks, marks)
        steps = self.parents, self.actions, looks, self.kinds, self.counts, self.shares
        return self.kernels.fold_histories(*steps, self._concentrations(exact), judge.ODDS)

    def _concentrations(self, exact: bool) -> Doubles:
        """From how often repeats of a history differ, against how often steps of their kind do.

        Learned looks can be mistaken, so with those no outcome is taken for certain.
        """
        columns = []
        for (differing, by_chance, _), fallible in zip(
            self._repeats, (not exact, False), strict=True
        ):
            pooled = differing.sum() / max(by_chance.sum(), 1)
            ratio = (differing + _POOLED_WEIGHT * pooled) / (by_chance + _POOLED_WEIGHT)
            weights = np.clip(ratio / (1 - ratio).clip(1e-9), *_CONCENTRATIONS)
            columns.append(weights[self.kinds] * bool(pooled or fallible))
        return np.stack(columns, axis=1)

    @property
    def gain(self) -> float:
        """What the whole history says of the next look or reward, beyond the level and the look."""
        situations, gains = self._situations.repeat(2), []
        counts = self.counts.ravel() * (self.parents > 0).repeat(2)
        for outcomes in (self.looks.repeat(2), np.tile([0, 1], len(self))):
            own = np.flatnonzero(counts)
            kinds = self.kernels.number_distinct(packed(situations[own], outcomes[own]))[1]
            firsts = np.zeros(len(own), np.int64)
            firsts[kinds] = situations[own]
            own = own[np.bincount(firsts[: kinds.max(initial=-1) + 1])[situations[own]] > 1]
            if len(own):
                cells = judge.cells_of(self.kernels, self.parents[own // 2], situations[own])
                gains.append(judge.gains(self.kernels, outcomes[own], cells, 0, counts[own])[0, 0])
        return float(max(gains, default=0))

    @functools.cached_property
    def _visits(self) -> tuple[Indices, Doubles]:
        known = self.nodes >= 0
        return self.nodes[known], self.paid[known]

    @functools.cached_property
    def _tries(self) -> Indices:
        """Nodes that follow the same history and action have the same number."""
        return self._numbered(self.parents, self.actions)

    @functools.cached_property
    def _situations(self) -> Indices:
        """The same for those of one kind and level."""
        return self._numbered(self.levels, self.kinds)

    @functools.cached_property
    def _repeats(self) -> list[list[Array]]:
        """For looks, then rewards, by kind: the repeats that differed, that would, and all."""
        visits, shares = self.counts.sum(axis=1), self.shares
        tries = np.bincount(self._tries, visits)[self._tries]
        of_kind = np.bincount(self.kinds, visits).clip(1)
        alike = np.bincount(self.kinds, visits * shares[:, 0]) / of_kind
        questions = (
            (tries, visits * (tries - visits), 1 - alike[self.kinds]),
            (visits, 2 * self.counts.prod(axis=1), 2 * shares[:, 1] * shares[:, 2]),
        )
        found = []
        for size, unequal, by_chance in questions:
            weights = np.clip(size - 1, 0, _REPEAT_WEIGHT) * (self.parents > 0) / size.clip(1)
            columns = unequal / (size - 1).clip(1), visits * by_chance, visits
            found.append([np.bincount(self.kinds, weights * each) for each in columns])
        return found

    def _numbered(self, *columns: Array) -> Indices:
        return self.kernels.number_distinct(packed(*columns))[1]
