"""The explorers and the rule for stopping, on counts that the tests make up."""

from dataclasses import replace

import numpy as np
import pytest

from pcid_fast._adaptive.exploration.access_sequences import AccessSequences
from pcid_fast._adaptive.exploration.choosing import next_request
from pcid_fast._adaptive.exploration.counts import Counts, Shortfall
from pcid_fast._adaptive.exploration.novelty import familiarity
from pcid_fast._adaptive.exploration.posterior import PosteriorSampling
from pcid_fast._adaptive.exploration.protocol import Situation
from pcid_fast._adaptive.graph import UNMERGED, TransitionGraph
from pcid_fast._adaptive.mdp import CountedMDP
from pcid_fast._model.automaton import START, Automaton
from pcid_fast._model.dynamics import TransitionCounts
from test_mdp import onward, walk


def fork(lucky=False, episodes=20):
    """Action 1 reaches state 1 three times in ten, and action 1 is untried there."""
    entries = [(0, 0, 0, 0, 10), (0, 0, 1, 0, 7), (0, 0, 1, 1, 3), (1, 0, 0, 0, 9), (1, 0, 1, 0, 8)]
    *fields, counts = np.array([*entries, (1, 1, 0, 0, 3)]).T
    paid = np.array([0, 0, 0, 3, 3, 1.0]) if lucky else np.array([0, 0, 0, 0, 0, 3.0])
    counted, labels = TransitionCounts.of(fields, counts, paid, paid), np.zeros((20, 3), np.int16)
    mdp = CountedMDP(labels, (1, 2, 1), 2, np.arange(2), False, False, counted)
    return Situation(mdp, np.zeros((episodes, 2)), epsilon=0.1)


def test_episodes_are_steered_to_the_untried_pair(context):
    short = Shortfall.of(fork().mdp, 1)
    assert short.by_level[1].tolist() == [[0, 0], [0, 1]]
    assert short.chance(context.kernels, fork().mdp) == pytest.approx(0.3)
    request = Counts(context, fork()).request(16, 16)
    assert (request.level, set(request.plan.actions[0, :, 0])) == (1, {1})


def test_a_state_that_is_harder_to_reach_than_epsilon_is_neglected(context):
    assert not Counts(context, replace(fork(), epsilon=0.25)).satisfied
    assert Counts(context, replace(fork(), epsilon=0.35)).satisfied


def test_the_need_is_one_visit_unless_there_is_noise_or_a_bound_to_keep(context):
    episodes, mdp = walk(context, onward)
    exact = Situation(mdp, episodes.actions, epsilon=0.1)
    situations = exact, replace(exact, min_support=4), replace(exact, confidence=0.95)
    assert [Counts(context, each).need for each in situations] == [1, 10, 29]


def test_a_pair_that_is_known_at_other_levels_is_still_tried_at_each(context):
    mdp = walk(context, onward)[1]
    short = Shortfall.of(replace(mdp, transitions=mdp.transitions.without(range(2, 3))), 10)
    assert (short.anywhere.sum(), short.by_level.sum(axis=(1, 2)).tolist()) == (
        0,
        [0, 0, 6, 0, 0, 0],
    )


def test_there_is_regret_only_where_chance_could_change_the_plan(context):
    assert PosteriorSampling(context, fork()).regret == pytest.approx(0)
    assert PosteriorSampling(context, fork(lucky=True)).regret > 0


@pytest.mark.parametrize(
    ("episodes", "discovered_at", "stops"), [(400, 0, False), (600, 0, True), (600, 500, False)]
)
def test_it_stops_only_well_after_the_last_discovery(context, episodes, discovered_at, stops):
    played, mdp = walk(context, onward, lambda level, states: states == 2, episodes)
    situation = Situation(mdp, played.actions, 0.1, discovered_at=discovered_at)
    assert (next_request(context, situation, 1, 50) is None) == stops


def test_a_need_that_stays_unmet_is_given_up(context):
    assert next_request(context, fork(episodes=2600), 1, 50)
    assert next_request(context, fork(episodes=2700), 1, 50) is None


def test_access_sequences_lead_to_the_end_of_a_chain(context):
    # Action 1 leads on through states 0 to 3, and action 0 back to 0. Nothing is tried in the last.
    steps = np.array([(START, 0, 0), *((s, a, a * (s + 1)) for s in range(3) for a in range(2))]).T
    counts = np.full(7, 50.0)
    automaton = Automaton.of_steps(*steps, steps[2], counts, 4)
    graph = TransitionGraph(automaton, counts, np.full(7, UNMERGED), np.zeros(7), 5, 2)
    explorer = AccessSequences(context, graph, replace(fork(), actions=np.zeros((20, 5), int)))
    script, states = explorer.request(100, 100).divert, np.zeros(100, np.int64)
    for level in range(3):
        states = script(level, states, states) * (states + 1)
    assert not explorer.satisfied and np.mean(states == 3) > 0.9


def test_an_observation_with_something_new_is_rarer_than_one_that_rearranges(context):
    rows = np.array([[0, 0, 0], [0, 1, 0], [1, 0, 0], [1, 1, 0], [1, 1, 7]], np.float32)
    assert familiarity(context.rng, rows).tolist() == [2, 2, 2, 3, 1]
