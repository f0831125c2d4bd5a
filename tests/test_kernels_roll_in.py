"""The kernels that make up a roll-in, fused and one by one."""

import contextlib

import numpy as np
import pytest

import pcid_fast as pf
from pcid_fast import _kernels
from pcid_fast._kernels import _baseline
from pcid_fast.envs._block_mdp import sampling_tables


def random_steps(rng, kind, n, width, levels=3, states=4, outputs=5):
    tables, emissions, decoders = [], [], []
    for level in range(levels):
        moves = rng.dirichlet(np.ones(states), (states, 2)) * (np.arange(states) <= level)
        paid = rng.normal(size=(states, 2)) * rng.integers(2), rng.random((states, 2))
        tables.append(sampling_tables(moves / moves.sum(axis=2, keepdims=True), *paid))
        looks = rng.integers(3, size=(states, width)) / 2
        emission = {
            "gaussian": pf.envs.GaussianEmission(looks, 0.5),
            "coins": pf.envs.BernoulliEmission(looks),
            "biased": pf.envs.BernoulliEmission(0.1 + 0.7 * looks),
        }[kind]
        emissions.append(emission._call(0))
        weights, bias = rng.normal(size=(width, outputs)), rng.normal(size=outputs)
        arrays = (each.astype(np.float32) for each in (weights, bias, looks[:3] @ weights + bias))
        decoders.append((*arrays, bool(level % 2)))
    actions = rng.integers(2, size=(levels, 6, 3)).astype(np.int16)
    return (
        rng.integers(states, size=n),
        emissions,
        tables,
        decoders,
        actions,
        rng.integers(6, size=n),
    )


@pytest.mark.parametrize("kind", ["gaussian", "coins", "biased"])
@pytest.mark.parametrize(("n", "width"), [(1, 3), (37, 64), (261, 9), (1100, 103), (300, 150)])
def test_fusing_changes_nothing(kernels, kind, n, width):
    steps = random_steps(np.random.default_rng(n), kind, n, width)
    streams = kernels.stream(3), kernels.stream(3)
    one_by_one = _kernels.Kernels.roll_in(kernels, *steps, streams[0])
    np.testing.assert_equal(kernels.roll_in(*steps, streams[1]), one_by_one)
    np.testing.assert_equal(
        *(kernels.advance(steps[0], 0 * steps[0], *steps[2][2], s) for s in streams)
    )


def test_a_roll_in_follows_what_it_decodes(kernels):
    # The decoder swaps the two states. Action 1 moves to the other state, and pays 10 from state 1.
    moves, paid = np.eye(2)[[[0, 1], [1, 0]]], np.array([[0, 1], [0, 10.0]])
    tables = [sampling_tables(moves, paid, np.ones((2, 2)))] * 2
    eye = np.eye(2, dtype=np.float32)
    decoders = [(eye, np.zeros(2, np.float32), eye[::-1].copy(), False)] * 2
    actions, starts = np.array([[[1, 1], [1, 0]]] * 2, np.int16), np.array([0, 0, 1])
    steps = [("emit_bernoulli", eye)] * 2, tables, decoders, actions
    states, returns = kernels.roll_in(starts, *steps, np.array([0, 1, 1]), kernels.stream(0))
    assert (states.tolist(), returns.tolist()) == ([0, 0, 0], [11, 0, 10])


def test_a_roll_in_with_a_damaged_part_answers_or_refuses(kernels):
    if type(kernels) is _kernels.Kernels:
        pytest.skip("NumPy guards its own memory")
    rng, answered = np.random.default_rng(0), 0

    def damaged(part):
        if isinstance(part, list | tuple):
            place = rng.integers(len(part))
            rest = [damaged(part[place])] if rng.random() < 0.9 else []
            return type(part)([*part[:place], *rest, *part[place + 1 :]])
        if isinstance(part, np.ndarray):
            options = part[1:], part[..., 1:], part[:0], part[None], part + 3, ~(part > 0), -part
            return options[rng.integers(len(options))]
        return [0, -1, 200, None, "emit_coins"][rng.integers(5)]

    for kind in ["gaussian", "coins", "biased"] * 100:
        with contextlib.suppress(ValueError, TypeError, IndexError, RuntimeError):
            kernels.roll_in(*damaged(random_steps(rng, kind, 140, 11)), kernels.stream(0))
            answered += 1
    assert 20 < answered < 250


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("count", [2, 3, 9, 20])
def test_euclidean_decoding_of_bits_is_exact(kernels, dtype, count):
    rng = np.random.default_rng(count)
    bits = rng.integers(2, size=(1000, 70))
    weights, bias = rng.integers(-3, 4, (70, 6)), rng.integers(5, size=6)
    points = bits @ weights + bias
    nearest = np.square(points[:, None] - points[:count]).sum(axis=2).argmin(axis=1)
    arrays = (each.astype(np.float32) for each in (weights, bias, points[:count]))
    np.testing.assert_array_equal(kernels.decode_linear(bits.astype(dtype), *arrays, True), nearest)


def test_k_means_reaches_the_means_from_its_best_start(kernels):
    # From point 0, the draws choose 1 as the second centre in one start, and 10 in the other.
    points, firsts = np.array([[0.0], [1], [2], [10], [12]]), np.array([0, 0])
    draws = np.array([[[1, 1e-3, 1, 1, 1], [1, 1, 1, 1, 2]]])

    def found(starts, steps):
        centres, sizes = kernels.k_means(points, firsts[starts], draws[:, starts], 1e-9, steps)
        return centres[:, 0].tolist(), sizes.tolist()

    assert found([0], 1) == ([0, 6.25], [1, 4])
    assert found([0], 50) == found([0, 1], 1) == ([1, 11], [3, 2])


def test_an_empty_cluster_goes_to_the_origin(kernels):
    centres, sizes = kernels.k_means(np.full((4, 1), 5.0), np.array([2]), np.ones((1, 1, 4)), 0, 3)
    assert (centres.tolist(), sizes.tolist()) == ([[5], [0]], [4, 0])


@pytest.mark.parametrize("kind", ["coins", "biased"])
@pytest.mark.parametrize(("n", "width"), [(5, 3), (131, 64), (1100, 103), (300, 150)])
def test_the_instruction_set_changes_no_roll_in_of_bits(kernels, kind, n, width):
    if type(kernels) is _kernels.Kernels:
        pytest.skip("NumPy draws other numbers")
    steps, plain = random_steps(np.random.default_rng(n), kind, n, width), _baseline.Kernels(1)
    for tables in steps[2][:2]:
        tables[3][:] = 0  # Small tables that pay nothing have a loop of their own.
    np.testing.assert_equal(*(each.roll_in(*steps, each.stream(3)) for each in (kernels, plain)))


def test_many_large_keys_are_numbered_in_order(kernels):
    keys = np.random.default_rng(0).integers(-1, 5000, 20_000) * 2**40
    distinct, places = kernels.number_distinct(keys)
    np.testing.assert_array_equal(distinct, np.unique(keys[keys >= 0]))
    np.testing.assert_array_equal(places, np.where(keys < 0, -1, np.searchsorted(distinct, keys)))
