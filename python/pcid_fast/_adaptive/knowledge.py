"""Everything that an exploration knows between two batches. It is replaced, never changed."""

import functools
from dataclasses import dataclass, field, fields, replace

import numpy as np

from pcid_fast import _checks
from pcid_fast._adaptive.emissions.exact import Exact
from pcid_fast._adaptive.emissions.protocol import Emissions
from pcid_fast._adaptive.episodes import Episodes
from pcid_fast._adaptive.remembered import Memory
from pcid_fast._adaptive.witnesses import Witnesses
from pcid_fast._features import Featurizer
from pcid_fast._kernels import Kernels
from pcid_fast._model.dynamics import Dynamics, Tally
from pcid_fast._statistics.visits import Stakes, Visits
from pcid_fast._types import Array, Doubles, Indices

_COUNTED_STEPS = 1 << 20
"""Counting widens the labels to 64 bits, so it takes this many at a time."""


@dataclass(frozen=True)
class Schedule:
    """What has been done, and so what is due. A field that ends in `_at` counts stored episodes."""

    rounds: int = 0
    level: int = 0
    """Every level before this one has had the visits that it first needs."""
    discoveries: int = 0
    discovered_at: int = 0
    """When the states or pairs found last rose by much, to `discoveries`."""
    settled_at: int = 0
    """When nothing was first needed, or 0 if there was a discovery since."""
    eras_checked_at: int = 0
    memory_checked_at: int = 0
    reading_checked_at: int = 0
    reading_states: int = 0
    """The most that a level had then."""
    touching_at: int = 0
    """Since when many states have touched, or 0 if they do not."""
    stage: int = 0
    """Of the need that the last batches served, with their episodes and their visits of use."""
    stage_episodes: int = 0
    stage_visits: float = 0.0
    abandoned: tuple[int, ...] = ()
    """Stages whose episodes have stopped being of use."""
    retries: int = 0
    """How often the closing checks have sent it back to work."""
    work_until: int = 0
    plan_failed_at: int = 0
    """When a plan last earned less than the best episode, or than a machine promised."""
    target_missed_at: int = 0
    """When a plan last fell short of `target_return`, plus the episodes that showed it."""
    checked: bool = False
    """Whether it has ended with the closing checks made."""
    missed_level: int | None = None
    """Where those found that states are still missing."""
    past_predicts: str = ""
    """What they found that the past predicts, beyond the states."""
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
    episodes: Episodes
    emissions: Emissions
    labels: Array
    """(episodes, horizon + 1): each state as the filter found it, or −1 if it is in doubt."""
    tally: Tally
    """The counts of those labels at each level, with rewards less the episodes' origin."""
    eras: Indices
    """Levels with the same number here have the same transitions."""
    spent: Indices
    """The episodes that were run for each level."""
    schedule: Schedule = field(default_factory=Schedule)
    measurements: Measurements = field(default_factory=Measurements)
    logged: int = 0
    """So many of the first episodes came from a log, and were not started here."""
    breach: str = ""
    """How the environment broke its contract when it was probed, if it did."""
    steps_taken: int = 0
    """By the episodes that were started, up to the end of each."""
    witnesses: Witnesses = field(default_factory=Witnesses)
    memory: Memory | None = None
    """If there is one, the states above are only looks, and `remembered` has the real ones."""

    @classmethod
    def of_nothing(cls, horizon: int, n_actions: int) -> "Knowledge":
        labels, eras = np.zeros((0, horizon + 1), np.int16), np.zeros(horizon, np.int64)
        spent = np.zeros(horizon + 1, np.int64)
        return cls(n_actions, None, Episodes.none(horizon), Exact(), labels, Tally(), eras, spent)

    @property
    def horizon(self) -> int:
        return self.episodes.horizon

    @property
    def started(self) -> int:
        return len(self.episodes) - self.logged + len(self.measurements.returns)

    @property
    def returns(self) -> Doubles:
        """Of the episodes that were started, in order."""
        aside, own = self.measurements, self.episodes.returns[self.logged :]
        return np.insert(own, aside.after - self.logged, aside.returns)

    @property
    def measured(self) -> Doubles:
        """The returns of the present plan. There are none once more has been learned."""
        aside = self.measurements
        return aside.returns[aside.probes :][aside.after[aside.probes :] == len(self.episodes)]

    @property
    def noisy(self) -> bool:
        """Whether its states are learned, and so take several sightings."""
        return bool(self.emissions.books)

    @property
    def say(self) -> float | None:
        """What bounds the say of each observation in the filter, if anything does."""
        return self.emissions.books[0].say if self.noisy else None

    @property
    def traced(self) -> bool:
        """Whether its labels follow from the actions, since looks often mislead."""
        return any(book.traced for book in self.emissions.books)

    @property
    def levels_differ(self) -> bool:
        """Whether no two levels share their transitions."""
        return bool(0 < self.eras.max() == len(self.eras) - 1)

    @property
    def n_states(self) -> list[int]:
        return self.emissions.n_states(self.horizon)

    @functools.cached_property
    def remembered(self) -> "Knowledge":
        """With the memory's states in place of the looks. They are the same at every level."""
        if self.memory is None or isinstance(self, _Remembered):
            return self
        own = {each.name: getattr(self, each.name) for each in fields(self)}
        own |= {"labels": self.memory.labels, "tally": self.memory.tally, "eras": 0 * self.eras}
        if not self.noisy:
            own["emissions"] = Exact(len(self.episodes.table))
        return _Remembered(**own)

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

    @functools.cached_property
    def best_episodes(self) -> Indices:
        """For each start, the whole episode that earned most."""
        return self.episodes.best_from(self.labels[:, 0])

    @property
    def proven_value(self) -> float:
        """Of repeating those, if the world is deterministic."""
        best = self.best_episodes
        return float(self.dynamics.start[self.labels[best, 0]] @ self.episodes.returns[best])

    @functools.cached_property
    def stakes(self) -> Stakes | None:
        tally, episodes = self.tally.by_pair, self.episodes
        if not (varied := tally.rewards_vary).any():
            return None
        levels, states, actions, _ = (each[varied] for each in tally.fields)
        means = tally.reward_sums[varied] / tally.counts[varied] + episodes.reward_origin
        stakes = Stakes(*np.full((3, len(episodes)), -1))
        for level in np.unique(levels):
            usual, own = np.full((max(self.n_states) + 1, self.n_actions), np.nan), levels == level
            usual[states[own], actions[own]] = means[own]
            pairs = self.labels[:, level].astype(np.int64) * self.n_actions
            pairs += episodes.actions[:, level]
            excess = episodes.rewards[:, level] - usual.take(pairs)
            at = np.flatnonzero(np.isfinite(excess) & (episodes.lengths > level))
            stakes.levels[at], stakes.pairs[at], stakes.won[at] = level, pairs[at], excess[at] > 0
        return stakes

    def steps(self) -> Visits:
        return self.episodes.steps(self.labels)

    def crowded_level(self, most_states: int) -> int | None:
        """The first level with more states than this."""
        if max(self.n_states) <= most_states:
            return None
        crowded = np.count_nonzero(self.state_counts, axis=1) > most_states
        if crowded.any():
            return int(crowded.argmax())
        return self.horizon if max(self.n_states) > _checks.MAX_STATES else None

    def scheduling(self, **changes: object) -> "Knowledge":
        return replace(self, schedule=replace(self.schedule, **changes))  # type: ignore[arg-type]

    def setting_aside(self, returns: Doubles | None = None) -> "Knowledge":
        """With some more episodes counted, and none so far taken to measure the present plan."""
        aside = self.measurements
        aside = aside if returns is None else aside.plus(returns, len(self.episodes))
        return replace(self, measurements=replace(aside, probes=len(aside.returns)))

    def recounted(self, kernels: Kernels, levels: range | None = None) -> "Knowledge":
        """After a change of labels, which may concern only the steps from `levels`."""
        levels = levels or range(self.horizon)
        return replace(self, tally=self.tally.without(levels) + self.counted(kernels, 0, levels))

    def counted(self, kernels: Kernels, first_episode: int, levels: range) -> Tally:
        episodes, parts = self.episodes, []
        size = max(1, _COUNTED_STEPS // (len(episodes) - first_episode))
        for first in range(levels.start, levels.stop, size):
            last = min(first + size, levels.stop)
            steps = np.s_[first_episode:, first:last]
            rewards = episodes.rewards[steps].T.astype(np.float64) - episodes.reward_origin
            states = self.labels[first_episode:, first : last + 1].T
            parts.append(
                kernels.count_transitions(states, episodes.actions[steps].T, rewards, first)
            )
        return Tally(*map(np.concatenate, zip(*parts, strict=True)))


class _Remembered(Knowledge):
    @property
    def n_states(self) -> list[int]:
        assert self.memory
        return [self.memory.kept] * (self.horizon + 1)
