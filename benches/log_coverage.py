"""Prints how often the interval of a log's value holds the truth, for docs/logs.md.

Each seed makes a random MDP, and a log of it. Seeds 0 to 99 are for development.
"""

import warnings

import numpy as np

import pcid_fast as pf

SEEDS = range(100, 160)
HORIZON = 6
# The episodes, and the share of their actions that are random. The rest are action 0.
LOGS = {
    "2,000 random episodes": (2000, 1.0),
    "100 random episodes": (100, 1.0),
    "1,000 episodes that take one action nine times in ten": (1000, 0.15),
}


def outcome(log, seed):
    """Whether the interval holds the value, and its width as a share of the optimum."""
    (n, random), rng = LOGS[log], np.random.default_rng(seed)
    size, tables = rng.integers(3, 9), (1, HORIZON)[seed % 2]
    moves = np.resize(
        rng.dirichlet(np.full(size, 0.3), (tables, size, 3)), (HORIZON, size, 3, size)
    )
    rewards = np.resize(rng.random((tables, size, 3)), moves.shape[:3])
    shown = pf.envs.GaussianEmission(np.eye(size), 0)
    env = pf.envs.BlockMDP(moves, rewards, np.eye(size)[0], shown, reward_probability=0.8)
    actions = rng.integers(3, size=(n, HORIZON)) * (rng.random((n, HORIZON)) < random)
    first = env.reset(n, seed)
    seen, paid = zip(*map(env.step, actions.T), strict=True)
    recorded = pf.Trajectories(np.stack([first, *seen], axis=1), actions, np.transpose(paid), 3)
    model = pf.AdaptivePCID(seed=seed, threads=1).fit_trajectories(recorded)
    (low, high), value = model.verdict.value_interval, pf.evaluation.policy_value(model.plan(), env)
    return low <= value <= high, (high - low) / pf.evaluation.optimal_value(env)


if __name__ == "__main__":
    warnings.simplefilter("ignore", pf.PCIDWarning)
    print("| Log | Holds the truth | Median width / optimum |\n|---|---|---|")
    for name in LOGS:
        held, widths = np.transpose([outcome(name, seed) for seed in SEEDS])
        print(f"| {name} | {held.sum():.0f} of {len(held)} | {np.median(widths):.2f} |", flush=True)
