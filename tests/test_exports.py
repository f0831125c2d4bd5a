"""A model's tables, and its states as a Gymnasium wrapper."""

import copy
import pickle
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import pcid_fast as pf
from pcid_fast._model import reach
from support import corridor, lock, slippery_room

pytestmark = pytest.mark.filterwarnings("ignore::pcid_fast.PCIDWarning")
gym = pf.envs.from_gymnasium

FITS = {
    "lake": lambda: pf.AdaptivePCID().fit(gym("FrozenLake-v1", 10)),
    "costs and untried pairs": lambda: pf.AdaptivePCID(max_episodes=40).fit(gym("Taxi-v4", 8)),
    "noise": lambda: pf.AdaptivePCID().fit(slippery_room()),
    "levels apart": lambda: pf.AdaptivePCID().fit(lock(5)),
    "memory": lambda: pf.AdaptivePCID().fit(pf.envs.t_maze(8, 5)),
    "pay that decays": lambda: pf.AdaptivePCID(max_episodes=500).fit(
        gym("MiniGrid-DoorKey-5x5-v0", 20, 0)
    ),
    "published": lambda: pf.PCID().fit(lock(3)),
    "an old file": lambda: pf.load(Path(__file__).parent / "samples" / "v2-learned.npz"),
}


@pytest.mark.parametrize("name", FITS)
def test_planning_on_the_arrays_gives_the_plans_predicted_value(name):
    model = FITS[name]()
    values = np.zeros(model.n_states[-1])
    for level in reversed(range(model.horizon)):
        table, counts = model.transitions[level], model.counts[level]
        np.testing.assert_allclose(table.sum(axis=2), counts > 0)
        values = (model.rewards[level] + table @ values).max(axis=1)
    assert model.start @ values == pytest.approx(model.plan().predicted_value)


def test_the_arrays_are_those_of_the_world_and_cannot_change_the_model():
    env = corridor(6, noise=0)
    model = pf.AdaptivePCID(stationary=False).fit(env)
    cells = model.decode(5, np.eye(5))
    assert model.rewards[5][cells].tolist() == env.mean_rewards[5].tolist()
    # The rest probed the environment or measured the plan and blind play.
    assert len({int(each.sum()) for each in model.counts}) == 1
    assert model.episodes - 600 <= model.counts[0].sum() <= model.episodes - 148
    model.start[:] = 0
    assert (model.start.tolist(), len(model.rewards), len(model.counts)) == ([1], 6, 6)
    with pytest.raises(ValueError, match="read-only"):
        model.rewards[0][0, 0] = 1


@pytest.mark.parametrize("stationary", [True, False])
def test_a_large_models_hardest_reach_comes_from_few_plans(monkeypatch, stationary):
    exploration = pf.AdaptivePCID(stationary=stationary).start(slippery_room(noise=0))
    model = exploration.run()
    exact = [
        min(model.policy_to(level, state).predicted_value for state in range(count))
        for level, count in enumerate(model.n_states)
    ]
    assert [each.reach for each in model.diagnostics] == pytest.approx(exact)
    monkeypatch.setattr(reach, "_WORK", 1)
    quick = [each.reach for each in exploration.run().diagnostics]
    assert quick == pytest.approx(exact, abs=0.1)


def walk(make, model, episodes=30, steps=None):
    """The true state and the wrapper's, under random actions."""
    env, rng, pairs = pf.envs.with_latent_states(make(), model), np.random.default_rng(0), set()
    for seed in range(episodes):
        state = env.reset(seed=seed)[0]
        for _ in range(steps or model.horizon):
            assert state in env.observation_space
            pairs.add((int(env.unwrapped._mdp.latent_states[0]), int(state)))
            state, _, *over, _ = env.step(rng.integers(env.action_space.n))
            if any(over):
                break
    return pairs


@pytest.mark.parametrize(
    ("name", "options"), [("VisualMaze-v0", {"size": 5}), ("Room-v0", {"noise": 0})]
)
def test_the_wrapper_shows_one_number_for_each_true_state_whoever_acts(name, options):
    make = partial(gymnasium.make, f"pcid_fast:{name}", **options)
    model = pf.AdaptivePCID().fit(gym(partial(make, horizon=16), 15))
    pairs = walk(partial(make, horizon=60), model, steps=60)
    assert len(pairs) == len({true for true, _ in pairs}) == len({own for _, own in pairs}) >= 20


@pytest.fixture(scope="module")
def lake():
    return pf.AdaptivePCID().fit(gym("FrozenLake-v1", 12, options={"is_slippery": False}))


def test_the_wrapper_is_a_gymnasium_environment_that_can_be_copied(lake):
    env = pf.envs.with_latent_states(gymnasium.make("FrozenLake-v1", is_slippery=False), lake)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)
    with pytest.warns(UserWarning, match="different from the unwrapped"):
        check_env(env, skip_render_check=True)
    for each in (env, copy.deepcopy(env), pickle.loads(pickle.dumps(env))):
        each.reset()
        steps = [each.step(action) for action in (1, 1, 2, 2, 1, 2)]
        looks = np.eye(17, dtype=np.uint8)[[4, 8, 9, 10, 14, 15]]
        assert [step[0] for step in steps] == lake.decode_shared(looks).tolist()
        assert steps[-1][1:4] == (1, True, False)
    with pytest.raises(ValueError, match="7 is not an action"):
        env.step(7)


def test_levels_that_were_learned_apart_are_numbered_in_turn_and_end_at_the_horizon():
    model = pf.AdaptivePCID(stationary=False).fit(gym("CliffWalking-v1", 3))
    env = pf.envs.with_latent_states(gymnasium.make("CliffWalking-v1"), model)
    assert (env.observation_space.n, env.reset()[0]) == (1 + 2 + 4 + 7, 0)
    steps = [env.step(0) for _ in range(3)]
    own = [model.decode(h + 1, np.eye(49)[[cell]])[0] for h, cell in enumerate((24, 12, 0))]
    assert [step[0] for step in steps] == list(np.add(own, [1, 3, 7]))
    assert [step[3] for step in steps] == [False, False, True]
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)


def as_floats():
    space = gymnasium.spaces.Box(0, 1, (16,))
    return gymnasium.wrappers.TransformObservation(gymnasium.make("FrozenLake-v1"), float, space)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (partial(gymnasium.make, "Taxi-v4"), "has 4 actions, but .* has 6"),
        (partial(gymnasium.make, "FrozenLake8x8-v1"), r"shape \(17,\), but .*Discrete\(64\)"),
        (as_floats, "reads uint8 .* gives float32"),
        (partial(gym, "FrozenLake-v1", 12), "one plain gymnasium.Env"),
    ],
)
def test_the_wrapper_refuses_other_spaces(lake, make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pf.envs.with_latent_states(make(), lake)


def test_with_an_encoder_the_spaces_are_those_before_it():
    model = pf.AdaptivePCID(encoder=lambda x: x.argmax(axis=1)[:, None]).fit(
        gym("FrozenLake-v1", 4)
    )
    env = pf.envs.with_latent_states(gymnasium.make("FrozenLake-v1"), model)
    assert env.reset(seed=0)[0] == model.shared_states(0)[0]
    with pytest.raises(ValueError, match=r"Discrete\(64\)"):
        pf.envs.with_latent_states(gymnasium.make("FrozenLake8x8-v1"), model)
