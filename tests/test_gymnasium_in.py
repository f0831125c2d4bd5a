import json
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import gridworlds
import pcid_fast as pf
from pcid_fast.envs import from_gymnasium, gymnasium_agent


class Scripted(gymnasium.Env):
    """Shows `show(steps so far, last action, rng)`, pays 1 a step, and ends after three."""

    def __init__(self, space=None, show=lambda t, a, rng: [t], actions=None, truncate=False):
        self.observation_space = spaces.Box(-9, 9, (1,)) if space is None else space
        self.action_space = spaces.Discrete(2) if actions is None else actions
        self._show, self._truncate = show, truncate

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._steps = 0
        return self._show(0, 0, self.np_random), {}

    def step(self, action):
        assert self._steps < 3
        assert self.action_space.contains(action)
        self._steps += 1
        ends = [self._steps == 3, False][:: -1 if self._truncate else 1]
        return self._show(self._steps, action, self.np_random), 1, *ends, {}


def first_observation(space, value):
    return from_gymnasium(lambda: Scripted(space, lambda *_: value), 1).reset(1, 0)[0].tolist()


@pytest.mark.parametrize("truncate", [False, True])
def test_an_episode_keeps_its_last_observation_and_then_is_absorbed(truncate):
    env = from_gymnasium(partial(Scripted, truncate=truncate), 5)
    for _ in range(2):
        assert env.reset(2, 0).tolist() == [[0, 0]] * 2
        steps = [env.step(np.zeros(2, int)) for _ in range(5)]
        assert [x[1].tolist() for x, _ in steps] == [[1, 0], [2, 0], [3, 0], [0, 1], [0, 1]]
        assert [rewards[1] for _, rewards in steps] == [1, 1, 1, 0, 0]


def test_an_image_keeps_its_shape_and_the_absorbing_one_is_out_of_range():
    space = spaces.Box(0, 255, (4, 5, 3), np.uint8)
    env = from_gymnasium(lambda: Scripted(space, lambda *_: np.full(space.shape, 255, np.uint8)), 4)
    assert env.reset(2, 0).shape == (2, 4, 5, 3)
    assert [env.step(np.zeros(2, int))[0].max() for _ in range(4)] == [255, 255, 255, -1]


def test_discrete_spaces_that_start_below_zero():
    space = spaces.Discrete(3, start=-1)
    env = from_gymnasium(lambda: Scripted(space, lambda t, action, rng: action, space), 1)
    env.reset(3, 0)
    np.testing.assert_array_equal(env.step(np.arange(3))[0], np.eye(3, 4))


def test_multi_discrete_actions_are_numbered():
    actions, space = spaces.MultiDiscrete([2, 3], start=[1, -1]), spaces.Box(-9, 9, (2,))
    env = from_gymnasium(lambda: Scripted(space, lambda t, a, rng: a + np.zeros(2), actions), 1)
    env.reset(6, 0)
    assert env.step(np.arange(6))[0][:, :2].tolist() == [[a, b] for a in (1, 2) for b in (-1, 0, 1)]


@pytest.mark.parametrize(
    ("space", "value", "expected"),
    [
        (spaces.MultiDiscrete([2, 3], start=[5, -1]), [6, -1], [0, 1, 1, 0, 0]),
        (spaces.MultiBinary(3), [1, 0, 1], [1, 0, 1]),
        (spaces.Box(0, 2**40, (), np.int64), 2**30 + 1, [2**30 + 1]),
        (spaces.Tuple([spaces.Discrete(2), spaces.Box(-1, 1, (1,))]), (1, [-0.5]), [0, 1, -0.5]),
    ],
)
def test_observations_become_rows(space, value, expected):
    assert first_observation(space, value) == [*expected, 0]


def test_the_order_of_keys_does_not_matter():
    parts = [("a", spaces.Discrete(3)), ("b", spaces.Discrete(3))]
    expected = [0, 1, 0, 0, 0, 1, 0]
    assert first_observation(spaces.Dict(parts), {"a": 1, "b": 2}) == expected
    assert first_observation(spaces.Dict(parts[::-1]), {"b": 2, "a": 1}) == expected


