"""Prints the table in docs/adaptive.md. Seeds 0 to 99 are for development."""

import time
from functools import partial

import numpy as np

import pcid_fast as pf
from pcid_fast.envs import combination_lock, diabolical_lock, random_block_mdp

SEEDS = range(100, 110)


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


# The problem, its constructor, the value to reach, and the regressor.
ROWS = [
    ("Lock-Bernoulli, H=100", partial(combination_lock, 100), 0.9, "linear"),
    ("Lock-Gaussian σ=0.1, H=100", partial(combination_lock, 100, "gaussian"), 0.9, "linear"),
    ("Lock-Bernoulli, H=20", partial(combination_lock, 20), 0.9, "linear"),
    ("Lock-Gaussian σ=0.1, H=20", partial(combination_lock, 20, "gaussian"), 0.9, "linear"),
    ("Lock-Gaussian σ=0.3, H=40", partial(combination_lock, 40, "gaussian", 0.3), 0.8, "linear"),
    ("Lock-Gaussian σ=0.3, H=100", partial(combination_lock, 100, "gaussian", 0.3), 0.7, "linear"),
    ("σ=0.3, H=40, a new embedding at each level", new_embedding_at_each_level, 0.8, "linear"),
    ("Diabolical lock, H=100", partial(diabolical_lock, 100), 0.95, "linear"),
    ("Digits lock, H=30", partial(combination_lock, 30, "digits"), 0.85, "linear"),
    ("Random block MDP, H=20", partial(random_block_mdp, 20, 8, 4, 64, 0.15), 0.9, "linear"),
    ("Random-sign lock, H=6, linear", random_sign, 0.9, "linear"),
    ("Random-sign lock, H=6, `mlp`", random_sign, 0.9, "mlp"),
]

print("| Problem | Episodes | Value / optimal | Seeds at the bar | Worst cover ε | Seconds |")
print("|---|---|---|---|---|---|")
for name, make, bar, regressor in ROWS:
    outcomes = []
    for seed in SEEDS:
        env, began = make(seed=seed), time.perf_counter()
        model = pf.AdaptivePCID(seed=seed, regressor=regressor, threads=1).fit(env)
        seconds = time.perf_counter() - began
        result = pf.evaluation.evaluate(model, env, seed=seed)
        share = result.value / result.optimal_value
        outcomes.append((model.episodes, share, result.cover_epsilon, seconds))
    episodes, shares, gaps, seconds = np.transpose(outcomes)
    print(
        f"| {name} | {np.median(episodes):,.0f} | {np.median(shares):.2f} "
        f"| {np.sum(shares >= bar)} of {len(SEEDS)} ≥ {bar} | {gaps.max():.2f} "
        f"| {np.median(seconds):.1f} |",
        flush=True,
    )
