"""Everything that an exploration knows between two batches. It is replaced, never changed."""

import functools
from dataclasses import dataclass, field, replace

import numpy as np

from pcid_fast._dynamics.steps import Steps
from pcid_fast._tuning import Tuning
from pcid_fast._exploration.codebooks import Codebooks
from pcid_fast._exploration.look_table import LookTable
from pcid_fast._exploration.store import Store
from pcid_fast._features import Featurizer
from pcid_fast._kernels import Kernels
from pcid_fast._model.dynamics import Dynamics, Tally
from pcid_fast._types import Array, Indices

_COUNTED_STEPS = 1 << 20
"""Counting widens the labels to 64 bits, so it takes this many at a time."""


@dataclass(frozen=True)
class Schedule:
    """What has been done, and so what is due."""

    batches: int = 0
    level: int = 0
    """Every level before this one has had the visits that it first needs."""
    settled_at: int = 0
    """The episodes so far when nothing was first left to do, or 0 if the states changed since."""
    states_counted: int = 0
    changed_at: int = 0
    """The episodes so far when the number of states last rose by much."""
    eras_checked_at: int = 0
    looks_checked_at: int = 0
    reason: str = ""
    """Why the last batches were run, with their episodes and how many visits of use they made."""
    window_episodes: int = 0
    window_visits: float = 0.0
    abandoned: tuple[str, ...] = ()
    """Reasons whose episodes have stopped being of use."""
    doubt_episodes: int = 0
    ending: str = ""
    """Why the exploration is over, or nothing while it goes on."""


@dataclass(frozen=True, eq=False)
class Knowledge:
    n_actions: int
    featurizer: Featurizer | None
    """Known once the first episodes have run."""
    store: Store
    states: LookTable | Codebooks
    labels: Array
    """(episodes, horizon + 1): each state under `states`, or −1 if it is in doubt."""
    tally: Tally
    """The counts of those labels, at each level."""
    eras: Indices
    spent: Indices
    """The episodes that were run for each level."""
    schedule: Schedule = field(default_factory=Schedule)

    @classmethod
    def of_nothing(cls, horizon: int, n_actions: int) -> "Knowledge":
        labels, eras = np.zeros((0, horizon + 1), np.int16), np.zeros(horizon, np.int64)
        spent = np.zeros(horizon + 1, np.int64)
        return cls(n_actions, None, Store.empty(horizon), LookTable(), labels, Tally(), eras, spent)

    @property
    def n_states(self) -> list[int]:
        return self.states.n_states(self.store.horizon)

    @functools.cached_property
    def dynamics(self) -> Dynamics:
        """Of each level's own counts."""
        n_states, firsts = self.n_states, self.labels[:, 0]
        starts = np.bincount(firsts[firsts >= 0], minlength=n_states[0]) + 1e-9
        return Dynamics(self.tally, starts / starts.sum(), n_states, self.n_actions)

    def steps(self, tuning: Tuning) -> Steps:
        return Steps.of(self.labels, self.store.actions, tuning.most_steps)

    def scheduling(self, **changes: object) -> "Knowledge":
        return replace(self, schedule=replace(self.schedule, **changes))  # type: ignore[arg-type]

    def recounted(self, kernels: Kernels, labels: Array, levels: range | None = None) -> "Knowledge":
        """With new labels, of which only the steps from `levels` can have changed."""
        levels = levels or range(self.store.horizon)
        tally = self.tally.without(levels) + count(kernels, self.store, labels, 0, levels)
        return replace(self, labels=labels, tally=tally)


def count(kernels: Kernels, store: Store, labels: Array, first_episode: int, levels: range) -> Tally:
    parts, size = [], max(1, _COUNTED_STEPS // (store.episodes - first_episode))
    for first in range(levels.start, levels.stop, size):
        last = min(first + size, levels.stop)
        steps = (each[first_episode:, first:last].T for each in (store.actions, store.rewards))
        states = labels[first_episode:, first : last + 1].T
        parts.append(kernels.count_transitions(states, *steps, first))
    return Tally(*map(np.concatenate, zip(*parts, strict=True)))
