"""States for observations that repeat exactly, as in a grid world: one for each distinct look."""

from dataclasses import dataclass

import numpy as np

from pcid_fast import _checks
from pcid_fast._exploration.store import Store
from pcid_fast._kernels import Kernels
from pcid_fast._model.dynamics import Plan
from pcid_fast._types import Array, Features, Indices

_NEW = np.iinfo(np.int32).max


@dataclass(frozen=True)
class LookTable:
    """A look is a row of the store's table."""

    n_looks: int = 0
    numbers: Array | None = None
    """(levels, looks): the state, or −1. None while there are few enough looks for each to be the
    same state, with its own number, at every level."""

    @property
    def same_numbers(self) -> bool:
        return self.numbers is None

    def n_states(self, horizon: int) -> list[int]:
        if self.numbers is None:
            return [max(1, self.n_looks)] * (horizon + 1)
        return (self.numbers.max(axis=1, initial=0) + 1).tolist()

    def states_of(self, levels: Indices | int, looks: Indices) -> Indices:
        """A look that is new, or new to its level, has a number above all others."""
        if self.numbers is None:
            return np.where(looks < self.n_looks, looks, _NEW)
        found = self.numbers[levels, np.minimum(looks, self.n_looks - 1)].astype(np.int64)
        return np.where((looks < self.n_looks) & (found >= 0), found, _NEW)

    def labels(self, store: Store, first_episode: int) -> Array:
        """Of the episodes from `first_episode` on, whose looks it must know."""
        looks = store.looks[first_episode:]
        states = self.states_of(np.arange(store.horizon + 1), looks)
        return np.where(looks < 0, -1, states).astype(np.int16)

    def act(
        self,
        kernels: Kernels,
        level: int,
        features: Features,
        looks: Indices,
        plan: Plan,
        step: int,
        tasks: Indices,
    ) -> tuple[Indices, Indices]:
        states, table = self.states_of(level, looks), plan.actions[step]
        # A state that is newer than the plan has no good action anyway.
        return states, kernels.look_up_actions(table, tasks, states.clip(0, table.shape[1] - 1))

    def grown(self, store: Store, first_episode: int) -> "LookTable":
        """With a state for each look of the episodes from `first_episode` on."""
        n_looks = len(store.table)
        if n_looks <= _checks.MAX_STATES:
            return LookTable(n_looks)
        numbers = np.full((store.horizon + 1, n_looks), -1, np.int16)
        if self.numbers is not None:
            numbers[:, : self.n_looks] = self.numbers
        looks = store.looks[0 if self.numbers is None else first_episode :]
        for own, seen in zip(numbers, looks.T, strict=True):
            new = np.unique(seen[(own[seen] < 0) & (seen >= 0)])
            own[new] = own.max() + 1 + np.arange(len(new))
        return LookTable(n_looks, numbers)
