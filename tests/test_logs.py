import numpy as np
import pytest

import pcid_fast as pf
import worlds
from support import (
    Altered,
    assert_same_model,
    assert_solves,
    corridor,
    kinds,
    random_log,
    slippery_room,
)


@pytest.mark.filterwarnings("ignore:The log never")
def test_a_noisy_maze_among_walkers_is_learned_from_random_episodes():
    env = pf.envs.visual_maze(12, size=5, distractors=2)
    model = pf.AdaptivePCID().fit_trajectories(pf.Trajectories(*random_log(env, 3000), n_actions=4))
    assert (model.episodes, model.stationary, max(model.n_states)) == (0, True, 20)
    low, high = model.verdict.value_interval
    assert low <= pf.evaluation.optimal_value(env) <= high and model.verdict.smallest_chance is None
    assert_solves(model, env, 0.95)


def timid_log(noise):
    """It never steps right from cell 2."""
    env = corridor(8, noise)
    observations, actions, rewards = random_log(env, 1000)
    kept = (observations.argmax(axis=2) < 3).all(axis=1)
    return env, pf.Trajectories(observations[kept], actions[kept], rewards[kept], 2)


@pytest.mark.parametrize("noise", [0, 0.1])
def test_the_verdict_names_what_the_log_never_tried(noise, tmp_path):
    with pytest.warns(pf.PCIDWarning):
        model = pf.AdaptivePCID().fit_trajectories(timid_log(noise)[1])
    assert kinds(model) == ["no_reward", "untried"]
    assert (
        f"tried action 1 in shared state {model.decode_shared(np.eye(5)[2:3])[0]}."
        in model.warnings[1]
    )
    model.save(tmp_path / "model")
    assert pf.load(tmp_path / "model").verdict == model.verdict
    assert len(pf.plotting.plot_model(model).axes) == 2 + bool(noise)


def test_exploring_adds_only_what_the_log_lacks(tmp_path):
    world, log = timid_log(0.1)
    env = Altered(world)
    pf.AdaptivePCID().start(env, trajectories=log).save(tmp_path / "c")
    exploration = pf.resume(tmp_path / "c", env)
    model = exploration.run()
    assert model.episodes == env.started < 0.9 * pf.AdaptivePCID().fit(world).episodes
    assert_solves(model, world)
    kept = exploration.trajectories
    assert len(kept) > len(log)
    for name in ("observations", "actions", "rewards"):
        np.testing.assert_array_equal(getattr(kept, name)[: len(log)], getattr(log, name))


def test_whatever_follows_an_episodes_end_is_ignored():
    env = corridor(8)
    observations, actions, rewards = random_log(env, 1500)
    # An episode pays 1 and ends as it enters the last cell.
    rewards = 1.0 * (observations[:, 1:].argmax(axis=2) == 4)
    lengths = np.where(rewards.any(axis=1), rewards.argmax(axis=1) + 1, 8)
    over = np.arange(8) >= lengths[:, None]
    observations[:, 1:][over], actions[over], rewards[over] = np.nan, -1, 100
    model = pf.AdaptivePCID().fit_trajectories(
        pf.Trajectories(observations, actions, rewards, 2, lengths)
    )
    assert model.plan().predicted_value == pytest.approx(1, abs=0.01)
    assert model.plan(horizon=4).act(0, np.eye(5)[:1]).tolist() == [1]


def spoiled(index, value):
    arrays = [each.astype(float) for each in random_log(corridor(4), 5)]
    arrays[index][3, 2] = value
    return arrays


GOOD = random_log(corridor(4), 5)


