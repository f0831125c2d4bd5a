"""Posterior sampling: runs the best plans for counts that are drawn afresh.

That gathers data just where the choice of plan is in doubt. The draws are Rubin's Bayesian
bootstrap.
"""

import functools
from dataclasses import dataclass

import numpy as np

from pcid_fast._adaptive.exploration.protocol import Request, Situation
from pcid_fast._model.dynamics import Dynamics, Plan, TransitionCounts
from pcid_fast._statistics.context import Context
from pcid_fast._types import Array, Doubles

_MAX_REGRET = 0.25
"""Times ε: the share of the plan's value that chance in the counts may still cost."""
_MAX_EPISODES = 100.0
"""Over ε². Noisy rewards with equal means would never settle."""
_DRAWS = 6
"""Their mean regret is needed only to within a factor of two."""


@dataclass(frozen=True, eq=False)
class PosteriorSampling:
    context: Context
    situation: Situation

    @functools.cached_property
    def satisfied(self) -> bool:
        epsilon, episodes = self.situation.epsilon, len(self.situation.actions)
        if not self._is_random or episodes >= _MAX_EPISODES / epsilon**2:
            return True
        return self.regret <= _MAX_REGRET * epsilon

    def request(self, fewest: int, most: int) -> Request:
        return Request(fewest, Plan.joined(self._plans), self.situation.mdp.pooled)

    @property
    def regret(self) -> float:
        """What the drawn plans lose on the counts as they are, as a share of the best value."""
        kernels, mdp = self.context.kernels, self.situation.mdp
        dynamics, best = mdp.pooled, mdp.best_value(kernels)
        worst = -float(dynamics.reach(dynamics.best_plan(kernels, -mdp.rewards, False))[0])
        loss = best - np.mean([dynamics.value_of(kernels, mdp.rewards, e) for e in self._plans])
        scale = min(best, best - worst) if best > 0 else best - worst
        return float(loss / scale) if scale > 1e-9 * abs(best) else 0.0

    @property
    def _is_random(self) -> bool:
        return bool(self.situation.mdp.randomness or self.situation.mdp.reward_variances.any())

    @functools.cached_property
    def _reward_errors(self) -> Doubles:
        """A few equal rewards prove little where others vary, so each pair gets one typical try."""
        visits, variances = self.situation.mdp.reward_visits, self.situation.mdp.reward_variances
        typical = variances[visits > 1].mean() if (visits > 1).any() else 0.0
        return np.asarray(np.sqrt((visits * variances + typical) / (visits + 1) / visits.clip(1)))

    @functools.cached_property
    def _plans(self) -> list[Plan]:
        return [self._drawn_plan() for _ in range(_DRAWS if self._is_random else 1)]

    def _drawn_plan(self) -> Plan:
        rng, mdp, counted = self.context.rng, self.situation.mdp, self.situation.mdp.by_table
        weights: Array = rng.gamma(counted.counts) + 1e-9
        drawn = TransitionCounts(counted.keys, weights, *counted.columns[2:]).spread(mdp.ties)
        dynamics = Dynamics(drawn, mdp.own.start, mdp.n_states, mdp.n_actions)
        errors: Doubles = rng.standard_normal(dynamics.shape)
        errors = np.where(mdp.rewards_vary, errors, errors[0])
        errors *= self._reward_errors
        return dynamics.best_plan(self.context.kernels, mdp.rewards + errors)
