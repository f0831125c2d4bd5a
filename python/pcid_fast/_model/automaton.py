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
        """A symbol of −1, or one that is new, leads to LOST."""
        (keys, targets, guesses), symbols = self._table, np.minimum(symbols, len(self.guesses))
        places = keys.searchsorted(wanted := self._keys(states, actions, symbols))
        return np.where(keys[places] == wanted, targets[places], guesses[symbols])

    @functools.cached_property
    def _table(self) -> tuple[Indices, Indices, Indices]:
        """Each ends in an entry for what is unknown."""
        keys = self._keys(self.sources, self.actions, self.symbols[self.targets])
        order = np.argsort(keys)
        targets, guesses = np.append(self.targets[order], LOST), np.append(self.guesses, LOST)
        return np.append(keys[order], np.iinfo(np.int64).max), targets, guesses

    def _keys(self, states: Array, actions: Array, symbols: Array) -> Indices:
        pairs = states.astype(np.int64) * MAX_ACTIONS + actions
        return pairs * (len(self.guesses) + 1) + symbols