@pytest.mark.parametrize(
    ("arrays", "lengths", "message"),
    [
        (spoiled(0, np.nan), None, "episode 3 at step 2, the observation is NaN"),
        (spoiled(1, 2), None, "episode 3 at step 2, the action is not .* 0 to 1"),
        (spoiled(1, 0.5), None, "episode 3 at step 2, the action"),
        (spoiled(2, np.inf), None, "episode 3 at step 2, the reward"),
        ((GOOD[0][:, :4], *GOOD[1:]), None, r"must begin with \(5, 5\)"),
        ((*GOOD[:2], GOOD[2][1:]), None, r"They have \(4, 4\)"),
        ((GOOD[0], [[0] * 4, [0] * 2], GOOD[2]), None, "episode 1 stop at step 2.*lengths="),
        (GOOD, [4, 4, 5, 4, 4], "length of episode 2"),
        ([each[:0] for each in GOOD], None, "must have shape"),
    ],
)
def test_a_bad_log_is_refused_with_the_place(arrays, lengths, message):
    with pytest.raises(ValueError, match=message):
        pf.Trajectories(*arrays, 2, lengths)


def test_a_log_of_another_environment_is_refused():
    with pytest.raises(ValueError, match="The log is of an environment with horizon 4, not 6"):
        pf.AdaptivePCID().start(corridor(6), trajectories=pf.Trajectories(*GOOD, 2))


RECORDING = """
import os, warnings
os.environ["MINARI_DATASETS_PATH"] = os.getcwd()
warnings.simplefilter("ignore")
import gymnasium, minari, pcid_fast as pf

env = minari.DataCollector(gymnasium.make("FrozenLake-v1", desc=["SF", "HG"], is_slippery=False))
env.action_space.seed(0)
for seed in range(80):
    env.reset(seed=seed)
    while not any(env.step(env.action_space.sample())[2:4]):
        pass
env.create_dataset("lake/random-v0")
model = pf.AdaptivePCID().fit_trajectories(pf.Trajectories.from_minari("lake/random-v0", horizon=5))
agent = pf.envs.gymnasium_agent(model.plan(horizon=2), env)
print(agent(0, 0), agent(1, 1), model.plan().predicted_value, max(model.n_states), model.verdict.ok)
"""


def test_a_minari_recording_gives_an_agent_for_the_plain_environment(python):
    right, down = 2, 1
    assert python("-c", RECORDING).stdout == f"{right} {down} 1.0 5 True\n"


@pytest.mark.parametrize("noise", [0, 0.1])
def test_nothing_is_learned_from_beyond_a_cut(noise, tmp_path):
    env = corridor(8, noise)
    observations, actions, rewards = random_log(env, 2000)
    lengths = np.random.default_rng(0).integers(7, size=2000)
    observations[np.arange(9) > lengths[:, None]] = np.nan
    log = pf.Trajectories(observations, actions, rewards, 2, lengths, terminated=False)
    model = pf.AdaptivePCID().fit_trajectories(log)
    assert (model.n_states[4:], model.plan().predicted_value) == ([5] * 5, pytest.approx(4))
    pf.AdaptivePCID().start(env, trajectories=log).save(tmp_path / "c")
    exploration = pf.resume(tmp_path / "c", env)
    assert_solves(exploration.run(), env)
    kept = exploration.trajectories
    np.testing.assert_array_equal(kept.lengths[:2000], lengths)
    assert not kept.terminated[:2000].any()


@pytest.mark.parametrize("wrap", [lambda env: env, Altered], ids=["gymnasium", "any other"])
def test_episodes_of_a_log_end_as_the_live_ones_do(wrap):
    env = pf.envs.from_gymnasium("FrozenLake-v1", 20)
    observations, actions, rewards = random_log(env, 1000)
    lengths = (observations[:, :, -1] == 0).sum(axis=1) - 1
    log = pf.Trajectories(observations, actions, rewards, 4, lengths)
    model = pf.AdaptivePCID().start(wrap(env), trajectories=log).run()
    assert (max(model.n_states), model.stationary) == (17, True)


def test_an_encoder_sees_only_the_logs_own_integers():
    observations, actions, _ = random_log(corridor(6, 0), 500)
    places = observations.argmax(axis=2)
    lengths = np.where((places == 4).any(axis=1), (places == 4).argmax(axis=1), 6)
    log = pf.Trajectories(places, actions, 1.0 * (places[:, 1:] == 4), 2, lengths)
    model = pf.AdaptivePCID(encoder=np.eye(5).__getitem__).fit_trajectories(log)
    assert (max(model.n_states), model.plan().predicted_value) == (6, 1)


