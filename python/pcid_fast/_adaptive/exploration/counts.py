"""Count-based exploration: every state and action within reach needs the same number of visits."""

import functools
from dataclasses import dataclass

import numpy as np

from pcid_fast._adaptive.exploration.protocol import Request, Situation
from pcid_fast._adaptive.mdp import CountedMDP
from pcid_fast._kernels import Kernels
from pcid_fast._model.filtering import Divert
from pcid_fast._statistics.context import Context
from pcid_fast._types import Array, Doubles, Indices
from pcid_fast._verdict.measurement import visits_to_show

EASY_CHANCE = 0.5
"""A state is easy to reach if some policy gets there this often."""
_VISITS_PER_SIGHTING = 1 / 3
"""Over ε, for each sighting beyond the first that a new state takes."""
_VISITS_IF_RANDOM = 3.0
"""Over ε, times the world's randomness. The more random, the longer an outcome can hide."""
_LEVEL_SHARE = 8
"""A tied level also needs one visit in this many for itself, to show whether the tie is right."""
_VISITS_STEP = 1.3
"""Between the needs that spare episodes fill in turn. Smaller is more even, and slower."""
_MAX_TASKS = 32
"""Plans in a batch. Each costs a backward pass, and spreads the episodes better."""
_MAX_PLAN_VALUES = 1 << 21
"""Bounds the memory and the time of those plans in large worlds."""
_MIN_FOLLOWED = 0.04
"""A rarer transition, which may be a wrong label, adds nothing to a batch's size."""
_ONWARD_DISCOUNT = 0.98
"""After a needed visit, whose outcome is uncertain. It puts the nearer ones first."""
_JITTER = 1e-4
"""Random reward that breaks ties. Over 1,000 steps it stays below any real need."""
_MIN_BONUS = 0.1
"""Beside a random one with mean 1, so that no task passes a needed visit by."""


@dataclass(frozen=True)
class Shortfall:
    """The visits that are still wanted."""

    anywhere: Doubles
    """(states, actions), at whichever level."""
    by_level: Doubles

    @classmethod
    def of(cls, mdp: CountedMDP, need: int, by_level: int | None = None) -> "Shortfall":
        """`by_level` may ask for less at each level, for now."""
        tied = np.minimum(np.bincount(mdp.ties)[mdp.ties, None, None], _LEVEL_SHARE)
        anywhere = need * mdp.same_numbers - mdp.own.visits.sum(axis=0)
        return cls(anywhere.clip(0), ((by_level or need) // tied - mdp.own.visits).clip(0))

    @functools.cached_property
    def states(self) -> Array:
        """(levels, states): where a visit is of use."""
        return np.asarray(self.anywhere.any(axis=1) | (np.einsum("lsa->ls", self.by_level) > 0))

    def chance(self, kernels: Kernels, mdp: CountedMDP) -> float:
        """The best chance that an episode gets to such a state."""
        return mdp.pooled.chance_of_entering(kernels, self.states) if self.states.any() else 0.0


@dataclass(frozen=True, eq=False)
class Counts:
    context: Context
    situation: Situation
    easy_first: bool = False
    """Serves the states that are easy to reach, so that a small budget gets to the horizon."""

    @property
    def need(self) -> int:
        """It is 1 where observations are exact and outcomes repeat."""
        mdp, epsilon, sightings = (
            self.situation.mdp,
            self.situation.epsilon,
            self.situation.min_support,
        )
        visits = (
            _VISITS_PER_SIGHTING * (sightings - 1) + _VISITS_IF_RANDOM * mdp.randomness
        ) / epsilon
        if confidence := self.situation.confidence:
            visits = max(visits, visits_to_show(epsilon, sightings, confidence))
        return max(1, round(visits))

    @functools.cached_property
    def satisfied(self) -> bool:
        mdp = self.situation.mdp
        return Shortfall.of(mdp, self.need).chance(self.context.kernels, mdp) < self._reach

    def request(self, fewest: int, most: int) -> Request:
        """Each task passes through many states in need, and values them differently at random."""
        rng, mdp, dynamics = self.context.rng, self.situation.mdp, self.situation.mdp.pooled
        short, reachable = self._next_shortfall(), _reachable(self.context.kernels, mdp)[:-1]
        anywhere = short.anywhere.sum(axis=1) * reachable.any(axis=0)
        by_level = np.einsum("lsa->ls", short.by_level) * reachable
        episodes = int(np.clip(anywhere.sum() + by_level.sum(), fewest, most))
        places = np.count_nonzero(anywhere) + np.count_nonzero(by_level)
        affordable = min(_MAX_PLAN_VALUES // dynamics.visits.size, _MAX_TASKS // mdp.n_tables**0.5)
        needy, tasks = short.states, max(1, int(min(episodes, places, affordable)))
        # A state that is needed at whichever level is worth the same at all.
        levels = np.where(by_level > 0, np.arange(1, mdp.horizon + 1)[:, None], 0)
        draws = levels * mdp.width + np.arange(mdp.width)
        distinct, draws = self.context.kernels.number_distinct(np.where(needy, draws, -1).ravel())
        worth = _MIN_BONUS + rng.exponential(size=(len(distinct) + 1, tasks))
        worth[-1] = 0
        bonuses = rng.random((*dynamics.shape, tasks))
        bonuses *= _JITTER
        bonuses += worth[draws].reshape(*needy.shape, 1, tasks)
        # An action that was never tried counts twice.
        bonuses[dynamics.visits == 0] *= 2
        going_on = np.where(needy, _ONWARD_DISCOUNT, 1)
        plan = dynamics.steer(self.context.kernels, bonuses, going_on, True)
        level = None if self.satisfied else int((needy & reachable).any(axis=1).argmax())
        return Request(episodes, plan, dynamics, _dealer(self.context, short, episodes), level)

    @property
    def _reach(self) -> float:
        return min(self.situation.epsilon, EASY_CHANCE)

    def _next_shortfall(self) -> Shortfall:
        """Thin before deep: every level gets one visit, then two, and so on, past the need."""
        mdp, chance, depth = self.situation.mdp, EASY_CHANCE if self.easy_first else self._reach, 1
        while True:
            short = Shortfall.of(mdp, max(self.need, depth), depth)
            if short.chance(self.context.kernels, mdp) >= chance:
                return short
            depth = int(_VISITS_STEP * depth) + 1


def _reachable(kernels: Kernels, mdp: CountedMDP) -> Array:
    """The levels and states that the counts lead to. Needs elsewhere would only swell a batch."""
    dynamics = mdp.pooled
    entered = np.zeros((mdp.horizon + 1, mdp.width), bool)
    entered[0, : len(dynamics.start)] = dynamics.start > 1e-6
    if mdp.n_tables < mdp.horizon:
        return dynamics.spread_forward(kernels, entered, _MIN_FOLLOWED)
    levels, _, _, successors = dynamics.transitions.fields
    entered[levels + 1, successors] = True
    return entered


def _dealer(context: Context, short: Shortfall, n: int) -> Divert:
    """Hands out the actions that are needed, and counts off those that any level may take."""
    horizon, pool = len(short.by_level), short.anywhere
    # In a fixed order, an episode would be dealt the same action at every step.
    orders = context.rng.permuted(np.tile(np.arange(n), (horizon, 1)), axis=1)
    offsets = context.rng.random(horizon).tolist()

    def deal(level: int, states: Indices, planned: Indices) -> Indices:
        nonlocal pool
        actions, pool = context.kernels.deal_actions(
            states, planned, short.by_level[level], pool, orders[level], offsets[level]
        )
        return actions

    return deal
