import numpy as np
import pytest

import pcid_fast as pf
from pcid_fast import evaluation
from pcid_fast.evaluation._returns import time_to_solve
from support import Altered, lock


def test_exact_figures_of_the_lock():
    env = lock(3, switch_prob=0.1)
    assert evaluation.optimal_value(env) == pytest.approx(0.5)
    expected = [[1, 0, 0], [0.9, 0.9, 1], [0.9, 0.9, 1], [0.9, 0.9, 1]]
    np.testing.assert_allclose(evaluation.reach_probabilities(env), expected)
    assert evaluation.separability_margin(env) == pytest.approx(2 * (0.9 - 0.1))


def test_backward_vectors_follow_equation_1():
    transitions = [[[[0.25, 0.75, 0], [1, 0, 0]]]]
    env = pf.envs.BlockMDP(transitions, [[[0, 0]]], [1], pf.envs.GaussianEmission(np.eye(3), 0))
    np.testing.assert_allclose(evaluation.backward_vectors(env, 1), [[0.2, 0.8], [1, 0], [0, 0]])
    np.testing.assert_allclose(evaluation.backward_vectors(env, 1, [[0.8, 0.2]])[0], [0.5, 0.5])


@pytest.mark.parametrize(
    ("returns", "later_value", "expected"),
    [
        (np.zeros(1000), 1.0, 2100),
        (np.zeros(1000), 0.75, 3100),
        (np.zeros(1030), 1.0, 2100),
        (np.zeros(1000), 0.5, None),
        (np.repeat([0.0, 1.0], [120, 500]), None, 300),
        (np.ones(30), 1.0, 100),
    ],
)
def test_time_to_solve_counts_the_exploration_episodes(returns, later_value, expected):
    assert time_to_solve(returns, 1.0, later_value) == expected


def test_a_model_that_sees_one_state_is_judged_by_the_true_states():
    env = lock(5, switch_prob=0)
    with pytest.warns(pf.PCIDWarning):
        result = evaluation.evaluate(pf.PCID(threshold=100).fit(env), env)
    assert result.cover_epsilon == 1
    assert result.decoding_accuracy == pytest.approx(1 / 3)
    assert result.cover_epsilon_by_level[:2] == (0, 1)


def test_cover_epsilon_agrees_with_running_the_policies():
    env = lock(3, noise=0.35)
    with pytest.warns(pf.PCIDWarning, match="too few states"):
        model = pf.PCID(threshold=1.4).fit(env)
    arrivals = []
    for state in range(model.n_states[3]):
        policy, observations = model.policy_to(3, state), env.reset(40_000, state)
        for level in range(3):
            observations, _ = env.step(policy.act(level, observations))
        arrivals.append(np.bincount(env.latent_states, minlength=3) / 40_000)
    simulated = ([0.9, 0.9, 1] - np.max(arrivals, axis=0)).max()
    assert simulated > 0.02
    measured = evaluation.evaluate(model, env).cover_epsilon_by_level[3]
    assert measured == pytest.approx(simulated, abs=0.015)


def test_without_the_truth_there_is_only_a_value():
    env = Altered(lock())
    result = evaluation.evaluate(pf.PCID().fit(env), env)
    assert result.value == pytest.approx(0.5, abs=0.05)
    assert result.optimal_value is result.cover_epsilon is result.time_to_solve is None


def test_a_model_of_another_horizon_is_refused():
    with pytest.raises(ValueError, match="horizon 2 and 4 actions"):
        evaluation.evaluate(pf.PCID().fit(lock(2)), lock(3))
