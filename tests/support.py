"""Environments and comparisons that several test files use."""

import numpy as np

import pcid_fast as pf


def lock(horizon=4, observations="gaussian", **settings):
    return pf.envs.combination_lock(horizon, observations, **settings)


class Altered:
    """A BatchEnv with only the four members, which changes what another one returns."""

    def __init__(self, env, observations=lambda x, level: x, rewards=lambda r, level: r):
        self.horizon, self.n_actions = env.horizon, env.n_actions
        self._env, self._observations, self._rewards = env, observations, rewards
        self.started = self.stepped = 0

    def reset(self, n, seed):
        self._level = 0
        self.started += n
        return self._observations(self._env.reset(n, seed), 0)

    def step(self, actions):
        self._level += 1
        self.stepped += len(actions)
        observations, rewards = self._env.step(actions)
        return self._observations(observations, self._level), self._rewards(
            rewards, self._level - 1
        )


def with_emission(env, emission):
    """The same latent MDP, seen another way."""
    return pf.envs.BlockMDP(env.transitions, env.mean_rewards, env.start, emission)


def assert_same_model(first, second):
    assert (first.n_states, first.episodes) == (second.n_states, second.episodes)
    for ours, theirs in zip(first.transitions, second.transitions, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def assert_solves(model, env, value=0.9, epsilon=0.1):
    result = pf.evaluation.evaluate(model, env, episodes=2000)
    assert result.value >= value * result.optimal_value
    assert result.cover_epsilon <= epsilon
