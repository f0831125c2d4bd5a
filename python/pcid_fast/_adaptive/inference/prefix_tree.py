"""The prefix tree of everything that episodes have seen and done, and how random it is."""

import functools
from dataclasses import dataclass

import numpy as np

from pcid_fast._adaptive.episodes import Episodes
from pcid_fast._adaptive.symbols import Symbols
from pcid_fast._kernels import Kernels
from pcid_fast._statistics import bayes
from pcid_fast._statistics.visits import packed
from pcid_fast._types import Array, Doubles, Indices

_REPEAT_WEIGHT = 4
"""The most that one history's repeats count for, so that the first steps do not speak for all."""
_POOLED_WEIGHT = 1.0
"""Repeats that each kind of step borrows from all kinds together."""
_MIN_CONCENTRATION = 1e-3
"""In a random world, one outcome is never quite certain."""
_MAX_CONCENTRATION = 20.0
"""Nor are different histories ever quite alike."""
_MIN_REPEATS = 30
"""Of a history and an action, before a world that has never differed is taken not to."""


@dataclass(frozen=True, eq=False)
class PrefixTree:
    """The arrays are those of `state_merging.hpp`."""

    kernels: Kernels
    nodes: Array
    """(episodes, levels): the node of each visit, or −1 from the first symbol in doubt."""
    parents: Indices
    actions: Indices
    symbols: Indices
    levels: Indices
    paid: Doubles
    """(episodes, levels): the reward on the way to each visit."""

    @classmethod
    def of(
        cls, kernels: Kernels, episodes: Episodes, symbols: Array, stride: int = 1
    ) -> "PrefixTree":
        steps = kernels.prefix_tree(symbols[::stride], episodes.actions[::stride])
        rewards = episodes.rewards[::stride]
        return cls(kernels, *steps, np.column_stack([np.zeros(len(rewards)), rewards]))

    def __len__(self) -> int:
        return len(self.parents)

    @functools.cached_property
    def kinds(self) -> Indices:
        """By the symbol before and the action. The steps to the first symbols are one kind."""
        before = np.where(self.parents > 0, self.symbols[self.parents], -1)
        return self._numbered(before, self.actions)

    @functools.cached_property
    def counts(self) -> Indices:
        """A reward is high or low only beside another of its level, so decay makes no states."""
        nodes, paid = self._known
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
    def visits(self) -> Indices:
        return self.counts[:, 0] + self.counts[:, 1]

    @functools.cached_property
    def shares(self) -> Doubles:
        visits, outcomes = self.visits, self._numbered(self.kinds, self.symbols)
        of_kind = np.bincount(self.kinds, visits)[self.kinds]
        of_symbol, high = (
            np.bincount(outcomes, each)[outcomes] for each in (visits, self.counts[:, 1])
        )
        high = high / of_symbol.clip(1)
        return np.stack([of_symbol / of_kind.clip(1), 1 - high, high], axis=1)

    @functools.cached_property
    def deterministic(self) -> bool:
        """Whether the same history and action have always given the same symbol and reward."""
        rewards = np.zeros(len(self) + 1)
        rewards[self.nodes] = self.paid
        single = np.diff(self._tries)[self.parents[1:] > 0].all()
        return bool(single and ((rewards[self.nodes] == self.paid) | (self.nodes < 0)).all())

    @property
    def randomness(self) -> float:
        """The chance that the same history and action, tried twice, lead to different symbols."""
        differing, _, weights = self._repeats[0]
        return float(differing.sum() / max(weights.sum(), 1))

    def merged(self, fallible: bool) -> tuple[Indices, Doubles]:
        """Each node's state, and the support for the step to it."""
        steps = self.parents, self.actions, self.symbols, self.kinds, self.counts, self.shares
        return self.kernels.merge_states(*steps, self._concentrations(fallible), bayes.THRESHOLD)

    def _concentrations(self, fallible: bool) -> Doubles:
        """From how often repeats of a history differ, against how often steps of their kind do.

        Where symbols are `fallible`, no outcome is taken for certain.
        """
        columns = []
        for (differing, by_chance, _), errs in zip(self._repeats, (fallible, False), strict=True):
            pooled = differing.sum() / max(by_chance.sum(), 1)
            ratio = (differing + _POOLED_WEIGHT * pooled) / (by_chance + _POOLED_WEIGHT)
            weights = np.clip(
                ratio / (1 - ratio).clip(1e-9), _MIN_CONCENTRATION, _MAX_CONCENTRATION
            )
            columns.append(weights[self.kinds] * bool(pooled or errs))
        return np.stack(columns, axis=1)

    @property
    def gain(self) -> float:
        """What the whole history says of the next symbol or reward, beyond level and symbol."""
        situations, gains = self._situations.repeat(2), []
        counts = self.counts.ravel() * (self.parents > 0).repeat(2)
        for outcomes in (self.symbols.repeat(2), np.tile([0, 1], len(self))):
            own = np.flatnonzero(counts)
            own = own[bayes.uncertain_rows(self.kernels, outcomes[own], situations[own])]
            if len(own):
                cells = bayes.cells_of(self.kernels, self.parents[own // 2], situations[own])
                gains.append(
                    bayes.log_factors(self.kernels, outcomes[own], cells, 0, counts[own])[0, 0]
                )
        return float(max(gains, default=0))

    @functools.cached_property
    def _known(self) -> tuple[Indices, Doubles]:
        known = self.nodes >= 0
        return self.nodes[known], self.paid[known]

    @functools.cached_property
    def _tries(self) -> Indices:
        """Nodes that follow the same history and action have the same number, and are adjacent."""
        return np.append(0, np.diff(self.parents) | np.diff(self.actions)).astype(bool).cumsum()

    @functools.cached_property
    def _situations(self) -> Indices:
        """The same for those of one kind and level."""
        return self._numbered(self.levels, self.kinds)

    @functools.cached_property
    def _repeats(self) -> list[list[Array]]:
        """For symbols, then rewards, by kind: the repeats that differed, that would, and all."""
        visits, shares = self.visits, self.shares
        tries = np.bincount(self._tries, visits)[self._tries]
        of_kind = np.bincount(self.kinds, visits).clip(1)
        alike = np.bincount(self.kinds, visits * shares[:, 0]) / of_kind
        questions = (
            (tries, visits * (tries - visits), 1 - alike[self.kinds]),
            (visits, 2 * self.counts[:, 0] * self.counts[:, 1], 2 * shares[:, 1] * shares[:, 2]),
        )
        found = []
        for size, unequal, by_chance in questions:
            weights = np.clip(size - 1, 0, _REPEAT_WEIGHT) * (self.parents > 0) / size.clip(1)
            columns = unequal / (size - 1).clip(1), visits * by_chance, visits
            found.append([np.bincount(self.kinds, weights * each) for each in columns])
        return found

    def _numbered(self, *columns: Array) -> Indices:
        return self.kernels.number_distinct(packed(*columns))[1]


def repeats_itself(kernels: Kernels, episodes: Episodes, symbols: Symbols) -> bool:
    """Whether exact symbols begin at one start, and the same actions have always given the same."""
    if symbols.min_support > 1 or np.ptp(symbols.labels[:, 0]):
        return False
    tree = PrefixTree.of(kernels, episodes, symbols.labels)
    return tree.deterministic and symbols.labels.size - len(tree) > len(episodes) + _MIN_REPEATS
