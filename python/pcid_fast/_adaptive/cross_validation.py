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
_IF_HIDDEN = 3.0
"""Times as wide. All folds get their hidden states from one fit, whose own error they share."""


def with_value(context: Context, state: State, verdict: Verdict) -> Verdict:
    """An action that a fold never tried counts as the worst, and as the best, that could follow."""
    episodes, mdp = state.history.episodes, state.mdp
    if len(episodes) < _FOLDS:
        return verdict
    folds, origin = context.rng.permutation(len(episodes)) % _FOLDS, episodes.reward_origin
    bounds, values = _bounds(context, state), []
    for fold in range(_FOLDS):
        rest, held = (_of_some(context, state, own) for own in (folds != fold, folds == fold))
        values.append(_values(context, state, rest, held, bounds))
    means = np.mean(values, axis=0) + origin * mdp.horizon
    margins = _DEVIATIONS * np.std(values, axis=0, ddof=1) / _FOLDS**0.5
    margins *= 1 if state.inference.current.emissions is None else _IF_HIDDEN
    # An outcome that no episode had may still be one in this many, by the rule of three.
    unseen = 3 * np.ptp(episodes.returns) / len(episodes) * (mdp.seems_random)
    # The whole log's plan may be better than theirs, by about as much as it seems to be.
    hope = max(means[1], _values(context, state, mdp, mdp, bounds)[0] + origin * mdp.horizon)
    interval = float(means[0] - margins[0] - unseen), float(hope + margins[1] + unseen)
    return replace(verdict, value=float(means.mean()), value_interval=interval)


def _values(
    context: Context, state: State, known: CountedMDP, world: CountedMDP, bounds: list[Doubles]
) -> list[float]:
    """For each bound, what the plan from some counts earns by some others."""
    paid = [np.where(world.pooled.visits > 0, world.rewards, each[..., None]) for each in bounds]
    cautious = known.rewards - known.pooled.luck(known.own.reward_spread())
    if (shown := state.inference.current.emissions) is None:
        plan = known.pooled.cautious_plan(context.kernels, cautious, prefers_sooner=True)
        return [_value(context, world.pooled, each, plan) for each in paid]
    planner = BeliefPlanner(context.kernels, known.pooled, shown)
    return planner.values_in(world.pooled, paid, planner.plan(cautious), context.rng)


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
