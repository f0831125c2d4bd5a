"""Whole fits: locks at horizon 100, and the adaptive learner's larger worlds."""

from functools import partial

import numpy as np
import pytest

import pcid_fast as pf
from pcid_fast import _kernels
from pcid_fast.envs import (
    BernoulliEmission,
    BlockMDP,
    GaussianEmission,
    combination_lock,
    diabolical_lock,
    visual_maze,
)


def biased_coins():
    lock, chances = combination_lock(100), np.c_[np.eye(3), np.full((3, 100), 0.49)]
    return BlockMDP(lock.transitions, lock.mean_rewards, lock.start, BernoulliEmission(chances))


WORLDS = {
    "Lock-Bernoulli": combination_lock(100),
    "coins of 0.49": biased_coins(),
    "Lock-Gaussian": combination_lock(100, "gaussian"),
    "diabolical lock": diabolical_lock(100),
}
FITS = [
    (pf.PCID, "Lock-Bernoulli"),
    (pf.PCID, "coins of 0.49"),
    (pf.PCID, "Lock-Gaussian"),
    (pf.baselines.KMeansPCID, "Lock-Bernoulli"),
    (pf.AdaptivePCID, "Lock-Bernoulli"),
    (pf.AdaptivePCID, "diabolical lock"),
]


@pytest.mark.parametrize(("kind", "world"), FITS)
def test_backends(compare, kind, world, backend):
    learner, row = kind(backend=backend, threads=1), f"{kind.__name__}, {world}"
    model = compare(row, backend, lambda: learner.fit(WORLDS[world]), rounds=2)
    assert model.n_states[-2] == 3


def many_states():
    maze = visual_maze(96, 33)
    emission = GaussianEmission(np.eye(len(maze.start)), 0.1)
    return BlockMDP(maze.transitions, maze.mean_rewards, maze.start, emission)


LARGER = {
    "maze": (partial(visual_maze, 30, distractors=4), 104),
    "pixels": (partial(visual_maze, 30, distractors=2, tile=3), 104),
    "many states": (many_states, 1028),
}


@pytest.mark.parametrize("world", LARGER)
def test_backends_on_larger_worlds(compare, world, backend):
    (make, states), learner = LARGER[world], pf.AdaptivePCID(backend=backend, threads=1)
    model = compare(f"AdaptivePCID, {world}", backend, lambda: learner.fit(make()), rounds=1)
    assert max(model.n_states) == pytest.approx(states, rel=0.05)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("world", ["Lock-Bernoulli", "Lock-Gaussian"])
def test_threads(compare, world, threads):
    learner, row = pf.PCID(threads=threads), f"PCID, {world}, threads"
    model = compare(row, f"{threads} thread(s)", lambda: learner.fit(WORLDS[world]), rounds=5)
    assert model.n_states[-2] == 3


@pytest.mark.parametrize("avx512", [False, True])
@pytest.mark.parametrize(("kind", "world"), FITS[:4])
def test_instruction_sets(compare, request, kind, world, avx512):
    native, learner = _kernels.native_module(), kind(threads=1)
    if not native.avx512_in_use():
        pytest.skip("this processor has no AVX-512")
    native.allow_avx512(avx512)
    request.addfinalizer(lambda: native.allow_avx512(True))
    row, column = f"{kind.__name__}, {world}, AVX-512", "with" if avx512 else "without"
    model = compare(row, column, lambda: learner.fit(WORLDS[world]), rounds=5)
    assert model.n_states[-2] == 3
