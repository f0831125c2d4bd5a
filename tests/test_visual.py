"""Many states, through noise and distractors that persist."""

import gymnasium
import numpy as np
import pytest

import pcid_fast as pf
from pcid_fast.envs import BlockMDP, GaussianEmission, ppe_lock, visual_maze
from support import Altered, assert_solves, corridor, kinds, lock, with_emission

RIGHT = np.ones(2000, int)


def test_the_maze_shows_the_agent_the_walls_and_walkers_that_take_one_step():
    env = visual_maze(30, noise=0, distractors=1, tile=2)
    before = env.reset(2000, 0)
    after = env.step(RIGHT)[0]
    assert (env.n_states[0], env.observation_shape) == (104, (22, 22, 3))
    assert np.argwhere(after[0, :, :, 0]).tolist() == [[0, 2], [0, 3], [1, 2], [1, 3]]
    assert after[0, :, :, 2].sum() == 4 * (121 - 104)
    places = [np.argwhere(each[:, ::2, ::2, 1])[:, 1:] for each in (before, after)]
    assert set(np.abs(places[0] - places[1]).sum(axis=1)) == {0, 1}
    assert len(np.unique(places[0], axis=0)) == 104
    assert pf.evaluation.optimal_value(env) == 30 - 20


def test_the_maze_slips_and_is_noisy_as_asked():
    env = visual_maze(5, noise=0.2, slip=0.4)
    assert env.reset(2000, 0)[..., 1].std() == pytest.approx(0.2, rel=0.02)
    env.step(RIGHT)
    assert np.mean(env.latent_states == 1) == pytest.approx(0.6 + 0.1, abs=0.04)


def test_the_bits_of_ppes_lock_start_fair_and_flip_one_time_in_ten():
    from scipy.linalg import hadamard

    env = ppe_lock(5, distractors=8)
    bits = [(x @ hadamard(16) / 16)[:, 8:] > 0.5 for x in (env.reset(2000, 0), env.step(RIGHT)[0])]
    assert (bits[0].mean(), np.mean(bits[0] != bits[1])) == pytest.approx((0.5, 0.1), abs=0.015)
    assert pf.evaluation.optimal_value(env) == 1


@pytest.mark.parametrize("make", [lambda: visual_maze(4, distractors=2), lambda: ppe_lock(4)])
def test_the_new_problems_keep_the_contract(make):
    env = make()
    pf.envs.check_env(env)
    undisturbed = env.reset(3, 0), env.step(RIGHT[:3])[0]
    env.reset(3, 0)
    env.observe(0, [0], seed=1)
    np.testing.assert_array_equal(env.step(RIGHT[:3])[0], undisturbed[1])


@pytest.mark.parametrize(("noise", "slip"), [(0, 0), (0.1, 0), (0.1, 0.1)])
def test_a_maze_is_found_among_walkers(noise, slip):
    env = visual_maze(18, 7, noise, slip, distractors=3)
    model = pf.AdaptivePCID().fit(env)
    assert model.stationary
    assert 40 <= max(model.n_states) <= 44
    assert model.episodes < 4000
    assert_solves(model, env, 0.95, 0.2 if slip else 0.1)


def test_more_than_64_states_need_no_setting():
    env = visual_maze(30)
    assert max(pf.AdaptivePCID().fit(env).n_states) == 104


def test_ppes_lock_is_solved():
    env = ppe_lock(15)
    assert_solves(pf.AdaptivePCID().fit(env), env, 0.99)


class Beside:
    """A corridor, rotated into the same features as whatever `extra(level, last, rng)` adds."""

    def __init__(self, extra, noise, signal=1):
        self.extra, self.noise, self.signal = extra, noise, signal
        self.rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(13, 13)))[0]

    def __call__(self, level, states, rng):
        self.last = self.extra(level, self.last if level else np.zeros((len(states), 8)), rng)
        rows = np.c_[self.signal * np.eye(5)[states], self.last]
        return (rows + rng.normal(0, self.noise, rows.shape)) @ self.rotation


def anywhere(last, rng):
    return np.eye(8)[rng.integers(8, size=len(last))]


