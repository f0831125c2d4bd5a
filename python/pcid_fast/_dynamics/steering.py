"""Plans for a batch of episodes: toward the visits that are needed, or to settle a doubt."""

from dataclasses import dataclass

import numpy as np

from pcid_fast._dynamics.latent import LatentMDP
from pcid_fast._dynamics.needs import Need
from pcid_fast._model.dynamics import Dynamics, Plan, Tally
from pcid_fast._tuning import Context
from pcid_fast._types import Array, Doubles


@dataclass(frozen=True)
class Request:
    """Episodes follow the plan's tasks in turn, and leave them for an action that is needed."""

    episodes: int
    plan: Plan
    need: Need | None
    level: int
    """The first level that is short of visits."""


def chance_of_use(context: Context, mdp: LatentMDP, need: Need) -> float:
    """The best chance that an episode gets to a state where a visit is needed."""
    needy = need.visits.sum(axis=2)[need.eras] > 0
    return mdp.shared.chance_of_entering(context.kernels, needy) if needy.any() else 0.0


def toward(context: Context, mdp: LatentMDP, need: Need, most: int, beliefs: bool) -> Request:
    """Each task passes through many states in need, and values them differently at random."""
    tuning, rng, dynamics = context.tuning, context.rng, mdp.shared
    short = need.visits.sum(axis=2)
    needy = (short > 0)[need.eras] & _within_reach(context, mdp)[:-1]
    open_rows = np.zeros(short.shape, bool)
    np.logical_or.at(open_rows, need.eras, needy)
    episodes = min(most, max(tuning.smallest_batch, int(short[open_rows].sum())))
    tasks = min(episodes, tuning.plan_values // dynamics.visits.size, int(open_rows.sum()))
    tasks = max(1, min(tasks, tuning.most_tasks // int(np.sqrt(mdp.n_eras))))
    untried, going_on = dynamics.visits == 0, np.where(needy, tuning.onward_discount, 1)
    plans = []
    for _ in range(tasks):
        worth = ((short > 0) * (0.1 + rng.exponential(size=short.shape)))[need.eras]
        # The jitter makes equally good routes take turns, so that all of them are tested.
        paid = worth[..., None] * (1 + untried) + tuning.jitter * rng.random(dynamics.shape)
        plans.append(dynamics.steer(context.kernels, paid, going_on, beliefs))
    return Request(episodes, Plan.joined(plans), need, int(needy.any(axis=1).argmax()))


def _within_reach(context: Context, mdp: LatentMDP) -> Array:
    """The levels and states that the counts lead to. Needs elsewhere would only swell a batch."""
    dynamics = mdp.shared
    entered = np.zeros((len(mdp.eras) + 1, dynamics.width), bool)
    entered[0, : len(dynamics.start)] = dynamics.start > 1e-6
    if mdp.n_eras < len(mdp.eras):
        return dynamics.spread_forward(entered, context.tuning.least_followed)
    levels, _, _, successors = dynamics.tally.fields
    entered[levels + 1, successors] = True
    return entered


def value_and_doubt(context: Context, mdp: LatentMDP, beliefs: bool) -> tuple[float, float, Plan]:
    """The best plan's value, the share of it that chance in the counts could cost, and rivals.

    The rivals are the best plans for counts drawn afresh (Rubin's Bayesian bootstrap). Running
    them gathers data just where the choice is in doubt, as in Thompson sampling.
    """
    kernels, dynamics, rewards = context.kernels, mdp.shared, mdp.rewards
    best = float(dynamics.reach(dynamics.best_plan(kernels, rewards, False))[0])
    worst = -float(dynamics.reach(dynamics.best_plan(kernels, -rewards, False))[0])
    rivals = [_rival(context, mdp, beliefs) for _ in range(context.tuning.rivals)]
    loss = best - np.mean([dynamics.value_of(kernels, rewards, each) for each in rivals])
    scale = min(best, best - worst) if best > 0 else best - worst
    return best, float(loss / scale) if scale > 1e-9 * abs(best) else 0.0, Plan.joined(rivals)


def _rival(context: Context, mdp: LatentMDP, beliefs: bool) -> Plan:
    rng, own, counts = context.rng, mdp.own, mdp.by_era
    weights: Array = rng.gamma(counts.counts) + 1e-9
    drawn = Tally(counts.keys, weights, *counts.columns[2:])
    dynamics = Dynamics(drawn.spread(mdp.eras), own.start, own.n_states, own.n_actions)
    errors: Doubles = rng.standard_normal(own.shape)
    errors = np.where(mdp.rewards_vary, errors, errors[0])
    errors *= np.sqrt(mdp.reward_variances / np.maximum(mdp.reward_visits, 1))
    return dynamics.best_plan(context.kernels, mdp.rewards + errors, beliefs)
