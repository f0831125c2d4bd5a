"""Prints where an adaptive fit's time goes, beside its floor, for docs/performance.md."""

import time
from collections import Counter
from unittest import mock

import numpy as np

import pcid_fast as pf
from pcid_fast import _kernels

SEED = 100
WORLDS = {
    "Lock-Bernoulli, H=100": lambda: pf.envs.combination_lock(100, seed=SEED),
    "The maze with four walkers": lambda: pf.envs.visual_maze(30, distractors=4, seed=SEED),
    "The same at 33×33 pixels": lambda: pf.envs.visual_maze(30, distractors=4, tile=3, seed=SEED),
    "The room, H=30": lambda: pf.envs.room(30),
    "Tiger, H=20": lambda: pf.envs.tiger(20),
}


class Timed:
    """Adds the time of each of an object's methods to one entry of a tally."""

    def __init__(self, inner, tally, name):
        self._inner, self._tally, self._name = inner, tally, name

    def __getattr__(self, name):
        member = getattr(self._inner, name)

        def timed(*arguments):
            began, nested = time.perf_counter(), self._tally["kernels"]
            result = member(*arguments)
            # A simulator's own kernels count as the environment's time.
            self._tally["kernels"] = nested
            self._tally[self._name] += time.perf_counter() - began
            return result

        return timed if callable(member) else member


def one_pass(env, steps):
    """The seconds to add up that many observations, from memory and not from the cache."""
    row = env.reset(1, SEED)
    values = np.ones(min(steps * row.size, 1 << 26), row.dtype)
    began = time.perf_counter()
    values.max()
    return (time.perf_counter() - began) * steps * row.size / len(values)


print("| Fit | Seconds | Environment | One pass | Times the floor | In kernels |")
print("|---|---|---|---|---|---|")
for name, make in WORLDS.items():
    env, tally = make(), Counter()
    kernels = Timed(_kernels.select("native", 1), tally, "kernels")
    with mock.patch.object(_kernels, "select", return_value=kernels):
        began = time.perf_counter()
        model = pf.AdaptivePCID(seed=SEED, threads=1).fit(Timed(env, tally, "environment"))
        seconds = time.perf_counter() - began
    stepping, reading = tally["environment"], one_pass(env, model.steps)
    print(
        f"| {name} | {seconds:.2f} | {stepping:.2f} | {reading:.3f} "
        f"| {seconds / (stepping + reading):.0f} | {tally['kernels'] / (seconds - stepping):.0%} |",
        flush=True,
    )
