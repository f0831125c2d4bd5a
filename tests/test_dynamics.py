"""Each stage that works on counts, with episodes whose tables are known."""

import math

import numpy as np
import pytest

from pcid_fast._dynamics import lookalikes, needs, steering
from pcid_fast._dynamics.dependence import dependence, log_rising
from pcid_fast._dynamics.latent import LatentMDP
from pcid_fast._dynamics.sharing import find_eras, rewards_vary
from pcid_fast._dynamics.siblings import joined_siblings
from pcid_fast._dynamics.steps import Steps
from pcid_fast._model.dynamics import Dynamics, Tally

HORIZON = 6


def walk(context, move, reward=lambda level, states: 0, n=600):
    """Random episodes among three states. Returns their counts and their steps."""
    actions, labels = context.rng.integers(2, size=(n, HORIZON)), np.zeros((n, HORIZON + 1), int)
    labels[:, 0], rewards = np.arange(n) % 3, np.zeros((n, HORIZON))
    for level in range(HORIZON):
        labels[:, level + 1] = move(level, labels[:, level], actions[:, level])
        rewards[:, level] = reward(level, labels[:, level])
    fields = np.tile(np.arange(HORIZON), n), labels[:, :-1], actions, labels[:, 1:]
    totals = np.ones(actions.size, int), rewards.ravel(), rewards.ravel() ** 2
    tally = Tally.of([each.ravel() for each in fields], *totals)
    return Dynamics(tally, np.ones(3) / 3, [3] * (HORIZON + 1), 2), Steps.of(labels, actions, 10**6)


def onward(level, states, actions):
    return (states + actions) % 3


def test_log_rising_agrees_with_the_gamma_function():
    for start, steps in ((0.01, 1), (0.5, 7), (40, 1000)):
        expected = math.lgamma(start + steps) - math.lgamma(start)
        assert log_rising(start, np.array(steps)) == pytest.approx(expected, abs=2e-4)


def test_dependence_is_found_within_cells_and_not_through_them(context):
    cells, cause, coin = context.rng.integers(2, size=(3, 2000))
    assert dependence(context.kernels, cells, [cause], cause ^ cells, 0) > 1000
    assert dependence(context.kernels, cells, [cells & cause], cells & coin, 0) < 3


@pytest.mark.parametrize(
    ("odd_levels", "eras"),
    [([], [0] * 6), ([2], [0, 0, 1, 0, 0, 0]), ([3, 4, 5], [0, 0, 0, 1, 1, 1])],
)
def test_levels_share_a_table_unless_they_differ(context, odd_levels, eras):
    def move(level, states, actions):
        slips = context.rng.random(len(states)) < 0.2
        return (states + (actions ^ slips ^ (level in odd_levels))) % 3

    dynamics, steps = walk(context, move)
    assert find_eras(context, dynamics.tally, steps, HORIZON).tolist() == eras


def test_only_a_reward_that_depends_on_the_level_is_kept_apart(context):
    def reward(level, states):
        return (states == 0) * (level == 5) + (states == 1) * context.rng.random(len(states))

    varies = rewards_vary(context.tuning, walk(context, onward, reward)[0])
    assert varies.tolist() == [[True, True], [False, False], [False, False]]


def test_sharing_adds_up_the_visits_and_leaves_each_levels_own(context):
    own = walk(context, onward)[0]
    mdp = LatentMDP(context.tuning, own, np.array([0, 0, 1, 0, 0, 0]), True, True)
    assert mdp.shared.visits.sum(axis=(1, 2)).tolist() == [3000, 3000, 600, 3000, 3000, 3000]
    assert own.visits.sum(axis=(1, 2)).tolist() == [600] * 6


@pytest.mark.parametrize(("pays", "joined"), [(0, [0, 1, 1]), (1, [0, 1, 2])])
def test_twins_are_joined_unless_one_pays_more(context, pays, joined):
    def move(level, states, actions):
        return actions * context.rng.integers(1, 3, len(states))

    dynamics = walk(context, move, lambda level, states: pays * (states == 2))[0]
    assert lookalikes.by_level(context.tuning, dynamics)[3].tolist() == joined
    assert (
        lookalikes.at_all_levels(context.tuning, dynamics.tally, np.full(3, 200), 2).tolist()
        == joined
    )


@pytest.mark.parametrize(("fewest", "groups"), [(1, [0, 0, 1, 1, 1]), (3, [0, 0, 1, 1, 2])])
def test_the_outcomes_of_one_pair_are_joined_and_then_theirs(fewest, groups):
    entries = [(0, 0, 0, 0, 5), (0, 0, 0, 1, 5), (0, 0, 1, 2, 5), (0, 1, 1, 3, 5), (0, 1, 1, 4, 1)]
    *fields, counts = np.array(entries).T
    assert joined_siblings(Tally.of(fields, counts, counts, counts), 5, fewest).tolist() == groups


def fork(context, lucky):
    """Action 1 reaches state 1 three times in ten, and action 1 is untried there."""
    entries = [(0, 0, 0, 0, 10), (0, 0, 1, 0, 7), (0, 0, 1, 1, 3), (1, 0, 0, 0, 9), (1, 0, 1, 0, 8)]
    *fields, counts = np.array([*entries, (1, 1, 0, 0, 3)]).T
    paid = np.array([0, 0, 0, 0, 0, 3.0]) if not lucky else np.array([0, 0, 0, 3, 3, 1.0])
    own = Dynamics(Tally.of(fields, counts, paid, paid), np.ones(1), [1, 2, 1], 2)
    return LatentMDP(context.tuning, own, np.arange(2), False, False)


def test_episodes_are_steered_to_the_untried_pair(context):
    mdp = fork(context, lucky=False)
    need = needs.at_each_level(mdp, 1)
    assert need.visits[1].tolist() == [[0, 0], [0, 1]]
    assert steering.chance_of_use(context, mdp, need) == pytest.approx(0.3)
    request = steering.toward(context, mdp, need, 16, False)
    assert (request.level, set(request.plan.actions[0, :, 0])) == (1, {1})


def test_there_is_doubt_only_where_chance_could_change_the_plan(context):
    assert steering.value_and_doubt(context, fork(context, False), False)[:2] == pytest.approx(
        (0.3, 0)
    )
    assert steering.value_and_doubt(context, fork(context, True), False)[1] > 0
