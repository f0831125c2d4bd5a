"""The value of a log's plan. Each fifth of the log values the plan that the rest would give."""

from dataclasses import replace

import numpy as np

from pcid_fast._adaptive.mdp import CountedMDP
from pcid_fast._adaptive.state import State
from pcid_fast._model.dynamics import Dynamics, Plan
from pcid_fast._model.point_based import BeliefPlanner
from pcid_fast._model.verdict import Verdict
from pcid_fast._statistics.context import Context
from pcid_fast._types import Array, Doubles

_FOLDS = 5
_DEVIATIONS = 2.78
"""Student's t for 95%, with one degree of freedom fewer than there are folds."""


def with_value(context: Context, state: State, verdict: Verdict) -> Verdict:
    """An action that a fold never tried counts as the worst, and as the best, that could follow."""
    episodes, mdp, kernels = state.history.episodes, state.mdp, context.kernels
    if len(episodes) < _FOLDS:
        return verdict
    folds, origin = context.rng.permutation(len(episodes)) % _FOLDS, episodes.reward_origin
    bounds, shown, values = _bounds(context, state), state.inference.current.emissions, []
    for fold in range(_FOLDS):
        rest, held = (_of_some(context, state, own) for own in (folds != fold, folds == fold))
        tried = held.pooled.visits > 0
        paid = [np.where(tried, held.rewards, each[..., None]) for each in bounds]
        cautious = rest.rewards - rest.pooled.luck(rest.own.reward_spread())
        if shown is None:
            plan = rest.pooled.cautious_plan(kernels, cautious, prefers_sooner=True)
            values.append([_value(context, held.pooled, each, plan) for each in paid])
        else:
            planner = BeliefPlanner(kernels, rest.pooled, shown)
            values.append(planner.values_in(held.pooled, paid, planner.plan(cautious), context.rng))
    means = np.mean(values, axis=0) + origin * mdp.horizon
    margins = _DEVIATIONS * np.std(values, axis=0, ddof=1) / _FOLDS**0.5
    # An outcome that no episode had may still be one in this many, by the rule of three.
    unseen = 3 * np.ptp(episodes.returns) / len(episodes) * (mdp.seems_random)
    interval = float(means[0] - margins[0] - unseen), float(means[1] + margins[1] + unseen)
    return replace(verdict, value=float(means.mean()), value_interval=interval)


def _of_some(context: Context, state: State, chosen: Array) -> CountedMDP:
    mdp = state.mdp
    labels = np.where(chosen[:, None], mdp.labels, -1).astype(mdp.labels.dtype)
    return mdp.relabelled(context.kernels, state.history.episodes, labels, mdp.n_states)


def _bounds(context: Context, state: State) -> list[Doubles]:
    """(levels, states): the least and the most still to come, by any episode or by the model."""
    episodes, mdp = state.history.episodes, state.mdp
    to_come = (episodes.rewards[:, ::-1] - np.float64(episodes.reward_origin)).cumsum(axis=1)[
        :, ::-1
    ]
    running = np.zeros((mdp.horizon + 1, mdp.width + 1), bool)
    running[np.nonzero(~episodes.ended)[1], mdp.labels[~episodes.ended]] = True
    if mdp.same_numbers:
        running[:] = running.any(axis=0)
    over = -episodes.reward_origin * np.arange(mdp.horizon, 0, -1)[:, None]
    found = []
    for sign in (-1, 1):
        rewards = np.where(mdp.pooled.visits > 0, sign * mdp.rewards, -np.inf)
        values = mdp.pooled.values_by_level(rewards).max(axis=(1, 2))
        most = np.maximum((sign * to_come).max(axis=0), values)
        found.append(np.where(running[:-1, :-1], sign * most[:, None], over))
    return found


def _value(context: Context, world: Dynamics, rewards: Doubles, plan: Plan) -> float:
    followed = plan.actions[:, 0, :, None] == np.arange(world.n_actions)
    last = np.zeros((1, world.width))
    paid = np.where(followed, rewards, -np.inf)
    return float(world.reach(world.solve(context.kernels, len(paid), paid, last, False))[0])
