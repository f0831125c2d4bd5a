"""Minari's data sets, as they are really recorded."""

from functools import partial

import gymnasium
import minari
import numpy as np
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer

import pcid_fast as pf
from support import kinds

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:minari")


class Fork(gymnasium.Env):
    """Action 0 at the start pays 0.5 and ends. Action 1 leads down a corridor to 1 at step 6."""

    observation_space, action_space = spaces.Discrete(8), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.place = 0
        return self.look(), {}

    def step(self, action):
        self.place = 7 if self.place == action == 0 else self.place + 1
        return self.look(), {6: 1.0, 7: 0.5}.get(self.place, 0.0), self.place >= 6, False, {}

    def look(self):
        return self.place


class DrawnFork(Fork):
    observation_space = spaces.Box(0, 255, (32, 32, 3), np.uint8)

    def look(self):
        picture = np.random.default_rng(0).integers(60, 200, (32, 32, 3), np.uint8)
        picture[14:16, 4 * self.place : 4 * self.place + 2] = 255, 0, 0
        return picture


def episodes(env, n, most_steps=lambda rng: 99):
    rng = np.random.default_rng(0)
    for _ in range(n):
        seen, rows = [env.reset()[0]], []
        for action in rng.integers(2, size=most_steps(rng)):
            observation, reward, ended, _, _ = env.step(action)
            seen.append(observation)
            rows.append((action, reward, ended, False))
            if ended:
                break
        actions, rewards, ends, cuts = map(list, zip(*rows, strict=True))
        cuts[-1] = not ends[-1]
        yield {
            "observations": np.array(seen),
            "actions": np.array(actions),
            "rewards": rewards,
            "terminations": ends,
            "truncations": cuts,
        }


@pytest.fixture
def record(tmp_path, monkeypatch):
    def record(env, recorded, **keywords):
        return minari.create_dataset_from_buffers(
            "case-v0",
            [EpisodeBuffer(**each) for each in recorded],
            observation_space=env.observation_space,
            action_space=env.action_space,
            **keywords,
        )

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    return record


def test_a_truncated_episode_has_not_ended(record):
    data = record(Fork(), episodes(Fork(), 200, lambda rng: rng.integers(1, 8)))
    log = pf.Trajectories.from_minari(data, 6)
    assert log.terminated.tolist() == [each.terminations[-1] for each in data]
    model = pf.AdaptivePCID().fit_trajectories(log)
    assert model.plan().predicted_value == 1
    assert pf.envs.gymnasium_agent(model.plan(), Fork())(0, 0) == 1


@pytest.mark.filterwarnings("ignore::pcid_fast.PCIDWarning")
@pytest.mark.parametrize("lossy", [False, True])
def test_a_lossy_log_is_named_when_exploring_goes_on(record, lossy):
    data = record(DrawnFork(), episodes(DrawnFork(), 20), jpeg_encoding=lossy)
    log, env = pf.Trajectories.from_minari(data, 7), pf.envs.from_gymnasium(DrawnFork, 7)
    model = pf.AdaptivePCID().start(env, trajectories=log).run()
    assert kinds(model) == ["mismatched_log"] * lossy
    assert lossy or max(model.n_states) == 2


def without_last_observation(recorded):
    recorded[3]["observations"] = recorded[3]["observations"][:-1]


@pytest.mark.parametrize(
    ("spoil", "horizon", "message"),
    [
        (list.clear, 6, "has no episodes"),
        (without_last_observation, 6, "episode 3.*One observation follows the last step"),
        (len, 10_000, "Padded to the horizon.*the limit is"),
    ],
)
def test_a_malformed_data_set_is_refused_with_the_cause(record, spoil, horizon, message):
    spoil(recorded := list(episodes(DrawnFork(), 10)))
    read = partial(pf.Trajectories.from_minari, record(DrawnFork(), recorded), horizon)
    with pytest.raises(ValueError, match=message):
        read()


@pytest.fixture
def datasets(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    return tmp_path


def explored(make, horizon, layout_seed=None):
    exploration = pf.AdaptivePCID().start(pf.envs.from_gymnasium(make, horizon, layout_seed))
    exploration.run(episodes=80)
    return exploration.trajectories


@pytest.mark.parametrize(
    ("make", "horizon"),
    [
        (partial(gymnasium.make, "FrozenLake-v1"), 6),
        (partial(gymnasium.make, "Blackjack-v1"), 1),
        (partial(gymnasium.make, "CartPole-v1"), 15),
        (partial(gymnasium.make, "minigrid:MiniGrid-LavaGapS5-v0"), 8),
        (DrawnFork, 4),
    ],
    ids=["discrete", "tuple", "floats", "dict with a mission", "pictures"],
)
def test_a_log_survives_minari_with_its_endings(datasets, make, horizon):
    log = explored(make, horizon)
    dataset = log.to_minari("my/case-v0", make())
    back = pf.Trajectories.from_minari("my/case-v0", horizon)
    assert 0 < log.terminated.sum() < len(log)
    for name in ("observations", "rewards", "lengths", "terminated", "truncated"):
        np.testing.assert_array_equal(getattr(back, name), getattr(log, name))
    for episode, actions, ended in zip(dataset, log.actions, log.terminated, strict=True):
        steps = len(episode)
        assert episode.actions.tolist() == actions[:steps].tolist()
        assert episode.terminations[-1] == ended and (ended or steps == horizon)
        assert episode.truncations.tolist() == [False] * (steps - 1) + [not ended]


def test_the_data_set_has_what_the_environment_showed(datasets):
    lake = partial(gymnasium.make, "FrozenLake-v1", is_slippery=False)
    dataset = explored(lake, 8).to_minari("lake-v0", pf.envs.from_gymnasium(lake, 8))
    env = dataset.recover_environment()
    for episode in dataset:
        steps = [env.reset(), *map(env.step, episode.actions)]
        assert episode.observations.tolist() == [step[0] for step in steps]
        assert len(episode) == 8 or steps[-1][2]


def test_a_users_own_log_keeps_its_lengths_and_flags(datasets):
    places = np.array([[0, 7, 0, 0], [0, 1, 2, 0], [0, 1, 2, 3]])
    log = pf.Trajectories(places, np.ones((3, 3)), np.ones((3, 3)), 2, [1, 2, 3], [1, 0, 1])
    dataset = log.to_minari("own-v0", Fork())
    assert [each.observations.tolist() for each in dataset] == [[0, 7], [0, 1, 2], [0, 1, 2, 3]]
    assert pf.Trajectories.from_minari(dataset, 3).terminated.tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("name", "env", "message"),
    [
        ("taken-v0", Fork(), "exists already"),
        ("../outside-v0", Fork(), "not a Minari id"),
        ("no-version", Fork(), "not a Minari id"),
        ("new-v0", DrawnFork(), r"shape \(9,\), but this environment's would have \(32, 32, 3\)"),
        ("new-v0", "FrozenLake-v1", "has 2 actions, but the environment has 4"),
        ("new-v0", pf.envs.combination_lock(3), "must be a gymnasium.Env"),
    ],
)
def test_what_cannot_be_written_is_refused_and_leaves_nothing(datasets, name, env, message):
    log = explored(Fork, 4)
    log.to_minari("taken-v0", Fork())
    with pytest.raises((ValueError, TypeError), match=message):
        log.to_minari(name, env)
    assert [path.name for path in datasets.iterdir()] == ["taken-v0"]
    assert len(minari.load_dataset("taken-v0")) == len(log)
