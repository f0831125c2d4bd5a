"""Plans for a batch of episodes: toward the visits that are needed, or to settle a doubt."""

from dataclasses import dataclass

import numpy as np

from pcid_fast._adaptive.latent import LatentMDP
from pcid_fast._adaptive.needs import Need
from pcid_fast._model.dynamics import Dynamics, Plan, Tally
from pcid_fast._model.filtering import Divert
from pcid_fast._statistics.context import Context
from pcid_fast._types import Array, Doubles

SMALLEST_BATCH = 16
"""Episodes. Fewer react sooner to a new state, and pay for more planning and reviews."""
_MOST_TASKS = 32
"""Plans in a batch. Each costs a backward pass, and spreads the episodes better."""
_PLAN_VALUES = 1 << 21
"""Bounds the memory and the time of those plans in large worlds."""
_LEAST_FOLLOWED = 0.04
"""A rarer transition, which may be a decoding error, adds nothing to a batch's size."""
_ONWARD_DISCOUNT = 0.98
"""After a needed visit, whose outcome is uncertain. It puts the nearer ones first."""
_JITTER = 1e-4
"""Random reward that breaks ties. Over 1,000 steps it stays below any real need."""
_RIVALS = 6
"""Plans for resampled counts. Their mean loss is needed only to within a factor of two."""


@dataclass(frozen=True)
class Request:
    """Episodes follow the plan's tasks in turn, and leave them for an action that is needed."""

    episodes: int
    plan: Plan
    prior: Dynamics
    """The counts by which the filter follows them."""
    need: Need | None = None
    level: int | None = None
    """The first level that is short of visits."""
    guide: Divert | None = None
    """Chooses every action, if it is given."""

    @classmethod
    def guided(cls, episodes: int, horizon: int, n_actions: int, guide: Divert) -> "Request":
        plan = Plan(
            np.zeros((1, 0)),
            np.zeros((horizon, 1, 0)),
            np.zeros((horizon, 1, 0, n_actions), np.float32),
        )
        return cls(
            episodes,
            plan,
            Dynamics(Tally(), np.ones(1), [1] * (horizon + 1), n_actions),
            guide=guide,
        )


def chance_of_use(mdp: LatentMDP, need: Need) -> float:
    """The best chance that an episode gets to a state where a visit is needed."""
    needy = need.states
    return mdp.shared.chance_of_entering(mdp.kernels, needy) if needy.any() else 0.0


def toward(context: Context, mdp: LatentMDP, need: Need, most: int) -> Request:
    """Each task passes through many states in need, and values them differently at random."""
    rng, dynamics, within_reach = context.rng, mdp.shared, _within_reach(mdp)[:-1]
    anywhere = need.anywhere.sum(axis=1) * within_reach.any(axis=0)
    by_level = need.by_level.sum(axis=2) * within_reach
    episodes = min(most, max(SMALLEST_BATCH, int(anywhere.sum() + by_level.sum())))
    places = int(np.count_nonzero(anywhere) + np.count_nonzero(by_level))
    tasks = min(episodes, _PLAN_VALUES // dynamics.visits.size, places)
    tasks = max(1, min(tasks, _MOST_TASKS // int(np.sqrt(mdp.n_eras))))
    needy = need.states
    at, going_on = np.flatnonzero(needy), np.where(needy, _ONWARD_DISCOUNT, 1)
    eagerness = 1.0 + (dynamics.visits[needy] == 0)
    # A state that is needed at whichever level is worth the same at all.
    draws = np.where(need.by_level[needy].any(axis=1), dynamics.width + at, at % dynamics.width)
    distinct, draws = context.kernels.number_distinct(draws)

    def bonus() -> Doubles:
        # The jitter makes equally good routes take turns, so that all of them are tested.
        paid = _JITTER * rng.random(dynamics.shape)
        worth = 0.1 + rng.exponential(size=len(distinct))[draws, None]
        paid.reshape(-1, dynamics.n_actions)[at] += worth * eagerness
        return paid

    plan = dynamics.steer(context.kernels, (bonus() for _ in range(tasks)), going_on, True)
    return Request(episodes, plan, dynamics, need, int((needy & within_reach).any(axis=1).argmax()))


def _within_reach(mdp: LatentMDP) -> Array:
    """The levels and states that the counts lead to. Needs elsewhere would only swell a batch."""
    dynamics = mdp.shared
    entered = np.zeros((len(mdp.eras) + 1, dynamics.width), bool)
    entered[0, : len(dynamics.start)] = dynamics.start > 1e-6
    if mdp.n_eras < len(mdp.eras):
        return dynamics.spread_forward(entered, _LEAST_FOLLOWED)
    levels, _, _, successors = dynamics.tally.fields
    entered[levels + 1, successors] = True
    return entered


def doubt(context: Context, mdp: LatentMDP) -> tuple[float, Plan]:
    """The share of the best plan's value that chance in the counts could cost, and rival plans.

    The rivals are the best plans for counts drawn afresh (Rubin's Bayesian bootstrap). Running
    them gathers data just where the choice is in doubt, as in Thompson sampling.
    """
    kernels, dynamics, rewards, best = context.kernels, mdp.shared, mdp.rewards, mdp.value
    worst = -float(dynamics.reach(dynamics.best_plan(kernels, -rewards, False))[0])
    certain = not (mdp.randomness or mdp.reward_variances.any())
    rivals = [_rival(context, mdp) for _ in range(1 if certain else _RIVALS)]
    loss = best - np.mean([dynamics.value_of(kernels, rewards, each) for each in rivals])
    scale = min(best, best - worst) if best > 0 else best - worst
    return float(loss / scale) if scale > 1e-9 * abs(best) else 0.0, Plan.joined(rivals)


def _rival(context: Context, mdp: LatentMDP) -> Plan:
    rng, own, counts = context.rng, mdp.own, mdp.by_era
    weights: Array = rng.gamma(counts.counts) + 1e-9
    drawn = Tally(counts.keys, weights, *counts.columns[2:])
    dynamics = Dynamics(drawn.spread(mdp.eras), own.start, own.n_states, own.n_actions)
    errors: Doubles = rng.standard_normal(own.shape)
    errors = np.where(mdp.rewards_vary, errors, errors[0])
    errors *= np.sqrt(mdp.reward_variances / np.maximum(mdp.reward_visits, 1))
    return dynamics.best_plan(context.kernels, mdp.rewards + errors)
