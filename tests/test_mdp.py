"""Counts and ties, from episodes whose tables are known."""

import numpy as np
import pytest

from pcid_fast._adaptive.mdp import CountedMDP
from pcid_fast._model.dynamics import TransitionCounts
from support import episodes_of

HORIZON = 6


def walk(context, move, reward=lambda level, states: 0, n=600):
    """Random episodes among three states, and their MDP."""
    actions, labels = context.rng.integers(2, size=(n, HORIZON)), np.zeros((n, HORIZON + 1), int)
    labels[:, 0], rewards = np.arange(n) % 3, np.zeros((n, HORIZON))
    for level in range(HORIZON):
        labels[:, level + 1] = move(level, labels[:, level], actions[:, level])
        rewards[:, level] = reward(level, labels[:, level])
    episodes, sizes = episodes_of(actions, rewards), (3,) * (HORIZON + 1)
    mdp = CountedMDP.empty(episodes, None)
    return episodes, mdp.relabelled(context.kernels, episodes, labels.astype(np.int16), sizes)


def onward(level, states, actions):
    return (states + actions) % 3


@pytest.mark.parametrize(
    ("odd_levels", "ties", "visits"),
    [
        ([], [0] * 6, [3600] * 6),
        ([2], [0, 0, 1, 0, 0, 0], [3000, 3000, 600, 3000, 3000, 3000]),
        ([3, 4, 5], [0, 0, 0, 1, 1, 1], [1800] * 6),
    ],
)
def test_levels_pool_their_visits_unless_they_differ(context, odd_levels, ties, visits):
    def move(level, states, actions):
        slips = context.rng.random(len(states)) < 0.2
        return (states + (actions ^ slips ^ (level in odd_levels))) % 3

    mdp = walk(context, move)[1].retied(context.kernels, 0)
    assert mdp.ties.tolist() == ties
    assert mdp.pooled.visits.sum(axis=(1, 2)).tolist() == visits
    assert mdp.own.visits.sum(axis=(1, 2)).tolist() == [600] * 6
    assert mdp.randomness == pytest.approx(2 * 0.2 * 0.8, abs=0.04)


def test_only_a_reward_that_depends_on_the_level_is_kept_apart(context):
    def reward(level, states):
        return (states == 0) * (level == 5) + (states == 1) * context.rng.random(len(states))

    varies = walk(context, onward, reward)[1].rewards_vary
    assert varies.tolist() == [[True, True], [False, False], [False, False]]


@pytest.mark.parametrize("level", [0, 3, HORIZON])
def test_changing_one_levels_labels_gives_the_counts_of_starting_again(context, level):
    episodes, mdp = walk(context, onward, lambda level, states: states)
    labels = mdp.labels.copy()
    labels[::3, level] = context.rng.integers(-1, 3, 200)
    changed, fresh = (
        each.relabelled(context.kernels, episodes, labels, mdp.n_states).transitions
        for each in (mdp, CountedMDP.empty(episodes, None))
    )
    np.testing.assert_equal(changed.columns, fresh.columns)
    assert fresh.counts.sum() == ((labels[:, 1:] >= 0) & (labels[:, :-1] >= 0)).sum()


def test_agreement_is_the_chance_of_the_same_outcome_twice():
    fields = [np.array(each) for each in ([0] * 4, [0] * 4, [0, 0, 1, 1], [0, 1, 0, 1])]
    counted = TransitionCounts.of(fields, np.full(4, 10), np.zeros(4), np.zeros(4))
    assert counted.mean_agreement() == pytest.approx(9 / 19)
