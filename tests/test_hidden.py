"""Hidden states under random moves: the HMM, windows, and plans over beliefs."""

import functools
import json

import gymnasium
import numpy as np
import pytest

import pcid_fast as pf
from pcid_fast._adaptive.inference.outcomes import Outcomes
from pcid_fast._model.dynamics import Dynamics, TransitionCounts
from pcid_fast._model.point_based import BeliefPlanner
from support import Altered, assert_same_model, episodes_of, random_log

HORIZON = 10


def best_for_the_tiger(horizon, accuracy=0.85):
    """Exactly, over how many more times it was heard on the left than on the right."""

    @functools.cache
    def value(lead, steps):
        if not steps:
            return 0
        left = 1 / (1 + (1 / accuracy - 1) ** lead)
        again = left * accuracy + (1 - left) * (1 - accuracy)
        listen = -1 + again * value(lead + 1, steps - 1) + (1 - again) * value(lead - 1, steps - 1)
        return max(listen, 10 - 110 * min(left, 1 - left) + value(0, steps - 1))

    return value(0, horizon)


def exact_value(policy, env, n=20_000):
    return pf.evaluation.policy_value(policy, env, episodes=n)


@pytest.fixture(scope="module")
def model():
    return pf.AdaptivePCID().fit(pf.envs.tiger(HORIZON))


def test_the_tiger_is_played_as_well_as_it_can_be(model):
    best, verdict = best_for_the_tiger(HORIZON), model.verdict
    assert (verdict.ok, verdict.needs_history, model.n_states[-1]) == (True, True, 4)
    assert exact_value(model.plan(), pf.envs.tiger(HORIZON)) > best - 1
    assert model.plan().predicted_value == pytest.approx(best, abs=4)
    assert verdict.random_value == pytest.approx(-91 / 3 * HORIZON, rel=0.25)


def test_beliefs_follow_bayes_rule(model):
    agent, (left, _, blank) = model.plan().start(1), np.eye(3)[:, None]
    for level, seen in enumerate((blank, left, left)):
        agent.act(seen)
        assert agent.beliefs.shape == (1, model.n_states[level])
        assert agent.beliefs.sum() == pytest.approx(1)
        assert agent.states == agent.beliefs.argmax(axis=1)
        # The states need not be the two sides, but must say what the right door is worth.
        on_the_left = 1 / (1 + (0.15 / 0.85) ** level)
        worth = agent.beliefs[0] @ model.rewards[level][:, 2]
        assert worth == pytest.approx(10 - 110 * (1 - on_the_left), abs=4 if level else 8)
    assert model.emissions.shape[1] == 3 and (model.emissions.sum(axis=1) == 1).all()
    with pytest.raises(ValueError, match=r"policy\.start"):
        model.plan().act(0, blank)


def test_a_world_that_shows_its_state_has_no_emissions_and_sure_beliefs():
    env = pf.envs.combination_lock(3, "gaussian")
    agent = (model := pf.AdaptivePCID().fit(env)).plan().start(50)
    agent.act(env.step(agent.act(env.reset(50, 0)))[0])
    assert model.emissions is None
    np.testing.assert_allclose(agent.beliefs, np.eye(model.n_states[1])[agent.states], atol=1e-3)


def test_it_plans_for_another_horizon_reward_or_state(model):
    assert exact_value(model.plan(horizon=25), pf.envs.tiger(25)) > best_for_the_tiger(25) - 3
    opener = model.plan(lambda level, seen, actions: actions == 2)
    assert opener.predicted_value == pytest.approx(HORIZON, rel=0.01)
    assert opener.start(1).act(np.eye(3)[2:]) == 2
    for state in range(4):
        env, agent = pf.envs.tiger(HORIZON), (policy := model.policy_to(3, state)).start(4000)
        seen = env.reset(4000, 0)
        for _ in range(4):
            seen = env.step(agent.act(seen))[0]
        # A state is a side and a sound. A door draws both anew, so any can be had one time in four.
        assert agent.beliefs[:, state].mean() == pytest.approx(policy.predicted_value, abs=0.03)
        assert policy.predicted_value > 0.2
    assert model.policy_to(0, 0).predicted_value == pytest.approx(model.start[0])


def test_it_is_saved_resumed_and_drawn(model, tmp_path, cli):
    env = pf.envs.tiger(HORIZON)
    model.save(tmp_path / "m")
    assert_same_model(loaded := pf.load(tmp_path / "m"), model)
    assert exact_value(loaded.plan(), env, 500) == exact_value(model.plan(), env, 500)
    paused = pf.AdaptivePCID().start(env).run(900, checkpoint=tmp_path / "c")
    assert paused.emissions is not None
    assert_same_model(pf.resume(tmp_path / "c", env).run(), model)
    assert cli("show", tmp_path / "m", "--plot", tmp_path / "m.svg")[0] == 0
    table = pf.plotting.plot_beliefs(model, env).axes[0].images[0].get_array()
    assert table.shape == (len(model.emissions), HORIZON + 1) and np.allclose(table.sum(axis=0), 1)


@pytest.mark.parametrize("scale", [1e-4, 1e5])
def test_rewards_may_have_any_scale(scale):
    env = Altered(pf.envs.tiger(6), rewards=lambda paid, level: scale * (paid + 7))
    earned = exact_value(pf.AdaptivePCID().fit(env).plan(), pf.envs.tiger(6))
    assert earned > best_for_the_tiger(6) - 1.2


