"""Prints the comparison with the authors' code in docs/experiments.md."""

import numpy as np

import pcid_fast as pf
from pcid_fast.baselines import KMeansPCID, OracleQ, QLearning

SEEDS = range(100, 125)

# Each method's learner at a horizon, and the authors' median time to solve by horizon.
ROWS = {
    "PCID, 300 episodes a level (400 at H=100)": (
        lambda horizon, seed: KMeansPCID(batch_size=400 if horizon == 100 else 300, seed=seed),
        {10: 5600, 20: 11_700, 40: 23_500, 100: 80_200},
    ),
    "PCID, smallest cluster 5, 100 a level (150 at H=40)": (
        lambda horizon, seed: KMeansPCID(
            batch_size=150 if horizon == 40 else 100, min_cluster_size=5, seed=seed
        ),
        {10: 1900, 20: 4000, 40: 11_900},
    ),
    "OracleQ, rate 0.1, bonus 10⁻⁴": (
        lambda horizon, seed: OracleQ(max_episodes=30_000, seed=seed),
        {10: 1300, 20: 2800, 40: 5600, 100: 14_200},
    ),
    "OracleQ, rate 0.5": (
        lambda horizon, seed: OracleQ(learning_rate=0.5, max_episodes=30_000, seed=seed),
        {10: 400, 20: 700, 40: 1400},
    ),
    "QLearning, rate 0.1, fraction 0.01": (
        lambda horizon, seed: QLearning(seed=seed),
        {10: 10_800},
    ),
}


def time_to_solve(make, horizon, seed):
    env = pf.envs.combination_lock(horizon, seed=seed)
    result = make(horizon, seed).fit(env)
    if isinstance(result, pf.Model):
        result = pf.evaluation.evaluate(result, env, seed=seed)
    return result.time_to_solve or np.inf


print("| Method | H | Theirs | Ours | Difference |")
print("|---|---|---|---|---|")
for name, (make, published) in ROWS.items():
    for horizon, theirs in published.items():
        ours = np.median([time_to_solve(make, horizon, seed) for seed in SEEDS])
        print(f"| {name} | {horizon} | {theirs:,} | {ours:,.0f} | {ours / theirs - 1:+.0%} |")
        name = ""
