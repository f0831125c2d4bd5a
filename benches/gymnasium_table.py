"""Prints the table in docs/adaptive.md. Seeds 0 to 99 are for development."""

import sys
import time
import warnings
from functools import partial

import gymnasium
import numpy as np

import gridworlds
import pcid_fast as pf
from pcid_fast.envs import from_gymnasium, gymnasium_agent

SEEDS = range(*map(int, sys.argv[1:] or (100, 105)))


def explore(make, horizon, seed, layout_seed=None):
    """The model, the seconds in all and inside the environment, and an agent."""
    env, inside = from_gymnasium(make, horizon, layout_seed), []

    def timed(method, *arguments):
        began = time.perf_counter()
        result = method(*arguments)
        inside.append(time.perf_counter() - began)
        return result

    env.reset, env.step = partial(timed, env.reset), partial(timed, env.step)
    began = time.perf_counter()
    model = pf.AdaptivePCID(seed=seed, threads=1).fit(env)
    return model, time.perf_counter() - began, sum(inside), gymnasium_agent(model.plan(), make())


def text_game(name, horizon, seed, **options):
    *cost, _ = explore(partial(gymnasium.make, name, **options), horizon, seed)
    return *cost, gridworlds.share_of_optimum(cost[0], name, **options)


def deep_sea(size, seed):
    make = partial(gridworlds.DeepSea, size, seed)
    *cost, agent = explore(make, size, seed)
    return *cost, gridworlds.play(agent, make(), size, 0)[0] / gridworlds.DEEP_SEA_OPTIMUM


def maze(name, horizon, seed):
    make = partial(gymnasium.make, name, disable_env_checker=True)
    *cost, agent = explore(make, horizon, seed, layout_seed=seed)
    reward, steps = gridworlds.play(agent, make(), horizon, seed)
    return *cost, (reward > 0) * gridworlds.shortest_path(name, seed) / steps


ROWS = {
    "`Taxi-v4`, H=20": partial(text_game, "Taxi-v4", 20),
    "Slippery `FrozenLake-v1`, H=20": partial(text_game, "FrozenLake-v1", 20),
    "The same at 8×8, H=100": partial(text_game, "FrozenLake-v1", 100, map_name="8x8"),
    "`DeepSea`, size 30": partial(deep_sea, 30),
    "`MiniGrid-Empty-5x5-v0`, H=10": partial(maze, "MiniGrid-Empty-5x5-v0", 10),
    "`MiniGrid-DoorKey-5x5-v0`, H=20, fixed layout": partial(maze, "MiniGrid-DoorKey-5x5-v0", 20),
}

warnings.simplefilter("ignore", pf.PCIDWarning)
print("| Environment | States | Episodes | Seconds | In the environment | Score | Worst |")
print("|---|---|---|---|---|---|---|")
for name, run in ROWS.items():
    models, seconds, inside, scores = zip(*map(run, SEEDS), strict=True)
    print(
        f"| {name} | {max(max(model.n_states) for model in models)} "
        f"| {np.median([model.episodes for model in models]):,.0f} | {np.median(seconds):.1f} "
        f"| {sum(inside) / sum(seconds):.0%} | {np.median(scores):.2f} | {min(scores):.2f} |",
        flush=True,
    )