def test_it_works_in_noise():
    env = pf.envs.tiger(HORIZON, noise=0.15)
    assert exact_value(pf.AdaptivePCID().fit(env).plan(), env) > best_for_the_tiger(HORIZON) - 1.5


def test_a_log_of_episodes_that_end_early_is_enough(backend):
    env, rng = pf.envs.cheese_maze(12, slip=0.1), np.random.default_rng(0)
    lengths = rng.integers(6, 13, 700)
    log = pf.Trajectories(*random_log(env, 700), 4, lengths=lengths, terminated=False)
    model = pf.AdaptivePCID(backend=backend).fit_trajectories(log)
    # Seven symbols, of which one needs two clones and one at least two.
    assert 9 <= model.n_states[-1] <= 11
    # Seeing the cell would earn no more than this.
    values = np.zeros(11)
    for _ in range(12):
        values = (env.transitions * (env.rewards[..., 0] + values)).sum(axis=2).max(axis=0)
    assert exact_value(model.plan(), env, 2000) > 0.75 * env.start @ values


class OneDoor(gymnasium.Env):
    """The tiger, but the episode ends at the first door."""

    observation_space, action_space = gymnasium.spaces.Discrete(3), gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        return 2, {}

    def step(self, action):
        if action:
            return 2, -10.0 if action == 1 + self.side else 2.0, True, False, {}
        return self.side ^ int(self.np_random.random() < 0.2), -0.1, False, False, {}


def test_episodes_may_end_and_the_wrapper_shows_the_likeliest_state():
    model = pf.AdaptivePCID().fit(env := pf.envs.from_gymnasium(OneDoor, 8))
    # Opening after one sound earns −0.5, and after a lead of two about 1.
    assert exact_value(model.plan(), env, 4000) > 0.85
    wrapped, agreed = pf.envs.with_latent_states(OneDoor(), model), {}
    for seed in range(200):
        wrapped.reset(seed=seed)
        state = [wrapped.step(0)[0] for _ in range(7)][-1]
        agreed.setdefault(state, []).append(wrapped.unwrapped.side)
    assert sum(np.bincount(sides).max() for sides in agreed.values()) > 180


class Echo:
    """Shows one of three symbols at random, and pays for naming the one of two steps before."""

    horizon, n_actions = 12, 3

    def reset(self, n, seed):
        self.shown, self.level = np.random.default_rng(seed).integers(3, size=(13, n)), 0
        return np.eye(3)[self.shown[0]]

    def step(self, actions):
        paid = (self.level >= 2) * (actions == self.shown[self.level - 2])
        self.level += 1
        return np.eye(3)[self.shown[self.level]], paid * 1.0


def test_a_reward_for_an_earlier_symbol_is_earned():
    model = pf.AdaptivePCID().fit(Echo())
    assert (exact_value(model.plan(), Echo(), 500), model.verdict.ok) == (10, True)


def test_the_planner_finds_the_tigers_value_from_its_true_counts(context):
    # A state is a side and a sound, and the last is the start.
    sides, sounds = np.divmod(np.arange(4), 2)
    moves = np.full((5, 3, 4), 50)
    moves[:4, 0] = (sides[:, None] == sides) * np.where(sides == sounds, 170, 30)
    moves[4, 0] = np.where(sides == sounds, 85, 15)
    paid = np.array([[-1, -100, 10]] * 2 + [[-1, 10, -100]] * 2 + [[-1, -45, -45]], float)
    counts = moves[moves > 0]
    counted = TransitionCounts.of([0, *np.nonzero(moves)], counts, 0.0 * counts, 0.0 * counts)
    dynamics = Dynamics(counted.spread(np.zeros(12, int)), np.eye(5)[4], [5] * 13, 3)
    plan = BeliefPlanner(context.kernels, dynamics, np.append(sounds, 2)).plan(
        np.array([paid] * 12)
    )
    assert dynamics.reach(plan)[0] == pytest.approx(best_for_the_tiger(12), rel=0.005)


def test_a_reward_that_only_the_level_settles_says_nothing_of_the_state(context):
    coins, zeros = context.rng.integers(2, size=400), np.zeros((400, 3), int)
    rewards = np.c_[np.full(400, 0.5), 0.1 + 0.8 * coins, 0.1 + 0.7 * coins]
    classes = Outcomes.of(context.kernels, episodes_of(zeros, rewards), zeros[:, [0] * 4]).classes
    assert np.array_equal(classes.reshape(400, 3), np.c_[np.full(400, -1), coins, coins])


def test_the_command_has_the_classic_worlds(cli):
    status, out, _ = cli("run", "--env", "cheese-maze", "--horizon", 10, "--noise", 0, "--json")
    record = json.loads(out)
    assert (status, record["n_states"][-1], record["warnings"]) == (0, 11, [])


@pytest.mark.parametrize("make", [pf.envs.tiger, pf.envs.cheese_maze])
def test_the_classic_worlds_keep_the_contract(make):
    pf.envs.check_env(env := make(3, noise=0.1))
    env.reset(2, 0)
    with pytest.raises(ValueError, match="2 integers from 0 to"):
        env.step(np.array([0, -1]))
