"""Our benchmark problems as Gymnasium environments, single and vectorised."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from pcid_fast import _checks
from pcid_fast._types import Array
from pcid_fast.envs import (
    BlockMDP,
    combination_lock,
    diabolical_lock,
    ppe_lock,
    random_block_mdp,
    room,
    t_maze,
    visual_maze,
)

_TAIL = 7.0
"""The simulator's Gaussian noise stays within this many deviations."""

Info = dict[str, Any]


def _build(
    problem: str, horizon: int = 20, layout_seed: int = 0, **settings: Any
) -> tuple[BlockMDP, gymnasium.spaces.Box]:
    """`settings` are the other keywords of the problem's own constructor."""
    if problem == "diabolical":
        mdp = diabolical_lock(horizon, layout_seed, **settings)
        bound = 2 + 0.1 * _TAIL * (horizon + 4)
    elif problem == "ppe":
        mdp = ppe_lock(horizon, seed=layout_seed, **settings)
        bound = (1 + 0.1 * _TAIL) * mdp.observation_shape[0]
    elif problem == "maze":
        mdp = visual_maze(horizon, seed=layout_seed, **settings)
        bound = max(1, settings.get("distractors", 0)) + _TAIL * settings.get("noise", 0.1)
    elif problem in ("room", "t-maze"):
        mdp = (room if problem == "room" else t_maze)(horizon, seed=layout_seed, **settings)
        bound = 1 + _TAIL * settings.get("noise", 0)
    elif problem == "random":
        mdp = random_block_mdp(horizon, seed=layout_seed, **settings)
        bound = 1 + _TAIL * settings.get("noise", 0.15)
    else:
        mdp = combination_lock(horizon, problem, seed=layout_seed, **settings)
        bound = 1 + _TAIL * settings.get("noise", 0.1)
    low, high = {"bernoulli": (0, 1), "digits": (0, 16)}.get(problem, (-bound, bound))
    # Gymnasium takes a box of bytes for a picture.
    return mdp, gymnasium.spaces.Box(low, high, mdp.observation_shape, np.float32)


class SingleEnv(gymnasium.Env[Array, int]):
    def __init__(self, problem: str, render_mode: None = None, **settings: Any) -> None:
        self._mdp, self.observation_space = _build(problem, **settings)
        self.action_space = gymnasium.spaces.Discrete(self._mdp.n_actions)  # type: ignore[assignment]
        self._seeded_by: np.random.Generator | None = None
        self._level = 0

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        super().reset(seed=seed)
        self._level = 0
        self._seeded_by = self.np_random
        observations = self._mdp.reset(1, int(self.np_random.integers(2**63)))
        return observations[0].astype(np.float32), {"level": 0}

    def step(self, action: int) -> tuple[Array, float, bool, bool, Info]:
        if self._seeded_by is not self.np_random:
            # Gymnasium's way to change an episode's noise is to replace this generator.
            self._seeded_by = self.np_random
            self._mdp._reseed(int(self.np_random.integers(2**63)))
        observations, rewards = self._mdp.step(np.reshape(action, 1))
        self._level += 1
        ended, info = self._level == self._mdp.horizon, {"level": self._level}
        return observations[0].astype(np.float32), float(rewards[0]), ended, False, info


class VectorisedEnv(VectorEnv[Array, Array, Array]):
    """Every episode has the same length, so all the copies end, and start again, together."""

    def __init__(
        self,
        problem: str,
        num_envs: int = 1,
        render_mode: None = None,
        max_episode_steps: int | None = None,
        **settings: Any,
    ) -> None:
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.num_envs = _checks.integer("num_envs", num_envs, 1)
        self._mdp, self.single_observation_space = _build(problem, **settings)
        limit = _checks.optional_integer("max_episode_steps", max_episode_steps, 1)
        self._limit = limit or self._mdp.horizon + 1
        self.single_action_space = gymnasium.spaces.Discrete(self._mdp.n_actions)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._level = 0

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        if options and not np.all(options.get("reset_mask", True)):
            raise _checks.PCIDError("The copies run in step, so they can only be reset together.")
        super().reset(seed=seed)
        self._level = 0
        observations = self._mdp.reset(self.num_envs, int(self.np_random.integers(2**63)))
        return np.asarray(observations, np.float32), self._info()

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, Info]:
        if self._level in (self._mdp.horizon, self._limit):
            observations, rewards = self.reset()[0], np.zeros(self.num_envs)
        else:
            observations, rewards = self._mdp.step(actions)
            self._level += 1
        ended = np.full(self.num_envs, self._level == self._mdp.horizon)
        truncated = np.full(self.num_envs, self._level == self._limit)
        return np.asarray(observations, np.float32), rewards, ended, truncated, self._info()

    def _info(self) -> Info:
        return {
            "level": np.full(self.num_envs, self._level),
            "_level": np.ones(self.num_envs, bool),
        }
