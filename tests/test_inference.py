"""The kinds of inference and the choice among them, on symbols that the tests make up."""

from dataclasses import dataclass

import numpy as np
import pytest

import pcid_fast as pf
from pcid_fast._adaptive.inference import choosing
from pcid_fast._adaptive.inference.finite_memory import FiniteMemory
from pcid_fast._adaptive.symbols import Symbols
from pcid_fast._model.automaton import START, Automaton
from support import assert_same_model, episodes_of
from test_kernels_state_merging import MARKED, RING, are_the_same_states, walks


def chosen(tools, labels, actions, complete=True, **traits):
    episodes = episodes_of(actions, 0.0 * actions)
    symbols = Symbols(labels, (labels.max() + 1,) * labels.shape[1], **traits)
    choice = choosing.InferenceChoice.start(tools, symbols, episodes)
    return choice.updated(tools, symbols, episodes, False, False, lambda: complete)


@pytest.mark.parametrize("slip", [0, 0.3])
def test_symbols_that_are_the_states_get_the_table(tools, slip):
    states, actions = walks(RING, 300, 12, slip)
    choice = chosen(tools, states, actions)
    assert choice.challenger is None and np.array_equal(choice.current.mdp.labels, states)


def test_symbols_that_hide_the_states_get_an_automaton(tools):
    states, actions = walks(RING, 300, 12)
    found = chosen(tools, MARKED[states], actions).current
    assert are_the_same_states(found.mdp.labels, states)
    assert sorted(found.symbols_of(0)) == sorted(MARKED) and found.graph is not None


def test_symbols_that_hide_the_states_of_a_slippery_ring_get_an_hmm(tools):
    states, actions = walks(RING, 600, 12, 0.1)
    found = chosen(tools, MARKED[states], actions).current
    assert sorted(found.emissions) == sorted(MARKED) and found.graph is None


@pytest.mark.parametrize("doubt", [{"provisional": True}, {"complete": False}], ids=str)
def test_symbols_that_may_be_incomplete_are_not_made_up_for_by_memory(tools, doubt):
    states, actions = walks(RING, 300, 12)
    assert chosen(tools, MARKED[states], actions, **doubt).challenger is None


def test_too_many_symbols_for_one_numbering_are_numbered_by_level(tools):
    labels = np.arange(4500).reshape(3, 1500).T.copy()
    table = chosen(tools, labels, np.zeros((1500, 2), int)).table
    assert table.mdp.n_states == (1500,) * 3
    np.testing.assert_array_equal(table.symbols_of(2)[table.mdp.labels[:, 2]], labels[:, 2])


@dataclass(frozen=True, eq=False)
class FirstSymbol(FiniteMemory):
    """A new kind, in full: the state is the present symbol and the episode's first."""

    @classmethod
    def proposed(cls, tools, sample, before):
        labels, size, episodes = sample.symbols.labels, sample.symbols.sizes[0], sample.episodes
        pairs, states = np.unique(labels[:, :1] * size + labels, return_inverse=True)
        states = states.reshape(labels.shape)
        sources = np.pad(states[:, :-1], ((0, 0), (1, 0)), constant_values=START)
        steps = np.stack([sources, np.pad(episodes.actions, ((0, 0), (1, 0))), states], axis=2)
        steps, counts = np.unique(steps.reshape(-1, 3), axis=0, return_counts=True)
        automaton = Automaton.of_steps(*steps.T, pairs[steps[:, 2]] % size, counts, size)
        return cls(sample.counted(states, len(pairs)), sample.evidence_for(states), automaton)

    def updated(self, tools, sample):
        return self.proposed(tools, sample, self)


def test_a_new_kind_takes_one_class_and_one_line(monkeypatch, tmp_path):
    monkeypatch.setattr(choosing, "CHALLENGERS", (FirstSymbol,))
    # A cue, and then a second symbol. The last action must name the cue.
    rewards = np.zeros((2, 4, 2))
    rewards[1, 2:] = np.eye(2)
    moves, shown = np.eye(4)[np.tile([2, 3, 2, 3], (2, 1)).T], np.eye(3)[[0, 1, 2, 2]]
    env = pf.envs.BlockMDP(
        [moves] * 2, rewards, [0.5, 0.5, 0, 0], pf.envs.GaussianEmission(shown, 0)
    )
    pf.AdaptivePCID().start(env).run(200, checkpoint=tmp_path / "c")
    (model := pf.resume(tmp_path / "c", env).run()).save(tmp_path / "m")
    assert_same_model(model, pf.AdaptivePCID().fit(env))
    assert pf.evaluation.policy_value(pf.load(tmp_path / "m").plan(), env, episodes=200) == 1
