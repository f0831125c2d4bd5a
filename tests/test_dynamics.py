"""Each stage that works on counts, with episodes whose tables are known."""

from dataclasses import replace

import numpy as np
import pytest
from pcid_fast._adaptive.emissions.exact import Exact
from pcid_fast._adaptive.knowledge import Knowledge
from pcid_fast._adaptive.latent import LatentMDP
from pcid_fast._adaptive.proposers import twins
from pcid_fast._adaptive.proposers.sharing import find_eras, rewards_vary

from pcid_fast._adaptive import needs, steering
from pcid_fast._model.dynamics import Dynamics, TransitionCounts

HORIZON = 6


def walk(context, move, reward=lambda level, states: 0, n=600):
    """Random episodes among three states. Returns what is known of them."""
    actions, labels = context.rng.integers(2, size=(n, HORIZON)), np.zeros((n, HORIZON + 1), int)
    labels[:, 0], rewards = np.arange(n) % 3, np.zeros((n, HORIZON))
    for level in range(HORIZON):
        labels[:, level + 1] = move(level, labels[:, level], actions[:, level])
        rewards[:, level] = reward(level, labels[:, level])
    known = Knowledge.of_nothing(HORIZON, 2)
    lengths = np.full(n, HORIZON)
    episodes = replace(known.episodes, actions=actions, rewards=rewards, lengths=lengths)
    known = replace(known, episodes=episodes, emissions=Exact(3), labels=labels.astype(np.int16))
    return known.recounted(context.kernels)


def onward(level, states, actions):
    return (states + actions) % 3


@pytest.mark.parametrize(
    ("odd_levels", "eras"),
    [([], [0] * 6), ([2], [0, 0, 1, 0, 0, 0]), ([3, 4, 5], [0, 0, 0, 1, 1, 1])],
)
def test_levels_share_a_table_unless_they_differ(context, odd_levels, eras):
    def move(level, states, actions):
        slips = context.rng.random(len(states)) < 0.2
        return (states + (actions ^ slips ^ (level in odd_levels))) % 3

    known = walk(context, move)
    assert find_eras(context.kernels, known.transitions, known.steps, HORIZON).tolist() == eras


def test_only_a_reward_that_depends_on_the_level_is_kept_apart(context):
    def reward(level, states):
        return (states == 0) * (level == 5) + (states == 1) * context.rng.random(len(states))

    varies = rewards_vary(walk(context, onward, reward).dynamics)
    assert varies.tolist() == [[True, True], [False, False], [False, False]]


def test_sharing_adds_up_the_visits_and_leaves_each_levels_own(context):
    own = walk(context, onward).dynamics
    mdp = LatentMDP(context.kernels, own, np.array([0, 0, 1, 0, 0, 0]), True, True, False)
    assert mdp.shared.visits.sum(axis=(1, 2)).tolist() == [3000, 3000, 600, 3000, 3000, 3000]
    assert own.visits.sum(axis=(1, 2)).tolist() == [600] * 6


@pytest.mark.parametrize(("pays", "joined"), [(0, [0, 1, 1]), (1, [0, 1, 2])])
def test_twins_are_joined_unless_one_pays_more(context, pays, joined):
    def move(level, states, actions):
        return actions * context.rng.integers(1, 3, len(states))

    known = walk(context, move, lambda level, states: pays * (states == 2))
    assert twins.by_level(context.kernels, known)[3].tolist() == joined
    assert twins.at_all_levels(context.kernels, known).tolist() == joined


def fork(context, lucky):
    """Action 1 reaches state 1 three times in ten, and action 1 is untried there."""
    entries = [(0, 0, 0, 0, 10), (0, 0, 1, 0, 7), (0, 0, 1, 1, 3), (1, 0, 0, 0, 9), (1, 0, 1, 0, 8)]
    *fields, counts = np.array([*entries, (1, 1, 0, 0, 3)]).T
    paid = np.array([0, 0, 0, 0, 0, 3.0]) if not lucky else np.array([0, 0, 0, 3, 3, 1.0])
    own = Dynamics(TransitionCounts.of(fields, counts, paid, paid), np.ones(1), [1, 2, 1], 2)
    return LatentMDP(context.kernels, own, np.arange(2), False, False, False)


def test_episodes_are_steered_to_the_untried_pair(context):
    mdp = fork(context, lucky=False)
    need = needs.short_of(mdp, 0, 1)
    assert need.by_level[1].tolist() == [[0, 0], [0, 1]]
    assert steering.chance_of_use(mdp, need) == pytest.approx(0.3)
    request = steering.toward(context, mdp, need, 16)
    assert (request.level, set(request.plan.actions[0, :, 0])) == (1, {1})


def test_there_is_doubt_only_where_chance_could_change_the_plan(context):
    assert fork(context, False).value == pytest.approx(0.3)
    assert steering.doubt(context, fork(context, False))[0] == pytest.approx(0)
    assert steering.doubt(context, fork(context, True))[0] > 0
