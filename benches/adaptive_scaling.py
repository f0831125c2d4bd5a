"""Prints how the adaptive learner's time and memory grow, for docs/performance.md.

Each fit is measured in a new process.
"""

import json
import resource
import subprocess
import sys
import time

import numpy as np

import pcid_fast as pf

SEED = 100
BASE = {"horizon": 20, "states": 20, "actions": 4, "width": 64, "noise": 0.05, "logged": 0}
# What grows tenfold, and how its smaller world differs from the base.
ROWS = {
    "Horizon, from 20": ("horizon", {}),
    "Horizon, from 500, without noise": ("horizon", {"horizon": 500, "noise": 0, "width": 16}),
    "States, from 20": ("states", {}),
    "Actions, from 4": ("actions", {}),
    "Width, from 64": ("width", {}),
    "Logged steps, from 100,000": ("logged", {"logged": 100_000, "width": 16}),
}


def world(horizon, states, actions, width, noise):
    """Each action shuffles the states. Each state is a random direction, and the last one pays."""
    rng = np.random.default_rng(SEED)
    table = np.eye(states)[np.transpose([rng.permutation(states) for _ in range(actions)])]
    rewards, means = np.zeros((horizon, states, actions)), rng.normal(size=(states, width))
    rewards[:, -1] = 1
    means /= np.linalg.norm(means, axis=1, keepdims=True)
    emission = pf.envs.GaussianEmission(means, noise)
    return pf.envs.BlockMDP([table] * horizon, rewards, np.eye(states)[0], emission)


def random_log(env, steps):
    actions = np.random.default_rng(SEED).integers(4, size=(steps // env.horizon, env.horizon))
    first = env.reset(len(actions), SEED).copy()
    seen, paid = zip(*(map(np.copy, env.step(column)) for column in actions.T), strict=True)
    return pf.Trajectories(np.stack([first, *seen], axis=1), actions, np.transpose(paid), 4)


def peak_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(logged, **sizes):
    """The values seen, the seconds, the memory that the fit adds, and the share of the optimum."""
    env, learner, before = world(**sizes), pf.AdaptivePCID(seed=SEED, threads=1), peak_mib()
    log, began = logged and random_log(env, logged), time.process_time()
    model = learner.fit_trajectories(log) if logged else learner.fit(env)
    seconds, mib = time.process_time() - began, peak_mib() - before
    value = pf.evaluation.policy_value(model.plan(), env, episodes=50, seed=SEED)
    share = value / pf.evaluation.optimal_value(env)
    return (logged or model.steps) * sizes["width"], seconds, mib, share


def apart(settings):
    command = [sys.executable, __file__, json.dumps(settings)]
    return np.array(json.loads(subprocess.check_output(command)))


if len(sys.argv) > 1:
    print(json.dumps(measure(**json.loads(sys.argv[1]))))
else:
    print("| Ten times the | Seconds | MiB | Data × | Time × | Memory × | Value / optimal |")
    print("|---|---|---|---|---|---|---|")
    for name, (key, changes) in ROWS.items():
        sizes = BASE | changes
        small, large = apart(sizes), apart(sizes | {key: 10 * sizes[key]})
        growth = " | ".join(f"{each:.1f}" for each in large[:3] / small[:3])
        print(
            f"| {name} | {small[1]:.1f} to {large[1]:.1f} | {small[2]:.0f} to {large[2]:.0f} "
            f"| {growth} | {min(small[3], large[3]):.2f} |",
            flush=True,
        )