def test_a_log_of_bytes_goes_with_an_environment_of_floats():
    env = corridor(6, 0)
    observations, *steps = random_log(env, 100)
    log = pf.Trajectories(observations.astype(np.uint8), *steps, 2)
    assert max(pf.AdaptivePCID().start(env, trajectories=log).run().n_states) == 5


@pytest.mark.filterwarnings("ignore:The log never")
def test_duplicates_are_left_out_and_named(caplog):
    def fit(episodes):
        log = pf.Trajectories(*(each[episodes] for each in arrays), 4)
        return pf.AdaptivePCID().fit_trajectories(log)

    arrays = random_log(slippery_room(), 1500)
    plain = fit(np.arange(1500))
    assert "duplicates" not in caplog.text
    assert_same_model(fit(np.arange(1500).repeat(2)), plain)
    assert "Left out 1,500 duplicates" in caplog.text
    resampled = fit(np.random.default_rng(0).integers(1500, size=3000))
    assert (max(resampled.n_states), resampled.stationary) == (16, True)


def test_repeats_that_chance_brings_keep_their_weight():
    # Action 0 wins one time in ten, and action 1 nine times.
    actions = np.arange(200)[:, None] % 2
    rewards = (np.arange(200)[:, None] // 2 % 10 == 0) ^ (actions == 1)
    log = pf.Trajectories(np.zeros((200, 2, 1)), actions, rewards, 2)
    assert pf.AdaptivePCID().fit_trajectories(log).plan().predicted_value == pytest.approx(0.9)


def test_a_log_that_is_too_small_asks_for_more():
    env = pf.envs.visual_maze(30, noise=0.4, distractors=8)
    with pytest.warns(pf.PCIDWarning):
        model = pf.AdaptivePCID().fit_trajectories(pf.Trajectories(*random_log(env, 4), 4))
    assert "too_few_states" in kinds(model)
    assert "too small" in model.warnings[0]


def test_pandas_columns_of_arrays_are_read():
    import pandas

    frame = pandas.DataFrame({name: list(each) for name, each in zip("oar", GOOD, strict=True)})
    log = pf.Trajectories(frame.o[::-1], frame.a[::-1], frame.r[::-1], 2)
    np.testing.assert_equal([log.observations, log.actions, log.rewards], [e[::-1] for e in GOOD])


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"lengths": [True, False, True, True, True]}, "done flags.*terminated="),
        ({"lengths": np.eye(5, 4)}, "done flags"),
        ({"terminated": [4, 4, 2, 4, 4]}, "terminated must be True or False"),
    ],
)
def test_flags_and_lengths_are_not_taken_for_each_other(keywords, message):
    with pytest.raises(ValueError, match=message):
        pf.Trajectories(*GOOD, 2, **keywords)


@pytest.mark.filterwarnings("ignore:The log never")
def test_a_noisy_log_of_many_states_is_learned():
    env = worlds.random_moves(0, 60, 10, 0, 1)
    model = pf.AdaptivePCID().fit_trajectories(pf.Trajectories(*random_log(env, 1500), 3))
    value = pf.evaluation.policy_value(model.plan(), env, episodes=200)
    assert max(model.n_states) == 60 and value == pf.evaluation.optimal_value(env)


@pytest.mark.filterwarnings("ignore:The log never")
def test_a_logs_plan_does_not_prefer_an_early_end_to_a_doubtful_prize():
    # Action 1 leads on, and at the far end wins one time in three. Action 0 gives up for good.
    onward = np.minimum(np.arange(7) + 1, 6)
    moves, rewards = np.eye(7)[np.c_[np.full(7, 6), onward]], np.zeros((6, 7, 2))
    rewards[:, 5, 1] = 1
    shown = pf.envs.GaussianEmission(np.eye(7), 0)
    env = pf.envs.BlockMDP([moves] * 6, rewards, np.eye(7)[0], shown, reward_probability=1 / 3)
    model = pf.AdaptivePCID().fit_trajectories(pf.Trajectories(*random_log(env, 1000), 2))
    assert pf.evaluation.policy_value(model.plan(), env) == pytest.approx(1 / 3, abs=0.05)
