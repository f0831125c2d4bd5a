"""What a policy earns, and how soon a learner's earnings count as solving the problem."""

import math
from functools import partial

import numpy as np

from pcid_fast import _checks
from pcid_fast._model.policy import Agent, Policy
from pcid_fast._protocol import BatchEnv, exclusively
from pcid_fast._sampler import Sampler
from pcid_fast._types import Array, Features, Indices
from pcid_fast.envs import BlockMDP

_CHECK_EVERY = 100
_BLOCK_MDP_EPISODES = 10_000
_OTHER_EPISODES = 2_000
_OTHER_BATCH = 250


def policy_value(
    policy: Policy, env: BatchEnv, *, episodes: int | None = None, seed: int = 0
) -> float:
    """A policy's mean return on fresh episodes: by default 10,000 of a `BlockMDP`, or else 2,000.

    In a `BlockMDP` each step counts its true mean reward, which has the same expectation as the
    reward drawn and less noise.
    """
    truth = env if isinstance(env, BlockMDP) else None
    default = _BLOCK_MDP_EPISODES if truth else _OTHER_EPISODES
    episodes = _checks.optional_integer("episodes", episodes, 1) or default
    rng = np.random.default_rng([_checks.integer("seed", seed, 0, _checks.MAX_SEED), 0x56414C])
    sampler = Sampler(env, rng, policy._featurizer)
    policy._require_sizes(sampler.horizon, sampler.n_actions)
    expected = 0.0

    def act(agent: Agent, level: int, features: Features) -> Indices:
        nonlocal expected
        actions = agent._act(level, features)
        if truth:
            expected += truth.mean_rewards[level][truth.latent_states, actions].sum()
        return actions

    with exclusively(env):
        for rows in sampler.batches(episodes, None if truth else _OTHER_BATCH):
            n = rows.stop - rows.start
            sampler.run(n, sampler.horizon, partial(act, policy.start(n)))
    return float(expected if truth else sampler.returns.sum()) / episodes


def time_to_solve(returns: Array, optimum: float, later_value: float | None = None) -> int | None:
    """The first multiple of 100 episodes at which the mean return so far exceeds half the optimum.

    Args:
        returns: The reward of each training episode.
        later_value: The mean return of the policy that is followed after those, if any.
    """
    if optimum <= 0:
        return None
    bar = optimum / 2
    checks = np.arange(_CHECK_EVERY, len(returns) + 1, _CHECK_EVERY)
    passed = checks[np.cumsum(returns)[checks - 1] > bar * checks]
    if len(passed):
        return int(passed[0])
    if later_value is None or later_value <= bar:
        return None
    break_even = (later_value * len(returns) - returns.sum()) / (later_value - bar)
    return _CHECK_EVERY * (math.floor(max(break_even, len(returns)) / _CHECK_EVERY) + 1)
