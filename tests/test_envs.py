import pickle

import numpy as np
import pytest

import pcid_fast as pf
from pcid_fast.envs import BernoulliEmission, BlockMDP, GaussianEmission
from support import lock


def tables(**changes):
    defaults = {
        "transitions": [[[[0.25, 0.75], [1, 0]]]],
        "rewards": [[[1, 2]]],
        "start": [1],
        "emission": GaussianEmission(np.eye(2), 0),
    }
    return {**defaults, **changes}


def test_the_lock_has_the_papers_structure():
    env = lock(6, switch_prob=0.2)
    for table in env.transitions:
        for good in table[:2]:
            assert sorted(good.tolist()) == [[0, 0, 1], [0, 0, 1], [0.2, 0.8, 0], [0.8, 0.2, 0]]
        assert (table[2, :, 2] == 1).all()
    assert not np.any(env.mean_rewards[:-1])
    np.testing.assert_array_equal(env.mean_rewards[-1], 0.5 * (env.transitions[-1][..., 2] == 0))


def test_lock_bernoulli_is_the_one_hot_state_then_fair_coins():
    observations = lock(7, "bernoulli").observe(3, np.arange(30_000) % 3, seed=0)
    np.testing.assert_array_equal(observations[:, :3], np.eye(3)[np.arange(30_000) % 3])
    assert observations[:, 3:].mean(axis=0) == pytest.approx([0.5] * 7, abs=0.015)


def test_lock_gaussian_has_noise_on_every_coordinate():
    observations = lock(7, noise=0.3).observe(3, np.ones(30_000, int), seed=0)
    assert observations.mean(axis=0) == pytest.approx(np.eye(10)[1], abs=0.01)
    assert observations.std(axis=0) == pytest.approx([0.3] * 10, abs=0.01)


def test_the_same_actions_open_the_lock_whatever_the_reset_seed():
    env = lock(12, switch_prob=0, seed=5)
    for seed in range(3):
        env.reset(400, seed)
        for table in env.transitions:
            _, rewards = env.step(np.full(400, table[0, :, 0].argmax()))
        assert set(env.latent_states) == {0}
        assert rewards.mean() == pytest.approx(0.5, abs=0.1)
    assert not np.array_equal(env.transitions, lock(12, switch_prob=0, seed=6).transitions)


def test_the_diabolical_lock_has_the_published_structure():
    env = pf.envs.diabolical_lock(5)
    assert pf.evaluation.optimal_value(env) == 1
    assert pf.evaluation.separability_margin(env) == 0
    assert sorted(env.mean_rewards[0][0]) == [0] + [0.05] * 9
    hadamard = np.array([[(-1) ** (i & j).bit_count() for j in range(16)] for i in range(16)])
    unmixed = env.observe(4, np.ones(20_000, int), seed=0) @ hadamard / 16
    assert unmixed.mean(axis=0) == pytest.approx(np.eye(16)[1] + np.eye(16)[3 + 4], abs=0.005)
    assert unmixed.std(axis=0) == pytest.approx([0.1] * 9 + [0] * 7, abs=0.005)


def test_the_digits_lock_shows_images_of_the_states_own_digit():
    from sklearn.datasets import load_digits

    digits = load_digits()
    label = {image.tobytes(): y for image, y in zip(digits.images, digits.target, strict=True)}
    states = np.arange(300) % 3
    images = lock(3, "digits").observe(1, states, seed=0)
    assert [label[image.astype(float).tobytes()] for image in images] == list(states)


def test_a_random_block_mdp_is_sparse_and_looks_new_at_each_level():
    env = pf.envs.random_block_mdp(3, n_states=6, n_actions=2, dimension=50, noise=0, seed=1)
    assert (np.count_nonzero(env.transitions, axis=3) == 3).all()
    looks = np.vstack([env.observe(level, np.arange(6), seed=0) for level in range(4)])
    assert np.abs(looks @ looks.T - np.eye(24)).max() < 0.6


def test_a_function_can_be_the_emission_and_levels_can_differ_in_size():
    env = BlockMDP(**tables(emission=lambda level, states, rng: 10 * level + states))
    assert set(env.reset(20_000, 0)) == {0}
    observations, rewards = env.step(np.zeros(20_000, np.uint8))
    assert observations.mean() == pytest.approx(10.75, abs=0.015)
    assert set(rewards) == {1}


def test_an_environment_in_use_can_be_pickled():
    env = lock()
    first = env.reset(3, 0)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(env)).reset(3, 0), first)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"transitions": [[[[0.5, 0.4], [1, 0]]]]}, r"transitions\[0\].*sum to 1"),
        ({"transitions": [[[[np.nan, 1], [1, 0]]]]}, "NaN"),
        ({"transitions": []}, "horizon"),
        ({"start": [0.5, 0.5]}, r"must have shape \(2, 2, 2\), not \(1, 2, 2\)"),
        ({"rewards": [[[1]]]}, r"rewards\[0\] must have shape \(1, 2\)"),
        ({"reward_probability": 2}, "reward_probability"),
        ({"emission": GaussianEmission([[0.0]], 1)}, "level 1 has 2 states"),
        ({"emission": BernoulliEmission([np.eye(2)] * 3)}, "each of the 2 levels"),
        ({"emission": "gaussian"}, "emission must be"),
    ],
)
def test_wrong_tables_are_refused(changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        BlockMDP(**tables(**changes))


@pytest.mark.parametrize("actions", [[-1, 0], [4, 0], [0.0, 1.0], [0], [[0, 0]], [True, False]])
def test_wrong_actions_are_refused_and_the_episodes_go_on(actions):
    env = lock(1)
    env.reset(2, 0)
    with pytest.raises((ValueError, TypeError), match="actions must"):
        env.step(np.array(actions))
    env.step(np.array([0, 1]))
    with pytest.raises(ValueError, match="call reset"):
        env.step(np.array([0, 1]))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: lock(0), "horizon"),
        (lambda: lock(10**12), "horizon must be from 1 to 10,000"),
        (lambda: lock(noise=np.nan), "noise"),
        (lambda: lock(switch_prob=1.5), "switch_prob"),
        (lambda: lock(3, "gausian"), "Did you mean 'gaussian'"),
        (lambda: pf.envs.random_block_mdp(5000, 4000, 1000), "the limit is"),
        (lambda: pf.envs.random_block_mdp(2, dimension=10**9), "dimension"),
    ],
)
def test_wrong_settings_are_refused_before_anything_is_allocated(make, message):
    with pytest.raises(ValueError, match=message):
        make()
