"""States that show the same symbol, and differ by the episode so far."""

import functools
from dataclasses import dataclass

import numpy as np

from pcid_fast._checks import MAX_ACTIONS
from pcid_fast._types import Array, Indices

START = -1
"""In place of a state, before the first symbol."""
LOST = -2
"""In place of a state, after a symbol that no state shows."""


@dataclass(frozen=True, eq=False)
class Automaton:
    """Each state shows one symbol. A state, an action and the next symbol give the next state."""

    symbols: Indices
    guesses: Indices
    """For each symbol, its commonest state, or LOST. It stands in after a step that is unknown."""
    sources: Indices
    """With `actions` and `targets`, an entry for each known step. From START it is action 0."""
    actions: Indices
    targets: Indices

    @classmethod
    def of_steps(
        cls,
        sources: Indices,
        actions: Indices,
        targets: Indices,
        shown: Indices,
        counts: Array,
        n_symbols: int,
    ) -> "Automaton":
        """`shown` is the symbol that each step leads to."""
        visits = np.bincount(targets, counts)
        symbols, guesses = np.zeros(len(visits), np.int64), np.full(n_symbols, LOST)
        symbols[targets], rising = shown, np.argsort(visits, kind="stable")
        guesses[symbols[rising]] = rising
        return cls(symbols, guesses, sources, actions, targets)

    def __len__(self) -> int:
        return len(self.symbols)

    def with_steps(self, chosen: Array) -> "Automaton":
        steps = self.sources[chosen], self.actions[chosen], self.targets[chosen]
        return Automaton(self.symbols, self.guesses, *steps)

    def after(self, states: Array, actions: Array, symbols: Array) -> Indices:
        (keys, targets), count = self._table, len(self.guesses)
        symbols = np.where((symbols >= 0) & (symbols < count), symbols, count)
        wanted = self._keys(states, actions, symbols)
        places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        guesses = np.append(self.guesses, LOST)[symbols]
        return np.where(keys[places] == wanted, targets[places], guesses)

    @functools.cached_property
    def _table(self) -> tuple[Indices, Indices]:
        keys = self._keys(self.sources, self.actions, self.symbols[self.targets])
        order = np.argsort(keys)
        return keys[order], self.targets[order]

    def _keys(self, states: Array, actions: Array, symbols: Array) -> Indices:
        pairs = states.astype(np.int64) * MAX_ACTIONS + actions
        return pairs * (len(self.guesses) + 1) + symbols
