"""An automaton as a graph: paths to its states, and paths on from them.

It needs no table for each level, so its cost stays small in a world that is too large to cover.
"""

import functools
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pcid_fast._kernels import Kernels
from pcid_fast._model.automaton import START, Automaton
from pcid_fast._statistics.visits import packed
from pcid_fast._types import Array, Doubles, Features, Indices

UNMERGED = 1e30
"""The support of a step that made a new state."""
_SLIP_SHARE = 0.1
"""Of the commonest outcome's count. Fixed sequences serve only where slips are far rarer."""


class Sequences(NamedTuple):
    """Each has the state that it starts from, and a row of actions with −1 once it is over."""

    starts: Indices
    actions: Indices

    @classmethod
    def joined(cls, *parts: "Sequences") -> "Sequences":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def only(self, rows: Array | slice) -> "Sequences":
        return Sequences(self.starts[rows], self.actions[rows])


class ShortestPaths(NamedTuple):
    """For each state: its cost from the nearest start, the state before or −1, and the action."""

    costs: Doubles
    before: Indices
    actions: Indices

    @classmethod
    def through(
        cls, kernels: Kernels, automaton: Automaton, costs: Doubles | float = 1.0
    ) -> "ShortestPaths":
        sources, costs = automaton.sources, np.full(len(automaton.sources), costs)
        totals, steps = kernels.shortest_paths(sources, automaton.targets, costs, len(automaton))
        return cls(totals, np.where(steps < 0, -1, sources[steps]), automaton.actions[steps])

    def to(self, targets: Indices, last: Indices, horizon: int) -> Sequences:
        """To each target, and then its last action. One that does not fit has no actions."""
        backward, at = np.full((len(targets), horizon + 1), -1), targets.copy()
        backward[:, 0] = last
        for step in range(1, horizon + 1):
            if not len(own := np.flatnonzero(self.before[at] >= 0)):
                break
            backward[own, step], at[own] = self.actions[at[own]], self.before[at[own]]
        sizes = (backward >= 0).sum(axis=1, keepdims=True)
        places = np.where(sizes > horizon, -1, sizes - 1 - np.arange(horizon))
        actions = np.take_along_axis(backward, places.clip(0), axis=1)
        return Sequences(at, np.where(places < 0, -1, actions))


@dataclass(frozen=True, eq=False)
class TransitionGraph:
    automaton: Automaton
    counts: Doubles
    """Of each of its steps."""
    supports: Doubles
    """For each, the nats by which its future agreed with that of the state that it joined."""
    rewards: Doubles
    """What each has paid on average."""
    horizon: int
    n_actions: int
    prototypes: Features | None = None
    """The observation of each symbol, if there is just one."""

    def without_slips(self) -> "TransitionGraph":
        """Without the rare outcomes of each state and action, which a sequence cannot count on."""
        automaton = self.automaton
        pairs = np.unique(packed(automaton.sources, automaton.actions), return_inverse=True)[1]
        most = np.zeros(len(pairs))
        np.maximum.at(most, pairs, self.counts)
        usual = (self.counts >= _SLIP_SHARE * most[pairs]) | (automaton.sources == START)
        columns = {name: getattr(self, name)[usual] for name in ("counts", "supports", "rewards")}
        return replace(self, automaton=automaton.with_steps(usual), **columns)

    def by_state(self, values: Array) -> Doubles:
        """(states, actions): the sums of a number for each of the automaton's steps."""
        return self._table(self.automaton.sources, len(self.automaton), values)

    def by_symbol(self, values: Array) -> Doubles:
        """The same by symbol, with a last row for one that is new."""
        automaton = self.automaton
        return self._table(automaton.symbols[automaton.sources], len(automaton.guesses) + 1, values)

    def continued(
        self,
        kernels: Kernels,
        begun: Sequences,
        states: Indices,
        gains: Doubles,
        discounts: Array,
        enough: float,
    ) -> Sequences:
        """From the states where they end, by the steps that gain most, until that is enough.

        Gains and discounts are given for each of the automaton's steps. No gain may be negative.
        """
        columns = (self.automaton.targets, -1), (gains, 0), (discounts, 0)
        targets, gains, discounts = (np.append(*each)[self._steps] for each in columns)
        actions = kernels.best_walks(targets, gains, discounts, states, begun.actions, enough)
        return Sequences(begun.starts, actions)

    @functools.cached_property
    def _steps(self) -> Indices:
        """(states, actions): the automaton's step, or −1."""
        automaton, table = self.automaton, np.full((len(self.automaton), self.n_actions), -1)
        own = np.flatnonzero(automaton.sources != START)
        table[automaton.sources[own], automaton.actions[own]] = own
        return table

    def _table(self, rows: Indices, size: int, values: Array) -> Doubles:
        own, shape = self.automaton.sources != START, (size, self.n_actions)
        cells = (rows * self.n_actions + self.automaton.actions)[own]
        sums: Array = np.bincount(cells, values[own], size * self.n_actions)
        return sums.reshape(shape)
