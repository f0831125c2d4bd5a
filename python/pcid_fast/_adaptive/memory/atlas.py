"""A machine as a graph: ways to its states, and ways on from them.

A route is a row of actions, with −1 once it is over. It needs no table for each level, so its cost
stays small in a world that is too large to cover.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pcid_fast._model.machine import START, Machine
from pcid_fast._types import Array, Doubles, Indices


class Routes(NamedTuple):
    starts: Indices
    actions: Indices

    @classmethod
    def joined(cls, *parts: "Routes") -> "Routes":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def only(self, rows: Array | slice) -> "Routes":
        return Routes(self.starts[rows], self.actions[rows])


class Ways(NamedTuple):
    """For each state: its cost from the nearest start, the state before or −1, and the action."""

    costs: Doubles
    before: Indices
    actions: Indices

    @classmethod
    def through(cls, machine: Machine, costs: Doubles | float = 1.0) -> "Ways":
        from scipy.sparse import csgraph, csr_array  # Slow to import, and few worlds need it.

        size, first = len(machine), machine.sources == START
        costs = np.broadcast_to(costs, first.shape)
        own = np.flatnonzero(~first)[np.argsort(costs[~first], kind="stable")]
        keys, cheapest = np.unique(machine.sources[own] * size + machine.targets[own], True)
        graph = csr_array((costs[own[cheapest]], np.divmod(keys, size)), (size, size))
        starts = machine.targets[first]
        totals, before, _ = csgraph.dijkstra(graph, True, starts, True, min_only=True)
        before = np.maximum(before, -1).astype(np.int64)
        arrivals = np.searchsorted(keys, before * size + np.arange(size))
        return cls(totals, before, np.append(machine.actions[own[cheapest]], 0)[arrivals])

    def to(self, targets: Indices, last: Indices, horizon: int) -> Routes:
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
        return Routes(at, np.where(places < 0, -1, actions))


@dataclass(frozen=True, eq=False)
class Atlas:
    machine: Machine
    horizon: int
    n_actions: int

    @functools.cached_property
    def shortest(self) -> Ways:
        return Ways.through(self.machine)

    def by_state(self, values: Array) -> Doubles:
        """(states, actions): the sums of a number for each of the machine's steps."""
        return self._table(self.machine.sources, len(self.machine), values)

    def by_look(self, values: Array) -> Doubles:
        """The same by look, with a last row for one that is new."""
        machine = self.machine
        return self._table(machine.looks[machine.sources], len(machine.guesses) + 1, values)

    def continued(
        self, routes: Routes, states: Indices, gains: Doubles, discounts: Array, enough: float
    ) -> Routes:
        """From the states where they end, by the steps that gain most, until that is enough.

        Gains and discounts are given for each of the machine's steps. No gain may be negative.
        """
        steps, gains = self._steps, np.append(gains, 0)
        targets, actions = np.append(self.machine.targets, -1), routes.actions.copy()
        states, gained = states.copy(), np.zeros(len(states))
        choices = list(self._choices(gains[steps], np.append(discounts, 0)[steps], targets[steps]))
        for level, chosen in enumerate(reversed(choices)):
            own = np.flatnonzero((actions[:, level] < 0) & (states >= 0) & (gained < enough))
            actions[own, level] = chosen[states[own]]
            taken = steps[states[own], actions[own, level]]
            states[own], gained[own] = targets[taken], gained[own] + gains[taken]
        return Routes(routes.starts, actions)

    def _choices(self, gains: Doubles, discounts: Doubles, targets: Indices) -> Iterator[Array]:
        """Backward induction, from the last level."""
        values, states = np.zeros(len(gains)), np.arange(len(gains))
        for _ in range(self.horizon):
            worth = gains + discounts * values.take(targets)
            values = worth[states, best := worth.argmax(axis=1)]
            yield best.astype(np.int16)

    @functools.cached_property
    def _steps(self) -> Indices:
        """(states, actions): the machine's step, or −1."""
        machine, table = self.machine, np.full((len(self.machine), self.n_actions), -1)
        own = np.flatnonzero(machine.sources != START)
        table[machine.sources[own], machine.actions[own]] = own
        return table

    def _table(self, rows: Indices, size: int, values: Array) -> Doubles:
        own, shape = self.machine.sources != START, (size, self.n_actions)
        cells = (rows * self.n_actions + self.machine.actions)[own]
        sums: Array = np.bincount(cells, values[own], size * self.n_actions)
        return sums.reshape(shape)
