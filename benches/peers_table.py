"""Prints the table of peers in docs/memory.md: AALpy on the room, and PPO on two MiniGrid tasks.

    pip install --group rivals '.[gridworlds]' && python benches/peers_table.py [SEED ...]

Seeds 0 to 99 are for development. Every layout is fixed, for the peers too.
"""

import random
import sys
import time
import warnings

import gymnasium
import numpy as np
import torch
from aalpy.base import SUL
from aalpy.learning_algs import run_KV
from aalpy.oracles import RandomWMethodEqOracle
from minigrid.wrappers import FullyObsWrapper, ImgObsWrapper
from stable_baselines3 import PPO

import gridworlds
import pcid_fast as pf

SEEDS = [int(each) for each in sys.argv[1:]] or [100, 101, 102]
PPO_STEPS = 150_000
"""Its limit, which is more than twice what we take on either task."""
PPO_ROLLOUT = 2048
"""Its default number of steps between updates. Its greedy policy is tried after each."""


class Room(SUL):
    """Shows AALpy the same symbols and rewards as we see, from the room's own tables."""

    def __init__(self, env):
        super().__init__()
        self._moves, self._rewards = env.transitions[0].argmax(axis=2), env.mean_rewards[0]
        self._symbols = env.observe(0, np.arange(len(env.start)), seed=0).argmax(axis=1)
        self.steps = 0

    def pre(self):
        self._cell = 0

    def post(self):
        pass

    def step(self, action):
        paid, self._cell = self._rewards[self._cell, action], self._moves[self._cell, action]
        self.steps += 1
        return int(self._symbols[self._cell]), float(paid)


def aalpy_on_room(seed):
    random.seed(seed)
    room, actions = Room(pf.envs.room(30, seed=seed)), list(range(4))
    oracle = RandomWMethodEqOracle(actions, room)
    machine = run_KV(actions, room, oracle, "mealy", print_level=0)
    return room.steps, len(machine.states)


def ours_on_room(seed):
    model = pf.AdaptivePCID(seed=seed, threads=1).fit(pf.envs.room(30, seed=seed))
    return model.steps, model.n_states[-1]


class Task:
    """A result is the length of the path that a policy takes to the goal, or NaN."""

    def __init__(self, name, layout_seed, horizon, full_view, budget):
        self._name, self._layout_seed, self._horizon = f"MiniGrid-{name}-v0", layout_seed, horizon
        self._full_view, self._budget = full_view, budget
        self.shortest = gridworlds.shortest_path(self._name, layout_seed)

    def make(self):
        env = gymnasium.make(self._name, max_episode_steps=self._horizon, disable_env_checker=True)
        env = ImgObsWrapper(FullyObsWrapper(env) if self._full_view else env)
        return gymnasium.wrappers.FlattenObservation(env)

    def path(self, agent):
        paid, steps = gridworlds.play(agent, self.make(), self._horizon, self._layout_seed)
        return steps if paid > 0 else np.nan

    def ours(self, seed):
        env = pf.envs.from_gymnasium(self.make, self._horizon, self._layout_seed)
        model = pf.AdaptivePCID(seed=seed, threads=1, max_episodes=self._budget).fit(env)
        return model.steps, self.path(pf.envs.gymnasium_agent(model.plan(), self.make()))

    def ppo(self, seed):
        """It is stopped at the shortest path, so its figures are its best case."""
        env = FixedLayout(self.make(), self._layout_seed)
        learner, path = PPO("MlpPolicy", env, seed=seed, device="cpu"), np.nan
        while path != self.shortest and learner.num_timesteps < PPO_STEPS:
            learner.learn(PPO_ROLLOUT, reset_num_timesteps=False)
            path = self.path(lambda _, seen: int(learner.predict(seen, deterministic=True)[0]))
        return learner.num_timesteps, path


class FixedLayout(gymnasium.Wrapper):
    def __init__(self, env, layout_seed):
        super().__init__(env)
        self._layout_seed = layout_seed

    def reset(self, *, seed=None, options=None):
        return self.env.reset(seed=self._layout_seed)


def row(task, learner, run):
    outcomes = []
    for seed in SEEDS:
        began = time.process_time()
        outcomes.append((*run(seed), time.process_time() - began))
    steps, results, seconds = np.transpose(outcomes)
    results = ", ".join("none" if np.isnan(each) else f"{each:.0f}" for each in results)
    cells = f"{np.median(steps):,.0f}", f"{np.median(seconds):.1f}", results
    print(f"| {task} | {learner} | {' | '.join(cells)} |", flush=True)


warnings.simplefilter("ignore", pf.PCIDWarning)
torch.set_num_threads(1)
print("| Task | Learner | Steps | Seconds | Each seed's result |\n|---|---|---|---|---|")
row("The room: 48 states", "`AdaptivePCID`", ours_on_room)
row("", "AALpy's KV", aalpy_on_room)
for title, task in (
    ("DoorKey-6x6, full view, H=24", Task("DoorKey-6x6", 1, 24, True, 1200)),
    ("KeyCorridorS3R3, its own view, H=40", Task("KeyCorridorS3R3", 0, 40, False, 1500)),
):
    row(f"{title}: {task.shortest} steps", "`AdaptivePCID`", task.ours)
    row("", "PPO", task.ppo)