def walker(level, last, rng):
    places = last.argmax(axis=1) + rng.integers(-1, 2, len(last))
    return np.eye(8)[places % 8] if level else anywhere(last, rng)


NUISANCES = {
    "walker": walker,
    "television": lambda level, last, rng: rng.normal(0, 3, last.shape),
    "tint": lambda level, last, rng: last if level else rng.normal(0, 3, last.shape),
    "wallpaper": lambda level, last, rng: last if level else anywhere(last, rng),
    "clock": lambda level, last, rng: 0 * last + ((level >> np.arange(8)) & 1),
}


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("nuisance", NUISANCES)
def test_what_is_neither_controlled_nor_paid_for_is_ignored(nuisance, noise):
    env = with_emission(corridor(10), Beside(NUISANCES[nuisance], noise))
    model = pf.AdaptivePCID().fit(env)
    assert max(model.n_states) == 5
    assert pf.evaluation.policy_value(model.plan(), env, episodes=200) > 0.98 * 6


@pytest.mark.filterwarnings("ignore::pcid_fast.PCIDWarning")
@pytest.mark.parametrize("noise", [0, 0.1])
def test_nothing_but_noisy_distractors_is_one_state(noise):
    env = with_emission(corridor(6, paid_levels=[]), Beside(walker, noise, signal=0))
    # Where no symbol says anything, nothing shows that exact observations are alike.
    assert pf.AdaptivePCID().fit(env).n_states == [1 if noise else 8] * 7


def test_what_cannot_be_controlled_but_is_paid_for_is_state():
    # A ball drifts round three places, and the last action must name where it is.
    drift = np.tile(np.roll(np.eye(3), 1, axis=1)[:, None], (4, 1, 3, 1))
    rewards = np.zeros((4, 3, 3))
    rewards[-1] = np.eye(3)
    env = BlockMDP(drift, rewards, np.ones(3) / 3, GaussianEmission(np.eye(3), 0.1))
    assert_solves(pf.AdaptivePCID().fit(env), env, 0.99)


def test_too_many_states_stop_soon_with_the_remedy():
    with pytest.warns(pf.PCIDWarning, match="Raise max_states"):
        model = pf.AdaptivePCID(max_states=20).fit(visual_maze(30))
    assert kinds(model) == ["too_many_states"]
    assert model.episodes < 600


def test_a_users_regressor_is_fitted_a_few_times_on_much_data():
    from sklearn.linear_model import Ridge

    sizes = []

    class Counted(Ridge):
        def fit(self, features, targets):
            sizes.append(len(features))
            return super().fit(features, targets)

    env = lock(20)
    assert_solves(pf.AdaptivePCID(regressor=Counted()).fit(env), env)
    assert len(sizes) < 40
    assert np.median(sizes) >= 1000


def test_bytes_stay_bytes_and_progress_comes_between_batches_too():
    env = Altered(corridor(8), lambda x, level: np.clip(100 * x + 60, 0, 255).astype(np.uint8))
    reports, exploration = [], pf.AdaptivePCID().start(env)
    exploration.run(progress=lambda level, episodes: reports.append(episodes))
    assert exploration._state.perception.current.observations.table.dtype == np.uint8
    assert len(reports) > len(set(reports)) + 5


class Blank(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 255, (8, 8, 3), np.uint8)
    action_space, picture = gymnasium.spaces.Discrete(2), np.zeros((8, 8, 3), np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.picture, {}

    def step(self, action):
        return self.picture, 0, False, False, {}


def test_a_sprite_wanders_and_leaves_the_environments_own_picture_alone():
    env = pf.envs.with_sprites(Blank(), size=2)
    frames = [env.reset(seed=0)[0], *(env.step(0)[0] for _ in range(50))]
    assert {int(frame.sum()) for frame in frames} == {255 * 2 * 2 * 3}
    corners = np.array([np.argwhere(frame)[0, :2] for frame in frames])
    assert np.abs(np.diff(corners, axis=0)).max() == 2
    assert not Blank.picture.any()
    with pytest.raises(ValueError, match="need pictures"):
        pf.envs.with_sprites(gymnasium.make("FrozenLake-v1"))
