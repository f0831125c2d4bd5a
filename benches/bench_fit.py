"""Whole fits at horizon 100."""

import numpy as np
import pytest

import pcid_fast as pf
from pcid_fast import _kernels
from pcid_fast.envs import BernoulliEmission, BlockMDP, combination_lock, diabolical_lock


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
