"""Third-party environments, and their optima by methods that share nothing with the package."""

import copy

import gymnasium
import minigrid  # noqa: F401 (registers its ids)
import numpy as np
from bsuite.environments import deep_sea


class DeepSea(gymnasium.Env):
    """bsuite's DeepSea. Without a fixed `mapping_seed` every copy would be a different MDP."""

    def __init__(self, size, mapping_seed=0):
        self._sea = deep_sea.DeepSea(size, seed=0, mapping_seed=mapping_seed)
        self.observation_space = gymnasium.spaces.Box(0, 1, (size, size))
        self.action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._sea.reset().observation, {}

    def step(self, action):
        step = self._sea.step(action)
        return step.observation, step.reward, step.last(), False, {}


DEEP_SEA_OPTIMUM = 1 - 0.01  # The treasure, less the cost of moving right all the way.


def frozen_lake_value(horizon, agent=None):
    """The exact value of an agent, or else the optimum, from the lake's own table."""
    table, values = gymnasium.make("FrozenLake-v1").unwrapped.P, np.zeros(16)
    for level in reversed(range(horizon)):
        worth = [
            [
                sum(p * (r + (not end) * values[to]) for p, to, r, end in outcomes)
                for outcomes in row.values()
            ]
            for row in table.values()
        ]
        values = [
            max(row) if agent is None else row[agent(level, s)] for s, row in enumerate(worth)
        ]
    return values[0]


def shortest_path(name, layout_seed):
    """The fewest steps to a MiniGrid goal, by breadth-first search over the full state."""
    start = gymnasium.make(name).unwrapped
    start.reset(seed=layout_seed)
    frontier, seen = [start], set()
    for steps in range(1, 100):
        following = []
        for env in frontier:
            for action in range(env.action_space.n):
                after = copy.deepcopy(env)
                if after.step(action)[1] > 0:
                    return steps
                state = (after.grid.encode().tobytes(), *after.agent_pos, after.agent_dir)
                if state not in seen:
                    seen.add(state)
                    following.append(after)
        frontier = following
    raise AssertionError("the goal cannot be reached")


def play(agent, env, horizon, seed):
    """The return and the length of one episode in the plain environment."""
    observation, total = env.reset(seed=seed)[0], 0
    for level in range(horizon):
        observation, reward, terminated, truncated, _ = env.step(agent(level, observation))
        total += reward
        if terminated or truncated:
            break
    return total, level + 1
