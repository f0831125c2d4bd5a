"""An ending is a pair of flags, and distinct values stay distinct, all the way to an export."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import pcid_fast as pf
from support import Altered, corridor, needs

FILLER = -21.6


class Cliff(gymnasium.Env):
    """Action 1 ends it from step 1 on. The second observation equals what follows an end."""

    observation_space = spaces.Box(-100, 100, (2, 2), np.float32)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.zeros((2, 2), np.float32), {}

    def step(self, action):
        self.steps += 1
        shown = np.full((2, 2), FILLER if self.steps == 1 else self.steps, np.float32)
        ended = bool(action == 1 and self.steps > 1)
        return shown, float(ended and self.steps == 2), ended, False, {}


def limited():
    return gymnasium.wrappers.TimeLimit(Cliff(), 3)


def test_an_observation_that_equals_the_filler_is_no_ending(tmp_path):
    env = pf.envs.from_gymnasium(Cliff, 4)
    assert np.array_equal(env.filler, np.full((2, 2), FILLER, np.float32))
    pf.AdaptivePCID().start(env).run(100, checkpoint=tmp_path / "c")
    exploration = pf.resume(tmp_path / "c", env)
    model = exploration.run()
    assert exploration.trajectories.lengths.min() == 2
    assert model.verdict.value == 1 and len(model.examples(1, 0)) == 1


@pytest.mark.parametrize("seed", [1, 3, 7])
def test_an_end_that_looks_like_a_running_episode_stays_a_state_apart(seed):
    model = pf.AdaptivePCID(seed=seed).fit(pf.envs.from_gymnasium(Cliff, 4))
    assert model.n_states[:3] == [1, 1, 2] and model.verdict.ok and model.episodes < 5000


def test_a_time_limit_is_a_truncation_and_a_true_end_a_termination(tmp_path, monkeypatch):
    needs("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    exploration = pf.AdaptivePCID().start(pf.envs.from_gymnasium(limited, 4))
    exploration.run(100)
    dataset = exploration.trajectories.to_minari("cliff-v0", limited())
    found = {(len(e), e.actions[-1], e.terminations[-1], e.truncations[-1]) for e in dataset}
    assert found == {(2, 1, True, False), (3, 1, True, True), (3, 0, False, True)}


@pytest.mark.parametrize(
    "values",
    [
        np.array([0, 2**24, 2**24 + 1]),
        np.array([0, 2**62, 2**62 + 1]),
        np.array([0, 1, 1 + 1e-12]),
        np.array([1000, 1e-6, 2e-6], np.float32),
    ],
    ids=["2**24", "2**62", "doubles", "beside an offset"],
)
def test_values_that_single_precision_would_round_are_different_states(values, tmp_path):
    env = Altered(corridor(4, 0, cells=3), lambda x, level: values[x.argmax(axis=1), None])
    pf.AdaptivePCID().fit(env).save(tmp_path / "m")
    model = pf.load(tmp_path / "m")
    states = model.decode(4, values[:, None])
    assert sorted(states) == [0, 1, 2]
    assert [model.examples(4, each).item() for each in states] == values.tolist()


def test_noisy_doubles_are_handed_back_as_they_came():
    seen = []

    def doubles(x, level):
        seen.append(x.astype(float) / 3)
        return seen[-1]

    exploration = pf.AdaptivePCID().start(Altered(corridor(3), doubles))
    exploration.run(200)
    assert np.isin(exploration.trajectories.observations, np.concatenate(seen)).all()


def test_a_first_batch_that_could_not_be_held_is_refused_at_the_first_step():
    env = Altered(corridor(300), lambda x, level: np.zeros((len(x), 100_000), np.float32))
    with pytest.raises(ValueError, match="first batch of 16 episodes would hold"):
        pf.AdaptivePCID().fit(env)
    assert env.stepped == 0


def test_a_maze_past_the_limit_is_refused_before_its_tables_are_made():
    with pytest.raises(ValueError, match="the limit is 33,554,432"):
        pf.envs.visual_maze(10_000, 45)
