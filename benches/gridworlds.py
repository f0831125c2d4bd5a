"""Third-party environments, and their optima by methods of their own."""

import copy

import gymnasium
import minigrid  # noqa: F401 (registers its ids)
import numpy as np
from bsuite.environments import deep_sea, memory_chain

import pcid_fast as pf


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


class MemoryChain(gymnasium.Env):
    """bsuite's MemoryChain: the last action must repeat a bit that only the first steps show."""

    observation_space = gymnasium.spaces.Box(-1, 1, (3,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, length):
        self._length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._chain = memory_chain.MemoryChain(self._length, seed=self.np_random.integers(2**31))
        return self._chain.reset().observation[0], {}

    def step(self, action):
        step = self._chain.step(action)
        return step.observation[0], step.reward, step.last(), False, {}


def exact_value(env, horizon, agent=None):
    """Of an agent, or else the optimum, from the table of one of Gymnasium's text games."""
    table, start = env.unwrapped.P, env.unwrapped.initial_state_distrib
    values = np.zeros(len(table))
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
    return start @ values


def share_of_optimum(model, name, **options):
    env = gymnasium.make(name, **options)
    agent = pf.envs.gymnasium_agent(model.plan(), env)
    return exact_value(env, model.horizon, agent) / exact_value(env, model.horizon)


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