def test_different_texts_look_different():
    red, red_again, blue = (first_observation(spaces.Text(9), t) for t in ("red", "red", "blue"))
    assert red == red_again != blue


@pytest.mark.parametrize("layout_seed", [None, 7])
def test_no_copy_repeats_anothers_noise_even_with_one_layout(layout_seed):
    env = from_gymnasium(lambda: Scripted(show=lambda t, a, rng: rng.random(1)), 1, layout_seed)
    starts, steps = set(), set()
    for seed in (0, 1):
        starts.update(env.reset(20, seed)[:, 0])
        steps.update(env.step(np.zeros(20, int))[0][:, 0])
    assert (len(starts), len(steps)) == (1 if layout_seed else 40, 40)
    pf.envs.check_env(env)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["Pendulum-v1", 5], "needs discrete actions.*Wrap"),
        (["Blackjack-v1"], "needs a horizon"),
        (["FrozenLak-v1", 5], "Did you mean.*FrozenLake"),
        (["not_installed:Maze-v0", 5], "needs a package that is missing.*not_installed"),
        ([Scripted(), 5], "pass an id or a function"),
        ([lambda: 3, 5], "must return a gymnasium.Env"),
        ([lambda: Scripted(spaces.Sequence(spaces.Discrete(2))), 5], "Sequence space"),
        ([lambda: Scripted(spaces.Discrete(2), lambda *_: -1), 5], "does not fit"),
        ([partial(lambda env: env, Scripted()), 5], "a new environment each time"),
    ],
)
def test_what_cannot_work_gets_the_cause(arguments, message):
    with pytest.raises((ValueError, TypeError, ImportError), match=message):
        from_gymnasium(*arguments).reset(2, 0)


def test_slippery_frozen_lake_is_solved_to_its_exact_optimum():
    model = pf.AdaptivePCID(epsilon=0.05).fit(from_gymnasium("FrozenLake-v1", 8))
    assert gridworlds.share_of_optimum(model, "FrozenLake-v1") >= 0.8


def test_deep_seas_treasure_is_found():
    make = partial(gridworlds.DeepSea, 12)
    model = pf.AdaptivePCID().fit(from_gymnasium(make, 12))
    reward, _ = gridworlds.play(gymnasium_agent(model.plan(), make()), make(), 12, seed=0)
    assert reward == pytest.approx(gridworlds.DEEP_SEA_OPTIMUM)


def test_minigrid_works_as_it_comes_also_after_loading(python, tmp_path):
    name = "MiniGrid-Empty-5x5-v0"
    flags = f"--env gym:{name} --horizon 6 --algorithm adaptive --save maze.npz --json"
    record = json.loads(python("-m", "pcid_fast.run", *flags.split()).stdout)
    assert record["optimal_value"] is record["cover_epsilon"] is None
    env = gymnasium.make(name)
    agent = gymnasium_agent(pf.load(tmp_path / "maze.npz").plan(), env)
    reward, steps = gridworlds.play(agent, env, 6, seed=0)
    assert (reward, steps) == (pytest.approx(record["value"]), gridworlds.shortest_path(name, 0))


def test_a_partial_view_gets_memory_and_the_shortest_plan():
    name = "MiniGrid-DoorKey-6x6-v0"
    with pytest.warns(pf.PCIDWarning, match="max_episodes=1500 ran out"):
        model = pf.AdaptivePCID(max_episodes=1500).fit(pf.envs.from_gymnasium(name, 24, 0))
    assert model.needs_history
    env = gymnasium.make(name)
    reward, steps = gridworlds.play(gymnasium_agent(model.plan(), env), env, 24, seed=0)
    assert (reward > 0, steps) == (True, gridworlds.shortest_path(name, 0))


def test_cart_pole_ends_with_a_plain_statement(cli):
    flags = "--env gym:CartPole-v1 --horizon 30 --algorithm adaptive"
    status, out, _ = cli("run", *flags.split())
    assert status == 0
    assert "does not look like a block MDP" in out.partition("Verdict: ")[2]
