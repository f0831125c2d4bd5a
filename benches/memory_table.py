"""Prints the table of results in docs/memory.md. Seeds 0 to 99 are for development.

python benches/memory_table.py [PART_OF_A_NAME]
"""

import sys
import time
import warnings
from functools import partial

import minigrid  # noqa: F401 (registers its ids)
import numpy as np

import pcid_fast as pf
from pcid_fast.envs import from_gymnasium, room, t_maze

SEEDS = range(100, 103)


def minigrid_task(name, horizon, layout_seed, seed):
    return from_gymnasium(f"MiniGrid-{name}-v0", horizon, layout_seed)


# The problem, its constructor, and max_episodes.
ROWS = [
    ("The room, H=30", partial(room, 30), None),
    ("The same with σ=0.15", partial(room, 30, noise=0.15), None),
    ("The same with a slip of 0.1", partial(room, 30, slip=0.1), None),
    ("T-maze of length 20, H=25", partial(t_maze, 25, 20), None),
    ("The same with σ=0.1", partial(t_maze, 25, 20, 0.1), None),
    ("MemoryS7, H=20, a new cue each time", partial(minigrid_task, "MemoryS7", 20, None), None),
    ("FourRooms, H=40", partial(minigrid_task, "FourRooms", 40, 0), 800),
    ("DoorKey-8x8, H=40", partial(minigrid_task, "DoorKey-8x8", 40, 0), 2000),
]

warnings.simplefilter("ignore", pf.PCIDWarning)
print("| Problem | Episodes | Return | Worst | Optimum | States | Verdict | Seconds |")
print("|---|---|---|---|---|---|---|---|")
for name, make, budget in ROWS:
    if "".join(sys.argv[1:]) not in name:
        continue
    outcomes, kinds = [], set()
    for seed in SEEDS:
        env, began = make(seed=seed), time.process_time()
        model = pf.AdaptivePCID(seed=seed, threads=1, max_episodes=budget).fit(env)
        seconds = time.process_time() - began
        earned = pf.evaluation.policy_value(model.plan(), env, episodes=300, seed=seed)
        outcomes.append((model.episodes, earned, max(model.n_states), seconds))
        kinds |= {f"`{each.kind}`" for each in model.verdict.problems}
    episodes, values, states, seconds = np.transpose(outcomes)
    known = isinstance(env, pf.envs.BlockMDP)
    print(
        f"| {name} | {np.median(episodes):,.0f} | {np.median(values):.2f} | {values.min():.2f} "
        f"| {f'{pf.evaluation.optimal_value(env):.2f}' if known else 'below 1'} "
        f"| {states.max():,.0f} | {', '.join(sorted(kinds)) or 'ok'} | {np.median(seconds):.1f} |",
        flush=True,
    )
