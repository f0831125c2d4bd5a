"""Environments and comparisons that several test files use."""

import dataclasses
import importlib
import os

import numpy as np
import pytest

import pcid_fast as pf
from pcid_fast._adaptive.episodes import Episodes
from pcid_fast._model.embeddings import Foreign
from pcid_fast._protocol import Endings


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


def plain(part):
    """Nested lists and arrays. Equal regressors need not pickle alike."""
    if isinstance(part, Foreign):
        return part.outputs
    if dataclasses.is_dataclass(part):
        return [plain(getattr(part, each.name)) for each in dataclasses.fields(part)]
    return list(map(plain, part)) if isinstance(part, tuple) else part


def episodes_of(actions, rewards):
    n, horizon = actions.shape
    lengths, none = np.full(n, horizon), Episodes.none(horizon, int(actions.max()) + 1)
    return none.plus(actions, rewards, lengths, Endings.none(lengths))


def assert_same_model(first, second):
    """All that was learned, apart from the inside of a user's own regressor."""

    def contents(model):
        parts = model._parts
        counts = parts.dynamics.start, parts.dynamics.transitions, parts.returns, parts.steps
        pieces = parts.decoders, parts.shared, parts.examples, parts.diagnostics, parts.verdict
        return model.n_states, plain((*counts, *pieces))

    np.testing.assert_equal(contents(first), contents(second))


def assert_solves(model, env, value=0.9, epsilon=0.1):
    result = pf.evaluation.evaluate(model, env, episodes=2000)
    assert result.value >= value * result.optimal_value
    assert result.cover_epsilon <= epsilon


def corridor(horizon, noise=0.1, cells=5, change=lambda level, moves: moves, paid_levels=None):
    """Actions 0 and 1 go left and right from cell 0, and any step from the last cell pays 1."""
    moves = np.clip(np.arange(cells)[:, None] + [-1, 1], 0, cells - 1)
    rewards = np.zeros((horizon, cells, 2))
    rewards[slice(None) if paid_levels is None else paid_levels, -1] = 1
    tables = [np.eye(cells)[change(level, moves.copy())] for level in range(horizon)]
    emission = pf.envs.GaussianEmission(np.eye(cells), noise)
    return pf.envs.BlockMDP(tables, rewards, np.eye(cells)[0], emission)


def random_log(env, n, seed=0):
    """Observations, actions and rewards under the uniform policy."""
    actions = np.random.default_rng(seed).integers(env.n_actions, size=(n, env.horizon))
    first = env.reset(n, seed)
    observations, rewards = zip(*(env.step(column) for column in actions.T), strict=True)
    return np.stack([first, *observations], axis=1), actions, np.stack(rewards, axis=1)


def needs(module):
    """An optional package, without which a test is skipped. In CI none may be missing."""
    return importlib.import_module(module) if os.environ.get("CI") else pytest.importorskip(module)


def slippery_room(horizon=10, noise=0.1):
    """A 4 × 4 room whose far corner pays. One move in ten goes anywhere."""
    rows, columns = np.divmod(np.arange(16), 4)
    steps = (-1, 0), (0, 1), (1, 0), (0, -1)
    moves = [4 * np.clip(rows + a, 0, 3) + np.clip(columns + b, 0, 3) for a, b in steps]
    firm = np.eye(16)[np.transpose(moves)]
    table, rewards = 0.9 * firm + 0.1 * firm.mean(axis=1, keepdims=True), np.zeros((horizon, 16, 4))
    rewards[:, -1] = 1
    emission = pf.envs.GaussianEmission(np.eye(16), noise)
    return pf.envs.BlockMDP([table] * horizon, rewards, np.eye(16)[0], emission)


def kinds(model):
    return [problem.kind for problem in model.verdict.problems]
