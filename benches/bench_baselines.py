"""The Q-learners' episode loop: a million steps at horizon 20."""

import pytest

import pcid_fast as pf


@pytest.mark.parametrize("learner", [pf.baselines.OracleQ, pf.baselines.QLearning])
def test_a_million_steps(compare, learner, backend):
    env, ready = pf.envs.combination_lock(20), learner(max_episodes=50_000, backend=backend)
    row = f"{learner.__name__}, a million steps"
    assert compare(row, backend, lambda: ready.fit(env), rounds=3).steps == 1_000_000
