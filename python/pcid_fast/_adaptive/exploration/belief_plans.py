"""Runs the best plan over beliefs, and strays from it.

Counting visits to states never shows what listening twice is worth. Only running a plan that
gathers information does, and trying other actions at the beliefs that it leads to.
"""

from dataclasses import dataclass

import numpy as np

from pcid_fast._adaptive.exploration.protocol import Explorer, Request, Situation
from pcid_fast._model.point_based import BeliefPlanner
from pcid_fast._statistics.context import Context
from pcid_fast._types import Indices

_STRAYING = 0.3
"""The most of an episode's actions that are random. Most episodes have far fewer."""


@dataclass(frozen=True, eq=False)
class BeliefPlans:
    context: Context
    situation: Situation
    shown: Indices
    covering: Explorer
    """Leads each episode up to a random step, so that the plan goes on from everywhere."""

    @property
    def satisfied(self) -> bool:
        return len(self.situation.actions) >= self.situation.min_episodes

    def request(self, fewest: int, most: int) -> Request:
        rng, mdp = self.context.rng, self.situation.mdp
        plan = BeliefPlanner(self.context.kernels, mdp.pooled, self.shown).plan(
            mdp.rewards, passes=1
        )
        leading = self.covering.request(fewest, fewest).plan.actions
        tasks, straying = np.arange(fewest) % leading.shape[1], _STRAYING * rng.random(fewest) ** 2
        until = mdp.horizon * rng.random(fewest) ** 2

        def stray(level: int, states: Indices, planned: Indices) -> Indices:
            planned = np.where(level + 1 < until, leading[level, tasks, states], planned)
            others = rng.integers(mdp.n_actions, size=fewest)
            return np.where(rng.random(fewest) < straying, others, planned)

        return Request(fewest, plan, mdp.pooled, stray)
