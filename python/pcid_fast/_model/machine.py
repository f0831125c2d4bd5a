"""States that look alike, and differ by the episode so far."""

import functools
from dataclasses import dataclass

import numpy as np

from pcid_fast._checks import MAX_ACTIONS
from pcid_fast._types import Array, Indices

START, LOST = -1, -2
"""In place of a state: before the first look, and after one that no state has."""


@dataclass(frozen=True, eq=False)
class Machine:
    """Each state has one look. A state, an action and the next look give the next state."""

    looks: Indices
    guesses: Indices
    """For each look, its commonest state, or LOST. It stands in after a step that is not known."""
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
        n_looks: int,
    ) -> "Machine":
        """`shown` is the look that each step leads to."""
        visits = np.bincount(targets, counts)
        looks, guesses = np.zeros(len(visits), np.int64), np.full(n_looks, LOST)
        looks[targets], rising = shown, np.argsort(visits, kind="stable")
        guesses[looks[rising]] = rising
        return cls(looks, guesses, sources, actions, targets)

    def __len__(self) -> int:
        return len(self.looks)

    @property
    def aliased(self) -> bool:
        """Whether any two states look alike."""
        return bool(len(self) > np.count_nonzero(self.guesses >= 0))

    def with_steps(self, chosen: Array) -> "Machine":
        steps = self.sources[chosen], self.actions[chosen], self.targets[chosen]
        return Machine(self.looks, self.guesses, *steps)

    def after(self, states: Array, actions: Array, looks: Array) -> Indices:
        (keys, targets), count = self._table, len(self.guesses)
        looks = np.where((looks >= 0) & (looks < count), looks, count)
        wanted = self._keys(states, actions, looks)
        places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        guesses = np.append(self.guesses, LOST)[looks]
        return np.where(keys[places] == wanted, targets[places], guesses)

    @functools.cached_property
    def _table(self) -> tuple[Indices, Indices]:
        keys = self._keys(self.sources, self.actions, self.looks[self.targets])
        order = np.argsort(keys)
        return keys[order], self.targets[order]

    def _keys(self, states: Array, actions: Array, looks: Array) -> Indices:
        pairs = states.astype(np.int64) * MAX_ACTIONS + actions
        return pairs * (len(self.guesses) + 1) + looks
