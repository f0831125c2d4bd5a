"""The tabular MDP that some labels give, with counts pooled between levels as far as they agree."""

import bisect
import functools
from dataclasses import dataclass, field, replace

import numpy as np

from pcid_fast import _checks
from pcid_fast._adaptive import ties
from pcid_fast._adaptive.episodes import Episodes
from pcid_fast._adaptive.growth import LastRun
from pcid_fast._kernels import Kernels
from pcid_fast._model.dynamics import Dynamics, TransitionCounts
from pcid_fast._statistics.visits import DelayedRewards
from pcid_fast._types import Array, Doubles, Indices

_RETEST_TIED = 1.15
"""The growth of the episodes between tests of ties. A wrong tie misleads exploration."""
_RETEST_UNTIED = 2.0
"""The same once no level is tied. More data alone seldom makes levels alike."""
_RETEST_STATES = 1.08
"""The same for the number of states, since a missing state makes levels seem to differ."""
_MIN_TOLERANCE = 0.005
"""Nats a visit by which tied levels may differ, if labels are learned and none is in doubt."""
_NATS_PER_DOUBT = 3.0
"""More for the share of labels that are in doubt, since about as many of the rest are wrong."""
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class CountedMDP:
    """Each level keeps its own counts, so that ties can be undone."""

    labels: Array
    """(episodes, horizon + 1): the state of each visit, or −1."""
    n_states: tuple[int, ...]
    n_actions: int
    ties: Indices
    """Levels with the same number here share their transitions."""
    same_numbers: bool
    """Whether a state has one number at every level. Nothing can be shared without that."""
    stationary: bool | None
    """True ties all levels, False none, and None those that the data allow."""
    transitions: TransitionCounts = field(default_factory=TransitionCounts)
    """Their rewards are less the episodes' `reward_origin`."""
    deterministic: bool = False
    """Whether the world has proved to be, so that no difference in rewards is chance."""
    tested: LastRun = field(default_factory=LastRun)

    @classmethod
    def empty(
        cls, episodes: Episodes, stationary: bool | None, same_numbers: bool = True
    ) -> "CountedMDP":
        horizon, stationary = episodes.horizon, stationary if same_numbers else False
        labels, sizes = np.zeros((0, horizon + 1), np.int16), (1,) * (horizon + 1)
        tied = np.arange(horizon) * (stationary is False)
        return cls(labels, sizes, episodes.n_actions, tied, same_numbers, stationary)

    def relabelled(
        self, kernels: Kernels, episodes: Episodes, labels: Array, n_states: tuple[int, ...]
    ) -> "CountedMDP":
        """With these labels. It counts only the new episodes, and the levels that have changed."""
        if labels is self.labels and n_states == self.n_states:
            return self
        old, transitions = len(self.labels), self.transitions
        if len(changed := np.flatnonzero((labels[:old] != self.labels).any(axis=0))):
            levels = range(max(changed[0] - 1, 0), min(changed[-1] + 1, self.horizon))
            recounted = episodes.count(kernels, labels, range(old), levels)
            transitions = transitions.without(levels) + recounted
        if new := range(old, len(labels)):
            transitions += episodes.count(kernels, labels, new, range(self.horizon))
        if transitions is self.transitions and n_states == self.n_states:
            return self
        return replace(self, labels=labels, n_states=n_states, transitions=transitions)

    def retied(self, kernels: Kernels, error_nats: float, now: bool = False) -> "CountedMDP":
        """With the ties tested again, if that is due."""
        data = LastRun(len(self.labels), self.width)
        growth = _RETEST_UNTIED if self.levels_differ else _RETEST_TIED
        if self.stationary is None and (now or self.tested.is_stale(data, growth, _RETEST_STATES)):
            return replace(self, ties=self.find_ties(kernels, error_nats), tested=data)
        return self

    def find_ties(self, kernels: Kernels, error_nats: float) -> Indices:
        tolerance = self.tolerance(error_nats)
        return ties.find_ties(kernels, self.transitions, self.horizon, error_nats, tolerance)

    def tolerance(self, error_nats: float) -> float:
        """The nats a visit that these labels' mistakes may seem to predict, at most those given."""
        doubted = np.count_nonzero(self.labels < 0) / max(self.labels.size, 1)
        return float(min(error_nats, _MIN_TOLERANCE + _NATS_PER_DOUBT * doubted))

    # Sizes

    @property
    def horizon(self) -> int:
        return len(self.ties)

    @functools.cached_property
    def width(self) -> int:
        return max(self.n_states)

    @property
    def n_tables(self) -> int:
        return int(self.ties.max()) + 1

    @property
    def levels_differ(self) -> bool:
        """Whether there are several levels, and no two are tied."""
        return 1 < self.n_tables == self.horizon

    @property
    def shares_rewards(self) -> bool:
        return self.stationary is not False

    @functools.cached_property
    def state_counts(self) -> Indices:
        """(levels, states): how often each was seen there."""
        size = self.width + 1
        cells = self.labels + np.arange(1, size * self.labels.shape[1], size)
        return np.bincount(cells.ravel(), None, size * cells.shape[1]).reshape(-1, size)[:, 1:]

    def crowded_level(self, max_states: int) -> int | None:
        """The first level with more states than this."""
        if self.width <= max_states:
            return None
        if (crowded := np.count_nonzero(self.state_counts, axis=1) > max_states).any():
            return int(crowded.argmax())
        return self.horizon if self.width > _checks.MAX_STATES else None

    # Transitions

    @functools.cached_property
    def own(self) -> Dynamics:
        """Each level has only its own counts."""
        firsts = self.labels[:, 0]
        starts = np.bincount(firsts[firsts >= 0], minlength=self.n_states[0]) + _ROUNDING
        return Dynamics(self.transitions, starts / starts.sum(), self.n_states, self.n_actions)

    @functools.cached_property
    def by_table(self) -> TransitionCounts:
        """The counts, with the number of its table in place of each level."""
        if np.array_equal(self.ties, np.arange(self.horizon)):
            return self.transitions
        levels, *rest = self.transitions.fields
        return TransitionCounts.of([self.ties[levels], *rest], *self.transitions.columns[1:])

    @functools.cached_property
    def pooled(self) -> Dynamics:
        """Each level has the counts of all that it is tied to."""
        if self.n_tables == self.horizon:
            return self.own
        counts = self.by_table.spread(self.ties)
        return Dynamics(counts, self.own.start, self.n_states, self.n_actions)

    @functools.cached_property
    def randomness(self) -> float:
        """The mean chance that two tries of a state and an action lead to different states."""
        visits, agreement = self.by_table.agreement()
        return float(np.mean(1 - agreement[visits > 1])) if (visits > 1).any() else 0.0

    @property
    def seems_random(self) -> bool:
        """Whether any level, state and action has had two outcomes, or two rewards."""
        counted = self.transitions
        return len(counted.by_pair.keys) < len(counted.keys) or bool(counted.rewards_vary.any())

    def fewest_visits(self, kernels: Kernels, chance: float) -> int:
        """Of any state and action that an episode can get to with this chance."""
        fewest = self.pooled.visits.min(axis=2)

        def within_reach(count: float) -> bool:
            return self.pooled.chance_of_entering(kernels, fewest <= count) >= chance

        counts = np.unique(fewest)
        return int(counts[bisect.bisect_left(counts[:-1], True, key=within_reach)])

    # Rewards

    @functools.cached_property
    def rewards_vary(self) -> Array:
        """For each state and action, whether each level needs a reward of its own."""
        if not self.shares_rewards:
            return np.ones((self.width, self.n_actions), bool)
        return ties.rewards_vary(self.own, self.deterministic)

    @functools.cached_property
    def _reward_totals(self) -> list[Doubles]:
        """The visits, sums and squares that stand for each level, state and action."""
        own = self.own
        totals = [own.visits, *map(own.sum_by_pair, own.transitions.columns[2:])]
        if not self.shares_rewards:
            return totals
        # Where a reward that varies was never seen, the last level that saw it stands in.
        seen, levels = own.visits[:, self.rewards_vary] > 0, np.arange(self.horizon)[:, None]
        source = np.maximum.accumulate(np.where(seen, levels, seen.argmax(axis=0)), axis=0)
        shared = [each.sum(axis=0, keepdims=True).repeat(self.horizon, axis=0) for each in totals]
        for each, apart in zip(shared, totals, strict=True):
            each[:, self.rewards_vary] = np.take_along_axis(apart[:, self.rewards_vary], source, 0)
        return shared

    @property
    def reward_visits(self) -> Doubles:
        return self._reward_totals[0]

    @functools.cached_property
    def rewards(self) -> Doubles:
        return self._reward_totals[1] / np.maximum(self.reward_visits, 1)

    @functools.cached_property
    def reward_variances(self) -> Doubles:
        squares = self._reward_totals[2] / np.maximum(self.reward_visits, 1)
        return np.maximum(squares * (1 - _ROUNDING) - self.rewards**2, 0)

    @functools.cached_property
    def saw_reward(self) -> bool:
        """Whether any step pays more than the commonest amount, which may be a cost."""
        means = self.transitions.reward_sums / self.transitions.counts
        return len(means) > 0 and bool(means.max() > np.median(means) + _ROUNDING * np.ptp(means))

    def best_value(self, kernels: Kernels) -> float:
        return float(self.pooled.reach(self.pooled.best_plan(kernels, self.rewards, False))[0])

    def pooled_with_rewards(self) -> TransitionCounts:
        """The pooled counts, each paying the reward that stands for its own level."""
        pooled = self.pooled.transitions
        means, variances = self.rewards[pooled.fields[:3]], self.reward_variances[pooled.fields[:3]]
        squares = pooled.counts * (variances + means**2)
        return TransitionCounts(pooled.keys, pooled.counts, pooled.counts * means, squares)

    def delayed_rewards(self, episodes: Episodes) -> DelayedRewards | None:
        pairs = self.transitions.by_pair
        if not (varied := pairs.rewards_vary).any():
            return None
        levels, states, actions, _ = (each[varied] for each in pairs.fields)
        means = pairs.reward_sums[varied] / pairs.counts[varied] + episodes.reward_origin
        found = DelayedRewards(*np.full((3, len(episodes)), -1))
        for level in np.unique(levels):
            usual, own = np.full((self.width + 1, self.n_actions), np.nan), levels == level
            usual[states[own], actions[own]] = means[own]
            taken = self.labels[:, level] * np.int64(self.n_actions) + episodes.actions[:, level]
            excess = episodes.rewards[:, level] - usual.take(taken)
            at = np.flatnonzero(np.isfinite(excess) & (episodes.lengths > level))
            found.levels[at], found.pairs[at] = level, taken[at]
            found.above_mean[at] = excess[at] > 0
        return found
