import math

import numpy as np
import pytest

from pcid_fast import _kernels
from pcid_fast._kernels import _baseline
from pcid_fast.envs._emissions import _pack


def zeros(n):
    return np.zeros(n, np.int64)


def advance(kernels, actions):
    successors = np.array([[2, 0, 1], [1, 1, 1]])
    thresholds = np.array([[0.2, 0.5], [1, 1]], np.float32)
    payouts = np.array([[3.0, 0.25], [-1.0, 1.0]])
    stream = kernels.stream(1)
    return kernels.advance(zeros(len(actions)), actions, 2, successors, thresholds, payouts, stream)


def test_next_states_and_rewards_follow_their_tables_independently(kernels):
    states, rewards = advance(kernels, zeros(200_000))
    assert np.bincount(states) / len(states) == pytest.approx([0.3, 0.5, 0.2], abs=0.005)
    assert set(rewards) == {0, 3}
    for state in range(3):
        assert (rewards[states == state] == 3).mean() == pytest.approx(0.25, abs=0.01)


def test_a_certain_transition_always_happens(kernels):
    states, rewards = advance(kernels, zeros(10_000) + 1)
    assert (set(states), set(rewards)) == ({1}, {-1})


@pytest.mark.parametrize("action", [-1, 2, 2**62, -(2**63)])
def test_an_action_out_of_range_is_refused(kernels, action):
    with pytest.raises(ValueError, match="actions must be from 0 to 1"):
        advance(kernels, np.array([0, action]))


def test_gaussian_noise_has_the_normal_distribution(kernels):
    means = np.zeros((1, 103), np.float32)
    draws = kernels.emit_gaussian(
        zeros(20_000), means, means.shape[1], 1.0, kernels.stream(2)
    ).ravel()
    for point in (-4, -3, -2, -1, -0.3, 0, 0.5, 1.5, 2.5, 3.5):
        chance = 0.5 * (1 + math.erf(point / math.sqrt(2)))
        error = math.sqrt(chance * (1 - chance) / len(draws))
        assert (draws < point).mean() == pytest.approx(chance, abs=4.5 * error)


def test_gaussian_noise_is_independent_across_coordinates_episodes_and_steps(kernels):
    means, stream = np.zeros((1, 24), np.float32), kernels.stream(3)
    first, second = (
        kernels.emit_gaussian(zeros(20_032), means, means.shape[1], 1.0, stream) for _ in range(2)
    )
    columns = np.hstack([first[:-32], first[1:-31], first[32:], second[:-32]])
    for values in (columns, columns**2):
        assert np.abs(np.corrcoef(values.T) - np.eye(96)).max() < 0.04


@pytest.mark.parametrize("width", [1, 7, 8, 19])
def test_gaussian_observations_are_centred_on_their_state(kernels, width):
    means = np.arange(2 * width, dtype=np.float32).reshape(2, width)
    states = np.arange(10_001) % 2
    residuals = (
        kernels.emit_gaussian(states, means, means.shape[1], 0.3, kernels.stream(4)) - means[states]
    )
    assert residuals.mean(axis=0) == pytest.approx(0, abs=0.015)
    assert residuals.std(axis=0) == pytest.approx(0.3, abs=0.01)


def test_bernoulli_observations_have_their_probabilities(kernels):
    table = np.array([[0, 0.1, 0.7, 1, 0.5], [1, 0.9, 0.2, 0, 0.5]], np.float32)
    states = np.arange(100_000) % 2
    bits = kernels.emit_bernoulli(states, table, kernels.stream(5))
    for state in (0, 1):
        assert bits[states == state].mean(axis=0) == pytest.approx(table[state], abs=0.01)
    assert np.corrcoef(bits[::2, 1], bits[::2, 2])[0, 1] == pytest.approx(0, abs=0.02)


@pytest.mark.parametrize("width", [3, 8, 33, 64, 65, 131])
def test_coins_are_fair_and_independent_and_leave_certain_bits_alone(kernels, width):
    table = np.random.default_rng(width).choice([0, 0.5, 1], (2, width))
    table[:, -2:] = 0.5
    states = np.arange(40_001) % 2
    masks = _pack(table == 1), _pack(table == 0.5)
    bits = kernels.emit_coins(states, *masks, width, kernels.stream(6))
    certain = table[states] != 0.5
    np.testing.assert_array_equal(bits[certain], table[states][certain])
    coins = bits[::2, table[0] == 0.5]
    assert coins.mean(axis=0) == pytest.approx(0.5, abs=0.02)
    assert np.abs(np.corrcoef(coins.T) - np.eye(coins.shape[1])).max() < 0.04


@pytest.mark.parametrize(("width", "order"), [(3, 4), (8, 8), (21, 32)])
def test_hadamard_entries_are_the_parity_of_the_bits_in_common(kernels, width, order):
    expected = [[(-1) ** (i & j).bit_count() for j in range(order)] for i in range(width)]
    np.testing.assert_array_equal(kernels.hadamard_mix(np.eye(width, dtype=np.float32)), expected)


def test_neighbouring_seeds_share_no_noise(kernels):
    means = np.zeros((1, 8), np.float32)
    streams = [kernels.stream(seed) for seed in range(4)]
    rows = [
        kernels.emit_gaussian(zeros(100), means, means.shape[1], 1.0, stream)
        for stream in streams * 3
    ]
    assert len(np.unique(np.vstack(rows), axis=0)) == 1200


def test_native_noise_depends_on_neither_the_threads_nor_the_instruction_set(kernels):
    if type(kernels) is _kernels.Kernels:
        pytest.skip("NumPy draws other numbers")

    def draw(kernels):
        means = np.zeros((1, 103), np.float32)
        return kernels.emit_gaussian(zeros(5003), means, means.shape[1], 1.0, kernels.stream(7))

    alone = draw(type(kernels)(1))
    np.testing.assert_array_equal(draw(type(kernels)(3)), alone)
    np.testing.assert_allclose(draw(_baseline.Kernels(1)), alone, atol=1e-5)


@pytest.mark.parametrize("given", [1, 3, 8, 9, 21])
def test_narrow_means_are_padded_with_zeros(kernels, given):
    means = np.arange(2 * given, dtype=np.float32).reshape(2, given)
    states = np.arange(77) % 2
    rows = kernels.emit_gaussian(states, means, 21, 0.0, kernels.stream(0))
    np.testing.assert_array_equal(rows, np.pad(means, ((0, 0), (0, 21 - given)))[states])
