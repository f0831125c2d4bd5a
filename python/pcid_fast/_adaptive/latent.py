"""The MDP between decoded states, with counts shared between levels as far as they agree."""

import functools
from dataclasses import dataclass

import numpy as np

from pcid_fast._adaptive.proposers.sharing import rewards_vary
from pcid_fast._adaptive.proposers.surprises import FOLDS
from pcid_fast._kernels import Kernels
from pcid_fast._model.dynamics import Dynamics, Tally
from pcid_fast._types import Array, Doubles, Indices


@dataclass(frozen=True, eq=False)
class LatentMDP:
    """A view of each level's own counts. Sharing changes nothing in them, so it can be undone."""

    kernels: Kernels
    own: Dynamics
    eras: Indices
    """Levels with the same number here have the same transitions."""
    same_numbers: bool
    """Whether a state has one number at every level. Nothing can be shared without that."""
    shares_rewards: bool
    noisy: bool
    """Whether its states are learned from noisy observations."""
    certain: bool = False
    """Whether the world has proved deterministic, so that no difference in pay is chance."""

    @property
    def sightings(self) -> int:
        """How often a new state must turn up to be noticed: in noise, once more than the folds."""
        return FOLDS + 1 if self.noisy else 1

    @property
    def n_eras(self) -> int:
        return int(self.eras.max()) + 1

    @functools.cached_property
    def pooled_visits(self) -> Doubles:
        """(states, actions), over all levels."""
        return self.own.visits.sum(axis=0)

    @functools.cached_property
    def by_era(self) -> Tally:
        """The counts, with an era in place of each level."""
        if np.array_equal(self.eras, np.arange(len(self.eras))):
            return self.own.tally
        levels, *rest = self.own.tally.fields
        return Tally.of([self.eras[levels], *rest], *self.own.tally.columns[1:])

    @functools.cached_property
    def shared(self) -> Dynamics:
        """Each level has the counts of its whole era."""
        own = self.own
        if self.n_eras == len(self.eras):
            return own
        return Dynamics(self.by_era.spread(self.eras), own.start, own.n_states, own.n_actions)

    @functools.cached_property
    def rewards_vary(self) -> Array:
        """For each state and action, whether each level needs a reward of its own."""
        if not self.shares_rewards:
            return np.ones(self.own.shape[1:], bool)
        return rewards_vary(self.own, self.certain)

    @functools.cached_property
    def _reward_totals(self) -> list[Doubles]:
        """The visits, sums and squares that stand for each level, state and action."""
        own = self.own
        totals = [own.visits, *map(own.sum_by_pair, own.tally.columns[2:])]
        if not self.shares_rewards:
            return totals
        # Where a reward that varies was never seen, the last level that saw it stands in.
        seen, levels = own.visits > 0, np.arange(own.shape[0])[:, None, None]
        source = np.maximum.accumulate(np.where(seen, levels, seen.argmax(axis=0)), axis=0)
        return [
            np.where(self.rewards_vary, np.take_along_axis(each, source, 0), each.sum(axis=0))
            for each in totals
        ]

    @property
    def reward_visits(self) -> Doubles:
        return self._reward_totals[0]

    @functools.cached_property
    def rewards(self) -> Doubles:
        return self._reward_totals[1] / np.maximum(self.reward_visits, 1)

    @functools.cached_property
    def reward_variances(self) -> Doubles:
        squares = self._reward_totals[2] / np.maximum(self.reward_visits, 1)
        return np.maximum(squares * (1 - 1e-9) - self.rewards**2, 0)

    @functools.cached_property
    def disagreement(self) -> Doubles:
        """For each level, state and action, the chance that two visits lead to different states."""
        counts, visits = self.shared.tally.counts, self.shared.visits
        agreeing = self.shared.sum_by_pair(counts * (counts - 1))
        return np.where(visits > 1, 1 - agreeing / np.maximum(visits * (visits - 1), 1), 0)

    @functools.cached_property
    def randomness(self) -> float:
        """The mean of that over the pairs that were tried twice. Each era counts once."""
        counts, pairs = self.by_era.counts, Tally.without_successor(self.by_era.keys)
        owners = np.cumsum(np.diff(pairs, prepend=-1) > 0) - 1
        visits, agreeing = (np.bincount(owners, each) for each in (counts, counts * (counts - 1)))
        visits, agreeing = visits[visits > 1], agreeing[visits > 1]
        return float((1 - agreeing / (visits * (visits - 1))).sum() / max(1, len(visits)))

    @functools.cached_property
    def value(self) -> float:
        """Of the best plan."""
        return float(self.shared.reach(self.shared.best_plan(self.kernels, self.rewards, False))[0])

    @functools.cached_property
    def saw_reward(self) -> bool:
        """Whether any pair pays more than the commonest amount, which may be a cost."""
        tally = self.own.tally
        means = tally.reward_sums / tally.counts
        return len(means) > 0 and bool(means.max() > np.median(means) + 1e-9 * np.ptp(means))

    @property
    def paying(self) -> Array:
        """For each state and action, whether it is among the few that pay far more than most."""
        visits = self.pooled_visits
        means = self.own.sum_by_pair(self.own.tally.reward_sums).sum(axis=0) / np.maximum(visits, 1)
        tried = means[visits > 0]
        if not len(tried):
            return visits > 0
        return (visits > 0) & (means > (np.median(tried) + tried.max()) / 2)

    @functools.cached_property
    def best_paid_level(self) -> Array:
        """Marks the level of the best reward, if any stands out, in the shape of the tables."""
        tally, levels = self.own.tally, np.arange(len(self.eras))[:, None, None]
        if not self.saw_reward:
            return levels < 0
        return levels == tally.fields[0][(tally.reward_sums / tally.counts).argmax()]

    def paid_tally(self) -> Tally:
        """The shared counts, each paying the reward that stands for its own level."""
        tally = self.shared.tally
        means, variances = (
            each[tally.fields[:3]] for each in (self.rewards, self.reward_variances)
        )
        counts = tally.counts
        return Tally(tally.keys, counts, counts * means, counts * (variances + means**2))
