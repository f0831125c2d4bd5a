"""Block MDPs with no structure to exploit."""

import numpy as np

from pcid_fast import _checks
from pcid_fast.envs._block_mdp import BlockMDP
from pcid_fast.envs._emissions import MAX_NOISE, GaussianEmission

_SUCCESSORS = 3
_REWARDED_SHARE = 0.1


def random_block_mdp(
    horizon: int,
    n_states: int = 8,
    n_actions: int = 4,
    dimension: int = 64,
    noise: float = 0.15,
    seed: int = 0,
) -> BlockMDP:
    """Sparse random transitions, and a new random embedding at every level.

    Each state and action leads to three random states, with flat Dirichlet probabilities. One
    pair in ten, and at least one at the last level, pays a fixed reward drawn from [0, 1]. There
    are two start states. An observation is its state's random unit vector plus N(0, noise²).

    Args:
        seed: Fixes the transitions, rewards and embeddings.
    """
    horizon = _checks.integer("horizon", horizon, 1, _checks.MAX_HORIZON)
    n_states = _checks.integer("n_states", n_states, 1, _checks.MAX_STATES)
    n_actions = _checks.integer("n_actions", n_actions, 1, _checks.MAX_ACTIONS)
    dimension = _checks.integer("dimension", dimension, 1, _checks.MAX_WIDTH)
    noise = _checks.number("noise", noise, 0, MAX_NOISE)
    size = (horizon + 1) * n_states * max(n_actions * n_states, dimension)
    _checks.within_memory("This MDP's tables", size, "Choose a smaller one.")
    layout = np.random.default_rng(_checks.integer("seed", seed, 0, _checks.MAX_SEED))

    pairs = (horizon, n_states, n_actions)
    branches = min(_SUCCESSORS, n_states)
    transitions = np.zeros((*pairs, n_states))
    transitions[..., :branches] = layout.dirichlet(np.ones(branches), pairs)
    layout.permuted(transitions, axis=3, out=transitions)
    rewarded = layout.random(pairs) < _REWARDED_SHARE
    rewarded[-1].flat[layout.integers(n_states * n_actions)] = True
    start = np.arange(n_states) < 2
    means = layout.standard_normal((horizon + 1, n_states, dimension), np.float32)
    means /= np.linalg.norm(means, axis=2, keepdims=True)
    rewards = rewarded * layout.random(pairs)
    return BlockMDP(transitions, rewards, start / start.sum(), GaussianEmission(means, noise))
