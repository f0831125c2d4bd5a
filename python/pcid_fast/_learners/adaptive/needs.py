"""How many visits a state and action need, and the last rounds that supply them."""

import functools
from collections.abc import Callable

import numpy as np

from pcid_fast._kernels import Kernels
from pcid_fast._learners.adaptive.explorer import Explorer
from pcid_fast._model.dynamics import Dynamics
from pcid_fast._types import Doubles

_SWEEPS = 16
_RUN_ON = 50
"""Steps past a level that the last rounds take, to top up later levels on the way."""


def disagreement(dynamics: Dynamics) -> Doubles:
    """For each pair, the chance that two visits lead to different states."""
    counts, visits = dynamics.tally.counts, dynamics.visits
    agreeing = dynamics.sum_by_pair(counts * (counts - 1))
    return np.where(visits > 1, 1 - agreeing / np.maximum(visits * (visits - 1), 1), 0)


def visits_against_surprise(dynamics: Dynamics, epsilon: float) -> float:
    """The more random the pairs seen so far, the longer a new one can hide an outcome."""
    tested = max(1, np.count_nonzero(dynamics.visits > 1))
    return float(2.5 * disagreement(dynamics).sum() / tested / epsilon)


def predicted_reach(kernels: Kernels, dynamics: Dynamics, level: int) -> Doubles:
    covers = dynamics.covers(kernels, level, np.arange(dynamics.n_states[level]), False)
    return np.concatenate([dynamics.reach(cover) for _, cover in covers])


def polish(explorer: Explorer) -> None:
    """Samples every pair until more data would be unlikely to change a policy by ε."""
    _sweep(explorer)
    kernels, dynamics = explorer.tools.kernels, explorer.dynamics
    reach = functools.cache(functools.partial(predicted_reach, kernels, dynamics))
    goal = _final_goal(explorer, reach)
    for level in range(explorer.horizon):
        if explorer.fill(level, goal, _RUN_ON):
            goal = _final_goal(explorer, reach)


def _sweep(explorer: Explorer) -> None:
    """Whole episodes along the least visited pairs. Each adds a sample at every level."""
    tools = explorer.tools
    tasks = np.zeros(int(np.ceil(2 / explorer.epsilon)), np.int64)
    for _ in range(_SWEEPS):
        dynamics = explorer.dynamics
        bonus = (0.5 + tools.rng.random(dynamics.shape)) / np.sqrt(1 + dynamics.visits)
        # A state with no future would make an easy place to collect bonuses.
        bonus *= disagreement(dynamics).max(axis=2, keepdims=True) + _choice(dynamics) + 0.05
        plan = dynamics.best_plan(tools.kernels, bonus, explorer.weighs_states)
        explorer.run(plan, tasks, np.zeros((0, 0, 0)))


def _choice(dynamics: Dynamics) -> Doubles:
    """Whether a state's actions lead to different states."""
    successors = dynamics.sum_by_pair(dynamics.tally.fields[3] * dynamics.probabilities)
    return np.ptp(successors, axis=2, keepdims=True) > 0.25


def _final_goal(explorer: Explorer, reach: Callable[[int], Doubles]) -> Doubles:
    dynamics, epsilon = explorer.dynamics, explorer.epsilon
    means = dynamics.mean_rewards()
    squares = dynamics.sum_by_pair(dynamics.tally.reward_squares) / np.maximum(dynamics.visits, 1)
    variances = np.maximum(squares * (1 - 1e-9) - means**2, 0)
    plan = dynamics.best_plan(explorer.tools.kernels, means, False)
    scale = max(abs(dynamics.reach(plan)[0]), np.abs(means).max(), 1e-100)
    noise = np.minimum(variances / scale**2, 4)
    # Where some rewards are random, a pair that has paid nothing yet may still pay.
    unlucky = np.sqrt(noise.max(axis=(1, 2), keepdims=True)) / epsilon
    full = (disagreement(dynamics) + noise) / epsilon**2
    goal = np.maximum(full, unlucky)
    # A pair's error counts only as often as a policy can get there.
    for level in np.flatnonzero((goal > dynamics.visits).any(axis=(1, 2))):
        weight, chances = np.zeros((dynamics.width, 1)), reach(int(level))
        weight[: len(chances), 0] = chances
        goal[level] = np.maximum(weight**1.5 * full[level], weight * unlucky[level])
    return np.floor(goal)
