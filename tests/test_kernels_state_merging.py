"""State merging, on histories of automata that are known."""

import numpy as np
import pytest

from pcid_fast import _kernels
from pcid_fast._adaptive.inference.prefix_tree import PrefixTree
from support import episodes_of

RING = (np.arange(5)[:, None] + [0, 1]) % 5
"""Action 0 stays, and action 1 goes round."""
MARKED = np.array([1, 0, 0, 0, 0])


def walks(moves, n, horizon, slip=0.0, seed=0):
    rng = np.random.default_rng(seed)
    actions, states = rng.integers(moves.shape[1], size=(n, horizon)), [np.zeros(n, int)]
    for each in actions.T:
        states.append(np.where(rng.random(n) < slip, states[-1], moves[states[-1], each]))
    return np.transpose(states), actions


def tree_of(kernels, symbols, actions, rewards=0.0):
    rewards = np.broadcast_to(rewards, actions.shape)
    return PrefixTree.of(kernels, episodes_of(actions, rewards), symbols)


def merged(tree):
    return tree.merged(fallible=False)[0][tree.nodes]


def are_the_same_states(first, second):
    pairs = np.unique(np.c_[first.ravel(), second.ravel()], axis=0)
    return len(pairs) == len(np.unique(first)) == len(np.unique(second))


def test_it_counts_round_a_ring_with_one_mark(kernels):
    states, actions = walks(RING, 40, 14)
    assert are_the_same_states(merged(tree_of(kernels, MARKED[states], actions)), states)


def test_a_reward_alone_tells_states_apart(kernels):
    states, actions = walks(RING, 60, 14)
    tree = tree_of(kernels, 0 * states, actions, MARKED[states[:, :-1]] * 1.0)
    assert are_the_same_states(merged(tree), states)


@pytest.mark.parametrize("slip", [0, 0.3])
def test_symbols_that_show_the_state_are_not_divided(kernels, slip):
    states, actions = walks(RING, 150, 8, slip)
    assert are_the_same_states(merged(tree_of(kernels, states, actions)), states)


def test_a_reward_that_only_decays_makes_no_states(kernels):
    states, actions = walks(RING, 60, 14)
    rewards = MARKED[states[:, :-1]] * np.linspace(1, 0.1, 14)
    assert are_the_same_states(merged(tree_of(kernels, states, actions, rewards)), states)


@pytest.mark.parametrize("seed", range(4))
def test_a_deterministic_automaton_repeats_every_episode_that_it_was_made_from(kernels, seed):
    rng = np.random.default_rng(seed)
    states, actions = walks(rng.integers(12, size=(12, 3)), 10, 8, seed=seed)
    symbols = rng.integers(2, size=12)[states]
    found = merged(tree_of(kernels, symbols, actions))
    steps = np.c_[
        found[:, :-1].ravel(), actions.ravel(), found[:, 1:].ravel(), symbols[:, 1:].ravel()
    ]
    assert len(np.unique(steps, axis=0)) == len(np.unique(steps[:, :2], axis=0))
    assert found.max() < 20


@pytest.mark.parametrize("slip", [0, 0.1])
def test_every_backend_merges_alike(kernels, slip):
    states, actions = walks(RING, 120, 10, slip)
    own, reference = (
        tree_of(each, states % 2, actions, MARKED[states[:, :-1]] * 1.0).merged(fallible=False)
        for each in (kernels, _kernels.select("numpy"))
    )
    np.testing.assert_array_equal(own[0], reference[0])
    np.testing.assert_allclose(own[1], reference[1], atol=1e-6)
