import itertools

import numpy as np
import pytest

from pcid_fast._model.dynamics import Dynamics, TransitionCounts


def dynamics_of(counts):
    """From dense counts of shape (levels, states, actions, states), starting in state 0."""
    counts = np.asarray(counts)
    fields = np.nonzero(counts)
    tally = TransitionCounts.of(fields, counts[fields], *np.zeros((2, len(fields[0]))))
    levels, states, actions, _ = counts.shape
    return Dynamics(tally, np.eye(states)[0], [states] * (levels + 1), actions)


def test_counts_skip_unknown_states_and_sum_rewards(kernels):
    states = np.array([[0, 0, 0, 1], [2, 2, -1, 0], [1, 1, 1, 1]])
    actions = np.array([[3, 3, 3, 0], [0, 1, 0, -1]])
    rewards = np.array([[1.0, 2, 4, 8], [16, 32, 64, 128]])
    tally = TransitionCounts(*kernels.count_transitions(states, actions, rewards, 5))
    entries = np.transpose([*tally.fields, tally.counts, tally.reward_sums]).tolist()
    assert entries == [
        [5, 0, 3, 2, 2, 3],
        [5, 1, 0, 0, 1, 8],
        [6, 2, 0, 1, 1, 16],
        [6, 2, 1, 1, 1, 32],
    ]


def test_reaching_policy_takes_the_likelier_of_two_routes(kernels):
    first = [[[1, 9], [10, 0]], [[0, 0], [0, 0]]]
    second = [[[5, 5], [10, 0]], [[10, 0], [2, 8]]]
    dynamics = dynamics_of([first, second])
    cover = dynamics.cover(kernels, 2)
    assert dynamics.reach(cover) == pytest.approx([1, 0.9 * 0.8 + 0.1 * 0.5])
    assert cover.actions[:, 1].tolist() == [[0, 0], [0, 1]]
    assert cover.advantages[1, 1].ravel() == pytest.approx([0, -0.5 / 0.8, -1, 0])


def test_a_tie_within_rounding_goes_to_the_lowest_action(kernels):
    dynamics = dynamics_of([[[[1], [1], [1]]]])
    assert dynamics.best_plan(kernels, np.array([[[0, 0.3, 0.1 + 0.2]]])).actions.item() == 1


def test_an_untried_action_has_a_zero_row_and_is_no_escape_from_costs(kernels):
    dynamics = dynamics_of([[[[0], [1]]], [[[0], [1]]]])
    assert dynamics.dense(0).tolist() == [[[0], [1]]]
    plan = dynamics.best_plan(kernels, np.array([[[0, -1.0]], [[0, -0.5]]]))
    assert plan.actions.ravel().tolist() == [1, 1]


@pytest.mark.parametrize("seed", range(12))
def test_no_policy_beats_the_planner(kernels, seed):
    rng = np.random.default_rng(seed)
    levels, states, actions = [(3, 2, 3), (3, 3, 2), (2, 2, 4)][seed % 3]
    counts = rng.integers(0, 3, (levels, states, actions, states))
    counts[..., 0] += counts.sum(axis=3) == 0
    chances = counts / counts.sum(axis=3, keepdims=True)
    rewards = rng.normal(size=(levels, states, actions))

    def outcome(policy):
        occupancy, value = np.eye(states)[0], 0
        for level, chosen in enumerate(np.reshape(policy, (levels, states))):
            value += occupancy @ rewards[level, range(states), chosen]
            occupancy = occupancy @ chances[level, range(states), chosen]
        return [value, *occupancy]

    policies = itertools.product(range(actions), repeat=levels * states)
    best = np.max([outcome(policy) for policy in policies], axis=0)
    dynamics = dynamics_of(counts)
    plan, cover = dynamics.best_plan(kernels, rewards), dynamics.cover(kernels, levels)
    assert [*dynamics.reach(plan), *dynamics.reach(cover)] == pytest.approx(best)
    assert outcome(plan.actions[:, 0])[0] == pytest.approx(best[0])
    for state in range(states):
        assert outcome(cover.actions[:, state])[1 + state] == pytest.approx(best[1 + state])


@pytest.mark.parametrize("large", [9, 100_000])
def test_distinct_keys_are_numbered_in_order(kernels, large):
    distinct, places = kernels.number_distinct(np.array([large, -1, 0, 4, large, -3]))
    assert (list(distinct), list(places)) == ([0, 4, large], [2, -1, 0, 1, 2, -1])


@pytest.mark.parametrize("offset", [0.01, 0.5, 0.99])
def test_actions_are_dealt_exactly_and_the_rest_follow_the_plan(kernels, offset):
    states = np.random.default_rng(0).permutation(np.repeat([0, 1, 2, -1, 7], [8, 3, 5, 4, 6]))
    needs = np.array([[30.0, 0, 10], [0, 0, 0], [2, 0, 1]])
    planned, order = np.ones(len(states), np.int64), np.arange(len(states))
    actions = kernels.deal_actions(states, planned, needs, 0 * needs, order, offset)[0]
    counts = [list(np.bincount(actions[states == s], minlength=3)) for s in (0, 1, 2, -1, 7)]
    assert counts == [[6, 0, 2], [0, 3, 0], [2, 2, 1], [0, 4, 0], [2, 2, 2]]


def test_the_pool_is_dealt_in_the_given_order_and_counted_off(kernels):
    states, planned, pool = (
        np.array([0, 0, 0, 1]),
        np.zeros(4, np.int64),
        np.array([[0.0, 1], [0, 3]]),
    )
    actions, left = kernels.deal_actions(
        states, planned, 0 * pool, pool, np.array([2, 0, 3, 1]), 0.5
    )
    assert (actions.tolist(), left.tolist()) == ([0, 0, 1, 1], [[0, 0], [0, 2]])
    assert pool.tolist() == [[0, 1], [0, 3]]


def test_each_task_may_have_rewards_of_its_own(kernels):
    rng = np.random.default_rng(0)
    dynamics, rewards = dynamics_of(rng.integers(1, 4, (4, 3, 2, 3))), rng.random((4, 3, 2, 5))
    together = dynamics.steer(kernels, rewards, np.ones((4, 3)), True)
    for task in range(5):
        alone = dynamics.best_plan(kernels, rewards[..., task])
        assert together.values[task] == pytest.approx(alone.values[0])
        assert together.advantages[:, task] == pytest.approx(alone.advantages[:, 0], abs=1e-6)
        assert np.array_equal(together.actions[:, task], alone.actions[:, 0])


def test_the_likeliest_path_is_one_path_and_not_their_sum(kernels):
    first = [[[1, 9], [2, 8]], [[0, 0], [0, 0]]]
    second = [[[10, 0], [5, 5]], [[3, 7], [0, 0]]]
    dynamics, starts = dynamics_of([first, second]), np.array([[1, 0], [0, 0], [0, 0]])
    paths = dynamics.likeliest_paths(kernels, starts, dynamics.probabilities)
    assert paths == pytest.approx(np.array([[1, 0], [0.2, 0.9], [0.27, 0.63]]))
    assert dynamics.spread_forward(kernels, starts, 0.6).tolist() == [[1, 0], [0, 1], [0, 1]]


@pytest.mark.parametrize("largest", [1, 63, 64, 65, 5000, 2**40])
def test_numbering_agrees_with_sorting(kernels, largest):
    keys = np.random.default_rng(0).integers(largest + 1, size=500)
    for found, known in zip(
        kernels.number_distinct(keys), np.unique(keys, False, True), strict=True
    ):
        assert np.array_equal(found, known)
