"""Exact properties of a block MDP, from its own tables.

These use none of the planning kernels, so that they can judge them.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from pcid_fast import _checks
from pcid_fast._types import Array, Doubles
from pcid_fast.envs import BlockMDP


def require_block_mdp(env: object) -> None:
    if not isinstance(env, BlockMDP):
        raise _checks.PCIDTypeError(
            f"The true states are known only for a BlockMDP, not {type(env).__name__}."
        )


def optimal_value(env: BlockMDP) -> float:
    """The best expected return of a policy that sees the true states."""
    require_block_mdp(env)
    values = np.zeros(env.n_states[-1])
    for table, rewards in zip(env.transitions[::-1], env.mean_rewards[::-1], strict=True):
        values = (rewards + table @ values).max(axis=1)
    return float(env.start @ values)


def reach_probabilities(env: BlockMDP) -> list[Doubles]:
    """μ(s) of Definition 2.1: for each level, the best chance of reaching each of its states."""
    require_block_mdp(env)
    # Each column is one target, at this level or a later one.
    values = np.eye(env.n_states[-1])
    for table in env.transitions[::-1]:
        values = np.hstack([np.eye(len(table)), (table @ values).max(axis=1)])
    return np.split(env.start @ values, np.cumsum(env.n_states)[:-1])


def reachable(env: BlockMDP) -> list[Array]:
    """For each level, which states some policy can reach."""
    masks: list[Array] = [env.start > 0]
    for table in env.transitions:
        masks.append(table[masks[-1]].sum(axis=(0, 1)) > 0)
    return masks


def backward_vectors(env: BlockMDP, level: int, weights: ArrayLike | None = None) -> Doubles:
    """Equation 1: for each state at `level`, the chance of each previous state and action.

    Args:
        weights: The paper's ν, of shape (previous states, actions). By default it is uniform over
            the previous states that can be reached.

    Returns:
        Shape (states, previous states × actions). A state that ν never leads to has a zero row.
    """
    require_block_mdp(env)
    table = env.transitions[_checks.integer("level", level, 1, env.horizon) - 1]
    if weights is None:
        return _backward(table, reachable(env)[level - 1][:, None])
    array = _checks.finite_array("weights", weights, table.shape[:2])
    if array.min() < 0:
        raise _checks.PCIDError("weights must not be negative.")
    return _backward(table, array)


def separability_margin(env: BlockMDP) -> float:
    """γ of Assumption 3.2: the least ℓ1 distance between two reachable states' backward vectors.

    It is infinite when no level after the first has two such states.
    """
    require_block_mdp(env)
    masks, margin = reachable(env), math.inf
    for table, before, after in zip(env.transitions, masks, masks[1:], strict=False):
        vectors = _backward(table, before[:, None])[after]
        for index, vector in enumerate(vectors[:-1]):
            margin = min(margin, float(np.abs(vectors[index + 1 :] - vector).sum(axis=1).min()))
    return margin


def _backward(table: Doubles, weights: Array) -> Doubles:
    joint = (table * weights[:, :, None]).reshape(-1, table.shape[2]).T
    totals = joint.sum(axis=1, keepdims=True)
    return joint / np.where(totals > 0, totals, 1)
