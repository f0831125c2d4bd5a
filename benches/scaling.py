"""Prints the scaling table in docs/performance.md. Each row is measured in a new process."""

import resource
import subprocess
import sys
import time
from functools import partial

import numpy as np

import pcid_fast as pf

SEED = 100


def many_states():
    """A maze of 1,028 cells, each shown as a noisy one-hot row."""
    latent = pf.envs.visual_maze(96, 33, seed=SEED)
    emission = pf.envs.GaussianEmission(np.eye(len(latent.start)), 0.1)
    return pf.envs.BlockMDP(latent.transitions, latent.mean_rewards, latent.start, emission)


def lock(horizon, observations):
    return partial(pf.envs.combination_lock, horizon, observations, seed=SEED)


ROWS = {
    **{f"PCID, Lock-Gaussian, H={h}": (pf.PCID, lock(h, "gaussian")) for h in (50, 100, 200)},
    "PCID, Lock-Bernoulli, H=100": (pf.PCID, lock(100, "bernoulli")),
    "Adaptive, a maze in noisy one-hot rows, H=96": (pf.AdaptivePCID, many_states),
}


def measure(name):
    learner, make = ROWS[name]
    env, began = make(), time.perf_counter()
    model = learner(seed=SEED, threads=1).fit(env)
    seconds = time.perf_counter() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    value = pf.evaluation.policy_value(model.plan(), env, episodes=1000, seed=SEED)
    each = seconds * 1e9 / (model.steps * env.reset(1, 0).size)
    print(
        f"| {name} | {max(model.n_states):,} | {model.episodes:,} | {seconds:.1f} | {each:.1f} "
        f"| {peak:,.0f} | {value / pf.evaluation.optimal_value(env):.2f} |"
    )


if len(sys.argv) > 1:
    measure(sys.argv[1])
else:
    print("| Fit | States | Episodes | Seconds | ns per value seen | Peak MiB | Value / optimal |")
    print("|---|---|---|---|---|---|---|", flush=True)
    for name in ROWS:
        subprocess.run([sys.executable, __file__, name], check=True)
