"""Prints the scaling table in docs/performance.md. Each row is measured in a new process."""

import resource
import subprocess
import sys
import time
from functools import partial

import numpy as np

import pcid_fast as pf

SEED = 100


def images():
    """36 states, each a bright square of a 64 × 64 image under N(0, 0.3²) noise."""
    latent = pf.envs.random_block_mdp(6, n_states=36, seed=SEED)
    squares = np.kron(np.eye(36).reshape(36, 6, 6), np.ones((10, 10)))
    means = np.pad(squares, ((0, 0), (2, 2), (2, 2))).astype(np.float32)

    def emit(level, states, rng):
        return means[states] + 0.3 * rng.standard_normal((len(states), 64, 64), np.float32)

    return pf.envs.BlockMDP(latent.transitions, latent.mean_rewards, latent.start, emit)


def lock(horizon, observations):
    return partial(pf.envs.combination_lock, horizon, observations, seed=SEED)


ROWS = {
    **{f"PCID, Lock-Gaussian, H={h}": (pf.PCID, lock(h, "gaussian")) for h in (50, 100, 200)},
    "PCID, Lock-Bernoulli, H=100": (pf.PCID, lock(100, "bernoulli")),
    **{
        f"Adaptive, Lock-Bernoulli, H={h}": (pf.AdaptivePCID, lock(h, "bernoulli"))
        for h in (100, 300, 1000)
    },
    "Adaptive, Lock-Gaussian, H=1000": (pf.AdaptivePCID, lock(1000, "gaussian")),
    "Adaptive, 64×64 images, 36 states, H=6": (pf.AdaptivePCID, images),
}


def measure(name):
    learner, make = ROWS[name]
    env, began = make(), time.perf_counter()
    model = learner(seed=SEED, threads=1).fit(env)
    seconds = time.perf_counter() - began
    result = pf.evaluation.evaluate(model, env, episodes=2000, seed=SEED)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    each = seconds * 1e9 / (model.steps * env.reset(1, 0).size)
    print(
        f"| {name} | {model.steps:,} | {seconds:.1f} | {each:.1f} | {peak:.0f} "
        f"| {result.value / result.optimal_value:.2f} |"
    )


if len(sys.argv) > 1:
    measure(sys.argv[1])
else:
    print("| Fit | Steps | Seconds | ns per step and value | Peak MiB | Value / optimal |")
    print("|---|---|---|---|---|---|", flush=True)
    for name in ROWS:
        subprocess.run([sys.executable, __file__, name], check=True)
