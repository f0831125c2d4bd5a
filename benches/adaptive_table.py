"""Prints the table of locks in docs/adaptive.md, or with "mazes" or "clutter" that table.

Seeds 0 to 99 are for development.
"""

import sys
import time
import warnings
from functools import partial

import numpy as np
from sklearn.datasets import load_sample_images

import pcid_fast as pf
import worlds
from pcid_fast.envs import (
    combination_lock,
    diabolical_lock,
    ppe_lock,
    random_block_mdp,
    visual_maze,
)


def relabelled(lock, emission):
    rewards = [2 * mean for mean in lock.mean_rewards]
    return pf.envs.BlockMDP(lock.transitions, rewards, lock.start, emission, reward_probability=0.5)


def new_embedding_at_each_level(seed):
    rng = np.random.default_rng([seed, 1])
    means = [np.linalg.qr(rng.normal(size=(43, 3)))[0].T for _ in range(41)]
    return relabelled(combination_lock(40, seed=seed), pf.envs.GaussianEmission(means, 0.3))


def random_sign(seed):
    """Every state's observations have mean zero, so no linear function says anything."""

    def emit(level, states, rng):
        signs = rng.choice([-1, 1], (len(states), 1))
        return signs * np.eye(8)[states] + rng.normal(0, 0.1, (len(states), 8))

    return relabelled(combination_lock(6, seed=seed), emit)


def glitching(make, seed):
    env = make(seed=seed)

    def emit(level, states, rng):
        return worlds.glitching(level, env.observe(level, states, int(rng.integers(2**31))), rng)

    return worlds.shown(env, emit)


# The problem, its constructor, the value to reach, and any settings.
LOCKS = [
    ("Lock-Bernoulli, H=100", partial(combination_lock, 100), 0.9, {}),
    ("The same, `max_episodes=800`", partial(combination_lock, 100), 0.9, {"max_episodes": 800}),
    ("Lock-Gaussian σ=0.1, H=100", partial(combination_lock, 100, "gaussian"), 0.9, {}),
    ("Lock-Bernoulli, H=20", partial(combination_lock, 20), 0.9, {}),
    ("Lock-Gaussian σ=0.1, H=20", partial(combination_lock, 20, "gaussian"), 0.9, {}),
    ("Lock-Gaussian σ=0.3, H=40", partial(combination_lock, 40, "gaussian", 0.3), 0.8, {}),
    ("Lock-Gaussian σ=0.3, H=100", partial(combination_lock, 100, "gaussian", 0.3), 0.7, {}),
    ("σ=0.3, H=40, a new embedding at each level", new_embedding_at_each_level, 0.8, {}),
    ("Diabolical lock, H=100", partial(diabolical_lock, 100), 0.95, {}),
    ("PPE's lock, H=30", partial(ppe_lock, 30), 0.95, {}),
    ("Digits lock, H=30", partial(combination_lock, 30, "digits"), 0.85, {}),
    ("Random block MDP, H=20", partial(random_block_mdp, 20, 8, 4, 64, 0.15), 0.9, {}),
    ("Random-sign lock, H=6", random_sign, 0.9, {}),
    ("Random-sign lock, H=6, `mlp`", random_sign, 0.9, {"regressor": "mlp"}),
]

MAZE = partial(visual_maze, 30)
MAZES = [
    ("Noise", MAZE, 0.95, {}),
    ("Four walkers", partial(MAZE, noise=0, distractors=4), 0.95, {}),
    ("Noise and walkers", partial(MAZE, distractors=4), 0.95, {}),
    ("Noise, walkers and a slip of 0.1", partial(MAZE, distractors=4, slip=0.1), 0.95, {}),
]
SMALL = partial(visual_maze, 18, 7)
PHOTOS = [each[::4, ::4] for each in load_sample_images().images]
CLUTTER = [
    ("Four walkers that cover the agent", partial(SMALL, distractors=4, covering=True), 0.95, {}),
    (
        "The same with a slip of 0.1",
        partial(SMALL, slip=0.1, distractors=4, covering=True),
        0.9,
        {},
    ),
    ("Photographs behind the floor, 21×21", partial(SMALL, tile=3, background=PHOTOS), 0.95, {}),
    ("1% of the values are −9999", partial(glitching, SMALL), 0.95, {}),
    ("No clutter, but 84×84 pixels", partial(SMALL, tile=12), 0.95, {}),
]
ROWS = {"locks": LOCKS, "mazes": MAZES, "clutter": CLUTTER}[(*sys.argv, "locks")[1]]
SEEDS = range(100, 103)

warnings.simplefilter("ignore", pf.PCIDWarning)
print("| Problem | Episodes | Value / optimal | Seeds at the bar | Worst cover ε ", end="")
print("| States | Warned | Seconds |")
print("|---|---|---|---|---|---|---|---|")
for name, make, bar, settings in ROWS:
    outcomes = []
    for seed in SEEDS:
        env, began = make(seed=seed), time.perf_counter()
        model = pf.AdaptivePCID(seed=seed, threads=1, **settings).fit(env)
        seconds = time.perf_counter() - began
        result = pf.evaluation.evaluate(model, env, episodes=2000, seed=seed)
        share, found = result.value / result.optimal_value, max(model.n_states)
        outcomes.append(
            (model.episodes, share, result.cover_epsilon, found, not model.verdict.ok, seconds)
        )
    episodes, shares, gaps, states, warned, seconds = np.transpose(outcomes)
    print(
        f"| {name} | {np.median(episodes):,.0f} | {np.median(shares):.2f} "
        f"| {np.sum(shares >= bar)} of {len(SEEDS)} ≥ {bar} | {gaps.max():.2f} "
        f"| {states.max():.0f} | {warned.sum():.0f} | {np.median(seconds):.1f} |",
        flush=True,
    )
