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

_STRAYING = 0.4
"""The highest chance that a step starts a random action. Most episodes have a far lower one."""
_HOLDING = 1.7
"""The exponent of Zipf's law for how long it is held, as in εz-greedy (Dabney et al. 2021). Long
runs show states that only counting steps tells apart."""


@dataclass(frozen=True, eq=False)
class BeliefPlans:
    context: Context
    situation: Situation
    shown: Indices
    covering: Explorer
    """Leads each episode up to a random step, so that the plan goes on from everywhere."""
    enough: float
    """Episodes."""

    @property
    def satisfied(self) -> bool:
        return len(self.situation.actions) >= self.enough

    def request(self, fewest: int, most: int) -> Request:
        rng, mdp = self.context.rng, self.situation.mdp
        # A reward that seems a gamble may follow from something unnoticed, which only tries show.
        rewards = mdp.rewards + rng.random() ** 2 * np.sqrt(mdp.reward_variances)
        plan = BeliefPlanner(self.context.kernels, mdp.pooled, self.shown).plan(rewards, passes=1)
        leading = self.covering.request(most, most).plan.actions
        tasks, straying = np.arange(most) % leading.shape[1], _STRAYING * rng.random(most) ** 2
        led_until, (held, held_until) = (
            mdp.horizon * rng.random(most) ** 2,
            np.zeros((2, most), np.int64),
        )

        def stray(level: int, states: Indices, planned: Indices) -> Indices:
            planned = np.where(level + 1 < led_until, leading[level, tasks, states], planned)
            own = np.flatnonzero((held_until <= level) & (rng.random(most) < straying))
            held[own] = rng.integers(mdp.n_actions, size=len(own))
            held_until[own] = level + rng.zipf(_HOLDING, len(own)).clip(max=mdp.horizon)
            return np.where(held_until > level, held, planned)

        return Request(most, plan, mdp.pooled, stray)
