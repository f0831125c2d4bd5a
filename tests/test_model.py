import numpy as np
import pytest

import pcid_fast as pf
from support import Altered, lock


@pytest.fixture(scope="module")
def env():
    return lock(5)


@pytest.fixture(scope="module")
def model(env):
    return pf.PCID().fit(env)


def final_states(policy, env, level):
    observations = env.reset(4000, seed=9)
    for step in range(level):
        observations, _ = env.step(policy.act(step, observations))
    return np.bincount(env.latent_states, minlength=3) / 4000


@pytest.mark.parametrize(("true_state", "chance"), [(0, 0.9), (1, 0.9), (2, 1.0)])
def test_a_cover_policy_reaches_its_state(model, env, true_state, chance):
    policy = model.policy_to(4, model.decode(4, env.observe(4, [true_state], seed=0))[0])
    assert final_states(policy, env, 4)[true_state] == pytest.approx(chance, abs=0.02)
    assert policy.predicted_value == pytest.approx(chance, abs=0.1)


def test_a_new_reward_is_planned_for_without_new_episodes(env):
    counted = Altered(env, lambda x, level: x.astype(np.float64).reshape(-1, 2, 4))
    model = pf.PCID().fit(counted)

    def second_state_at_level_3(level, observations, actions):
        assert (observations.shape[1:], observations.dtype) == ((2, 4), np.float64)
        return (level == 3) & (observations[:, 0, 1] > 0.5) & (actions == 2)

    policy = model.plan(reward=second_state_at_level_3)
    assert counted.started == model.episodes
    observations = counted.reset(4000, seed=1)
    for level in range(3):
        observations, _ = counted.step(policy.act(level, observations))
    paid = second_state_at_level_3(3, observations, policy.act(3, observations))
    assert paid.mean() == pytest.approx(0.9, abs=0.02)


def test_a_read_only_memory_map_is_decoded_and_unchanged(model, env, tmp_path):
    observations = env.observe(2, np.arange(90) % 3, seed=0)
    np.save(tmp_path / "x.npy", observations)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    np.testing.assert_array_equal(model.decode(2, mapped), model.decode(2, observations))
    np.testing.assert_array_equal(mapped, observations)


def test_no_observations_give_no_states_and_no_actions(model):
    assert model.decode(1, np.zeros((0, 8))).shape == model.plan().act(1, np.zeros((0, 8))).shape


def test_examples_belong_to_their_state(model):
    for state in range(3):
        assert set(model.decode(3, model.examples(3, state))) == {state}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.decode(6, np.zeros((1, 8))), "level must be from 0 to 5"),
        (lambda m: m.decode(-1, np.zeros((1, 8))), "level must be from 0 to 5"),
        (lambda m: m.decode(1, np.zeros(8)), r"shape \(n, 8\), not \(8,\)"),
        (lambda m: m.decode(1, np.full((1, 8), np.nan)), "observation at level 1"),
        (lambda m: m.policy_to(2, 3), "state at level 2 must be from 0 to 2"),
        (lambda m: m.policy_to(2, 1.0), "must be an integer"),
        (lambda m: m.plan().act(5, np.zeros((1, 8))), "level must be from 0 to 4"),
        (lambda m: m.plan(reward=3), "must be a function"),
        (lambda m: m.plan(reward=lambda h, x, a: 1.0), "result at level 0 must have shape"),
        (lambda m: m.plan(reward=lambda h, x, a: a * np.nan), "result at level 0 must be finite"),
    ],
)
def test_wrong_calls_are_refused(model, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(model)
