import json

import numpy as np
import pytest

import pcid_fast as pf
from pcid_fast._learners.kmeans import k_means
from pcid_fast.baselines import KMeansPCID, OracleQ, QLearning
from support import Altered, assert_solves, lock


def corridor(kernels, initial, settings, episodes):
    """Two levels, one state and one action. The second step pays 1."""
    tables = np.zeros((2, 1), np.int64), np.zeros((2, 0), np.float32), np.array([[0, 1.0], [1, 1]])
    values, returns = kernels.q_learning(
        np.ones(1), 1, *tables, initial, settings, episodes, kernels.stream(0)
    )
    assert list(returns) == [1] * episodes
    return list(values.ravel())


@pytest.mark.parametrize(
    ("initial", "settings", "episodes", "expected"),
    [
        (0, (0.5, 0, 9, 0), 2, [0.25, 0.75]),
        (0, (0, 0, 9, 0), 2, [0.75, 1]),
        (0, (1, 1, 9, 0), 2, [1 + 2**0.5 + 1, 2]),
        (1, (1, 1, 1.5, 0), 1, [1.5, 1.5]),
    ],
    ids=["constant rate", "harmonic rate", "bonus", "ceiling"],
)
def test_updates_match_a_calculation_by_hand(kernels, initial, settings, episodes, expected):
    assert corridor(kernels, initial, settings, episodes) == pytest.approx(expected)


def test_epsilon_falls_linearly_to_a_hundredth(kernels):
    tables = np.zeros((2, 1), np.int64), np.zeros((2, 0), np.float32), np.array([[0, 1.0], [1, 1]])
    settings, stream = (1, 0, 9, 20_000), kernels.stream(0)
    returns = kernels.q_learning(np.ones(1), 2, *tables, 0, settings, 40_000, stream)[1]
    mistakes = 1 - returns.reshape(4, -1).mean(axis=1)
    assert mistakes == pytest.approx([0.376, 0.129, 0.005, 0.005], abs=0.015)
    assert mistakes[2:].mean() == pytest.approx(0.005, abs=0.002)


def test_oracle_q_matches_the_authors_measurements(backend):
    learners = (OracleQ(seed=seed, max_episodes=2500, backend=backend) for seed in range(5))
    times = [learner.fit(lock(10, seed=learner.seed)).time_to_solve for learner in learners]
    assert np.median(times) == pytest.approx(1300, rel=0.25)


def test_q_learning_solves_a_short_lock_and_not_a_long_one():
    short, long = (QLearning(max_episodes=20_000).fit(lock(horizon)) for horizon in (4, 30))
    assert short.value == pytest.approx(0.5)
    assert short.time_to_solve < 1000
    assert (long.time_to_solve, long.value) == (None, pytest.approx(0.5**31))


def test_the_baselines_handle_several_starts_and_returns_above_one(backend):
    env = pf.envs.random_block_mdp(4, 3, 2, seed=3)
    result = OracleQ(schedule="harmonic", bonus=0.1, max_episodes=8000, backend=backend).fit(env)
    assert result.value >= 0.95 * pf.evaluation.optimal_value(env)


def test_the_baselines_need_the_latent_states_or_discrete_observations():
    with pytest.raises(ValueError, match="a BlockMDP, or discrete"):
        OracleQ().fit(Altered(lock()))


def test_k_means_finds_unequal_clusters():
    points = np.repeat([[0.0, 0], [0, 4], [9, 0]], [50, 6, 20], axis=0) + np.tile(
        [[0.1], [-0.1]], (38, 1)
    )
    centres, sizes = k_means(points, 3, np.random.default_rng(0))
    np.testing.assert_allclose(centres[np.argsort(sizes)], [[0, 4], [9, 0], [0, 0]], atol=1e-9)


@pytest.mark.parametrize("regressor", ["linear", "mlp"])
def test_the_authors_variant_uses_one_batch_a_level(regressor):
    env = lock(5)
    model = KMeansPCID(regressor=regressor, batch_size=400).fit(env)
    assert model.episodes == 5 * 400
    assert_solves(model, env)


def test_k_is_lowered_while_a_cluster_is_small():
    for smallest, states in ((100, 2), (200, 1)):
        with pytest.warns(pf.PCIDWarning, match="too few states"):
            assert KMeansPCID(min_cluster_size=smallest).fit(lock(1)).n_states == [1, states]


@pytest.mark.parametrize(
    ("flags", "solved_at"),
    [("pcid-kmeans --batch-size 300", 5600), ("oracle-q --bonus 1e-4", 1300)],
)
def test_the_command_runs_them_with_their_own_flags(cli, flags, solved_at):
    _, out, _ = cli("run", "--horizon", 10, "--json", "--algorithm", *flags.split())
    assert json.loads(out)["time_to_solve"] == pytest.approx(solved_at, rel=0.25)
