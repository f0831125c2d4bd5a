"""Everything that an exploration knows between two batches. It is replaced, never changed."""

import functools
from dataclasses import dataclass, field, replace

import numpy as np

from pcid_fast import _checks
from pcid_fast._dynamics.steps import Steps
from pcid_fast._exploration.codebooks import Codebooks
from pcid_fast._exploration.look_table import LookTable
from pcid_fast._exploration.store import Store
from pcid_fast._exploration.witnesses import Witnesses
from pcid_fast._features import Featurizer
from pcid_fast._kernels import Kernels
from pcid_fast._model.dynamics import Dynamics, Tally
from pcid_fast._states.backgrounds import Backgrounds
from pcid_fast._tuning import Tuning
from pcid_fast._types import Array, Doubles, Indices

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
    divisions: int = 0
    """How often one codebook has been given up for one at each level."""
    distractors_checked_at: int = 0
    """The episodes so far when learned states were last tried in place of distinct observations."""
    looks_counted: int = 0
    """The distinct observations then."""
    reason: str = ""
    """Why the last batches were run, with their episodes and how many visits of use they made."""
    window_episodes: int = 0
    window_visits: float = 0.0
    abandoned: tuple[str, ...] = ()
    """Reasons whose episodes have stopped being of use."""
    doubt_episodes: int = 0
    retries: int = 0
    """How often the closing checks have sent it back to work."""
    work_until: int = 0
    """The episodes that the last such retry asked for."""
    missed_level: int | None = None
    """Where the closing checks found that states are still missing."""
    ending: str = ""
    """Why the exploration is over, or nothing while it goes on."""


@dataclass(frozen=True)
class Measurements:
    """Episodes that probed the environment, or measured a plan. Nothing is learned from them."""

    returns: Doubles = field(default_factory=lambda: np.zeros(0))
    after: Indices = field(default_factory=lambda: np.zeros(0, np.int64))
    """For each, how many episodes had been stored."""
    probes: int = 0
    """So many of the first ones say nothing of the present plan."""

    def plus(self, returns: Doubles, stored: int) -> "Measurements":
        after = np.full(len(returns), stored)
        return Measurements(
            np.append(self.returns, returns), np.append(self.after, after), self.probes
        )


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
    """The counts of those labels at each level, with rewards less the store's origin."""
    eras: Indices
    spent: Indices
    """The episodes that were run for each level."""
    schedule: Schedule = field(default_factory=Schedule)
    backgrounds: Backgrounds = field(default_factory=Backgrounds)
    measurements: Measurements = field(default_factory=Measurements)
    logged: int = 0
    """So many of the store's first episodes came from a log, and were not started here."""
    breach: str = ""
    """How the environment broke its contract when it was probed, if it did."""
    steps_taken: int = 0
    """By the episodes that were started, up to the end of each."""
    witnesses: Witnesses = field(default_factory=Witnesses)

    @classmethod
    def of_nothing(cls, horizon: int, n_actions: int) -> "Knowledge":
        labels, eras = np.zeros((0, horizon + 1), np.int16), np.zeros(horizon, np.int64)
        spent = np.zeros(horizon + 1, np.int64)
        return cls(n_actions, None, Store.empty(horizon), LookTable(), labels, Tally(), eras, spent)

    @property
    def episodes(self) -> int:
        """Those that were started."""
        return self.store.episodes - self.logged + len(self.measurements.returns)

    @property
    def returns(self) -> Doubles:
        """Of those, in order."""
        aside = self.measurements
        return np.insert(
            self.store.returns[self.logged :], aside.after - self.logged, aside.returns
        )

    @property
    def measured(self) -> Doubles:
        """The returns of the present plan. There are none once more has been learned."""
        aside = self.measurements
        return aside.returns[aside.probes :][aside.after[aside.probes :] == self.store.episodes]

    @property
    def levels_differ(self) -> bool:
        """Whether no two levels share their transitions."""
        return bool(0 < self.eras.max() == len(self.eras) - 1)

    @property
    def n_states(self) -> list[int]:
        return self.states.n_states(self.store.horizon)

    @functools.cached_property
    def dynamics(self) -> Dynamics:
        """Of each level's own counts."""
        n_states, firsts = self.n_states, self.labels[:, 0]
        starts = np.bincount(firsts[firsts >= 0], minlength=n_states[0]) + 1e-9
        return Dynamics(self.tally, starts / starts.sum(), n_states, self.n_actions)

    @functools.cached_property
    def state_counts(self) -> Indices:
        """(levels, states): how often each was seen there."""
        width = max(self.n_states) + 1
        return np.stack([np.bincount(each + 1, minlength=width)[1:] for each in self.labels.T])

    def crowded_level(self, most_states: int) -> int | None:
        """The first level with more states than this."""
        if max(self.n_states) <= most_states:
            return None
        crowded = np.count_nonzero(self.state_counts, axis=1) > most_states
        if crowded.any():
            return int(crowded.argmax())
        return self.store.horizon if max(self.n_states) > _checks.MAX_STATES else None

    def steps(self, tuning: Tuning) -> Steps:
        return Steps.of(self.labels, self.store.actions, tuning.most_steps)

    def scheduling(self, **changes: object) -> "Knowledge":
        return replace(self, schedule=replace(self.schedule, **changes))  # type: ignore[arg-type]

    def searching_again(self) -> "Knowledge":
        """As if its data had not been searched yet, and the next search were the last."""
        known = self.scheduling(settled_at=self.store.episodes, looks_checked_at=0)
        if isinstance(self.states, LookTable):
            return known
        books = (replace(book, searched_thoroughly=0) for book in self.states.books)
        return replace(known, states=Codebooks(tuple(books)))

    def recounted(
        self, kernels: Kernels, labels: Array, levels: range | None = None
    ) -> "Knowledge":
        """With new labels, of which only the steps from `levels` can have changed."""
        levels = levels or range(self.store.horizon)
        tally = self.tally.without(levels) + count(kernels, self.store, labels, 0, levels)
        return replace(self, labels=labels, tally=tally)


def count(
    kernels: Kernels, store: Store, labels: Array, first_episode: int, levels: range
) -> Tally:
    parts, size = [], max(1, _COUNTED_STEPS // (store.episodes - first_episode))
    for first in range(levels.start, levels.stop, size):
        last = min(first + size, levels.stop)
        steps = np.s_[first_episode:, first:last]
        actions, rewards = store.actions[steps].T, store.rewards[steps].T.astype(np.float64)
        rewards -= store.reward_origin
        states = labels[first_episode:, first : last + 1].T
        parts.append(kernels.count_transitions(states, actions, rewards, first))
    return Tally(*map(np.concatenate, zip(*parts, strict=True)))
