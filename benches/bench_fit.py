"""Whole fits at horizon 100."""

import pytest

import pcid_fast as pf


@pytest.mark.parametrize("observations", ["bernoulli", "gaussian"])
def test_pcid(compare, observations, backend):
    env = pf.envs.combination_lock(100, observations)
    learner = pf.PCID(backend=backend, threads=1)
    model = compare(f"PCID, Lock-{observations}", backend, lambda: learner.fit(env), rounds=2)
    assert model.n_states[-1] == 3


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("observations", ["bernoulli", "gaussian"])
def test_threads(compare, observations, threads):
    env = pf.envs.combination_lock(100, observations)
    learner = pf.PCID(threads=threads)
    row = f"PCID, Lock-{observations}, threads"
    model = compare(row, f"{threads} thread(s)", lambda: learner.fit(env), rounds=5)
    assert model.n_states[-1] == 3


@pytest.mark.parametrize("name", ["Lock-gaussian", "diabolical lock"])
def test_adaptive(compare, name, backend):
    lock = pf.envs.combination_lock(100, "gaussian")
    env = pf.envs.diabolical_lock(100) if name == "diabolical lock" else lock
    learner = pf.AdaptivePCID(backend=backend, threads=1)
    model = compare(f"AdaptivePCID, {name}", backend, lambda: learner.fit(env), rounds=3)
    assert max(model.n_states) == 3
