"""Prefix trees, and paths through small automata whose answers can be enumerated."""

import itertools

import numpy as np
import pytest


def test_a_prefix_tree_shares_histories_and_stops_at_a_doubt(kernels):
    symbols = np.array([[1, 0, 0], [1, 0, 2], [0, -1, 0], [1, 0, 0]])
    actions = np.array([[1, 0], [1, 0], [0, 0], [0, 1]], np.int16)
    nodes, *steps = kernels.prefix_tree(symbols, actions)
    assert nodes.tolist() == [[2, 4, 6], [2, 4, 7], [1, -1, -1], [2, 3, 5]]
    assert np.array(steps).tolist() == [
        [0, 0, 0, 2, 2, 3, 4, 4],
        [0, 0, 0, 0, 1, 1, 0, 0],
        [0, 0, 1, 0, 0, 0, 0, 2],
        [0, 0, 0, 1, 1, 2, 2, 2],
    ]


def test_two_visits_share_a_node_just_when_they_share_a_history(kernels):
    rng = np.random.default_rng(0)
    symbols, actions = rng.integers(2, size=(200, 5)), rng.integers(3, size=(200, 4), dtype="i2")
    nodes = kernels.prefix_tree(symbols, actions)[0]
    for level, own in enumerate(nodes.T):
        histories = np.c_[symbols[:, : level + 1], actions[:, :level]]
        assert np.array_equal(own[:, None] == own, (histories[:, None] == histories).all(axis=2))


def test_a_shortest_path_takes_the_cheap_detour_from_the_nearest_start(kernels):
    steps = [
        (-1, 0, 1),
        (0, 2, 5),
        (0, 1, 1),
        (1, 2, 3),
        (1, 2, 2),
        (-1, 3, 1),
        (3, 4, 1),
        (2, 4, 1),
    ]
    sources, targets, costs = np.transpose(steps)
    totals, last_steps = kernels.shortest_paths(sources, targets, costs * 1.0, 6)
    assert totals.tolist() == [0, 1, 3, 0, 1, np.inf]
    assert last_steps.tolist() == [-1, 2, 4, -1, 6, -1]


@pytest.mark.parametrize("seed", range(5))
def test_no_walk_gains_more_than_the_best(kernels, seed):
    rng = np.random.default_rng(seed)
    targets, (gains, discounts) = rng.integers(-1, 5, (5, 3)), rng.random((2, 5, 3))

    def gained(state, actions):
        if state < 0 or not len(actions):
            return 0
        pair = state, actions[0]
        return gains[pair] + discounts[pair] * gained(targets[pair], actions[1:])

    begun = np.tile([2, -1, -1, -1, -1], (5, 1))
    walks = kernels.best_walks(targets, gains, discounts, np.arange(5), begun, np.inf)
    for state, walk in enumerate(walks):
        best = max(gained(state, each) for each in itertools.product(range(3), repeat=4))
        assert walk[0] == 2 and gained(state, walk[1:]) == pytest.approx(best)


def test_a_walk_stops_once_it_has_gained_enough(kernels):
    tables = np.zeros((1, 2), int), np.array([[0.0, 1]]), np.ones((1, 2))
    walks = kernels.best_walks(*tables, np.array([0, -1]), np.full((2, 4), -1), 2)
    assert walks.tolist() == [[1, 1, -1, -1], [-1] * 4]
