"""States that look alike and differ by their history."""

import warnings
from pathlib import Path

import numpy as np
import pytest

import pcid_fast as pf
from pcid_fast._adaptive.perception.mixture.gaussians import Gaussians
from pcid_fast._model.dynamics import Dynamics, TransitionCounts
from support import assert_same_model, corridor, kinds, needs, random_log, slippery_room

ROWS, COLUMNS, HORIZON = 4, 5, 14
STEPS_TO_GOAL = ROWS + COLUMNS - 2


def small_room(horizon=HORIZON, **settings):
    return pf.envs.room(horizon, ROWS, COLUMNS, **settings)


def fit(env, **settings):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pf.PCIDWarning)
        return pf.AdaptivePCID(**settings).fit(env)


def value(policy, env):
    return pf.evaluation.policy_value(policy, env, episodes=500)


def run(policy, env, n=1):
    """The true states at every level, and the agent's before each step."""
    agent, observations = policy.start(n), env.reset(n, 0)
    true, believed = [env.latent_states], []
    for _ in range(env.horizon):
        observations = env.step(agent.act(observations))[0]
        true.append(env.latent_states)
        believed.append(agent.states)
    return np.array(true), np.array(believed)


@pytest.fixture(scope="module", params=[0, 0.1], ids=["exact", "noisy"])
def noise(request):
    return request.param


@pytest.fixture(scope="module")
def model(noise):
    return pf.AdaptivePCID().fit(small_room(noise=noise))


def test_every_cell_of_the_room_is_found_once(model, noise):
    assert (model.n_states[-1], model.stationary, model.needs_history) == (20, True, True)
    assert model.verdict.ok
    assert "policy.start" in str(model.verdict)
    result = pf.evaluation.evaluate(model, small_room(noise=noise), episodes=200)
    assert result.value == result.optimal_value == HORIZON - STEPS_TO_GOAL
    assert (result.cover_epsilon, result.decoding_accuracy) == pytest.approx((0, 1), abs=0.01)


def test_the_cover_of_another_room_is_judged_poor(model):
    result = pf.evaluation.evaluate(model, small_room(seed=1), episodes=200)
    assert result.cover_epsilon > 0.9
    assert result.decoding_accuracy < 0.9


def test_each_policy_of_the_cover_reaches_its_own_cell(model, noise):
    env, arrivals = small_room(noise=noise), set()
    for state in range(20):
        true, believed = run(model.policy_to(10, state), env)
        assert believed[10, 0] == state
        arrivals.add(true[10, 0])
    assert len(arrivals) == 20


def test_it_plans_for_a_new_reward(model, noise):
    env = small_room(noise=noise)
    symbols = small_room().observe(0, np.arange(20), seed=0).argmax(axis=1)
    for symbol in range(4):
        policy = model.plan(lambda _, seen, actions, symbol=symbol: seen.argmax(axis=1) == symbol)
        paid = [np.tile(symbols[:, None] == symbol, 4) * 1.0] * HORIZON
        best = pf.evaluation.optimal_value(
            pf.envs.BlockMDP(env.transitions, paid, env.start, env._emission)
        )
        assert np.sum(symbols[run(policy, env)[0][:-1]] == symbol) == best


@pytest.mark.parametrize("horizon", [9, 30])
def test_it_plans_for_another_horizon(model, noise, horizon):
    env = small_room(horizon, noise=noise)
    assert value(model.plan(horizon=horizon), env) == horizon - STEPS_TO_GOAL


def test_decode_guesses_from_one_observation_and_act_refuses_to(model, noise):
    env = small_room(noise=noise)
    observations = env.observe(10, np.arange(20), seed=0)
    states = model.decode(10, observations)
    guessed = [model.examples(10, state).mean(axis=0).argmax() for state in states]
    assert guessed == observations.argmax(axis=1).tolist()
    with pytest.raises(ValueError, match=r"policy\.start"):
        model.plan().act(0, env.reset(1, 0))


def test_a_saved_model_remembers_as_it_did(model, noise, tmp_path):
    model.save(tmp_path / "room.npz")
    loaded, env = pf.load(tmp_path / "room.npz"), small_room(noise=noise)
    assert_same_model(model, loaded)
    np.testing.assert_equal(run(loaded.plan(), env, 5), run(model.plan(), env, 5))


def test_a_stored_file_of_version_3_carries_its_cue():
    stored = pf.load(Path(__file__).parent / "samples" / "v3-memory.npz")
    assert (stored.needs_history, value(stored.plan(), pf.envs.t_maze(5, 3))) == (True, 1)


def test_a_resumed_fit_is_the_unbroken_one(model, noise, tmp_path):
    exploration = pf.AdaptivePCID().start(small_room(noise=noise))
    assert exploration.run(model.episodes - 250).needs_history
    exploration.save(tmp_path / "paused.npz")
    assert_same_model(pf.resume(tmp_path / "paused.npz", small_room(noise=noise)).run(), model)


def test_its_picture_is_drawn(model, tmp_path, cli):
    model.save(tmp_path / "room.npz")
    assert cli("show", tmp_path / "room.npz", "--plot", tmp_path / "room.svg")[0] == 0
    assert "20 states at all levels" in (tmp_path / "room.svg").read_text()


def test_a_log_is_enough(noise):
    env = pf.envs.room(16, 3, 3, noise=noise)
    model = pf.AdaptivePCID().fit_trajectories(pf.Trajectories(*random_log(env, 600), 4))
    assert (model.n_states[-1], value(model.plan(), env)) == (9, 12)


@pytest.mark.parametrize("settings", [{"backend": "numpy"}, {"stationary": False}], ids=str)
def test_other_settings_remember_too(settings):
    env = pf.envs.room(8, 3, 3)
    model = fit(env, **settings)
    assert (max(model.n_states), value(model.plan(), env)) == (9, 4)


def test_a_decoder_of_many_symbols_is_not_given_the_automatons_states_as_guesses(monkeypatch):
    monkeypatch.setattr(Gaussians, "likes_guesses", property(lambda shown: len(shown) >= 4))
    assert fit(small_room(noise=0.1)).n_states[-1] == 20


def test_a_cue_is_carried_down_the_corridor(noise):
    env = pf.envs.t_maze(12, 8, noise)
    model = pf.AdaptivePCID().fit(env)
    assert (model.n_states[-1], value(model.plan(), env)) == (2 * 9 + 1, 1)


def test_a_cue_is_found_in_noise_where_nothing_else_needs_memory():
    # Both actions lead on through cells that each have an observation of their own.
    cues, cells = np.divmod(np.arange(8), 4)
    moves = np.eye(8)[np.tile(4 * cues + np.minimum(cells + 1, 3), (2, 1)).T]
    rewards = np.zeros((4, 8, 2))
    rewards[-1, np.arange(8), cues] = 1
    shown = pf.envs.GaussianEmission(np.eye(5)[np.where(cells, cells + 1, cues)], 0.1)
    env = pf.envs.BlockMDP([moves] * 4, rewards, (cells == 0) / 2, shown)
    assert value(fit(env).plan(), env) == 1


def test_sticky_actions_are_remembered():
    # A ring of six cells, where the last action is repeated one time in three.
    ring = np.eye(6)[(np.arange(6)[:, None] + [-1, 1]) % 6]
    moves = np.einsum("sat,ab->satb", ring, np.eye(2)).reshape(6, 2, 12)
    table = ((2 * moves[:, None] + moves[:, :, None]) / 3).reshape(12, 2, 12)
    rewards = np.tile(np.arange(12)[:, None] // 2 == 3, (10, 1, 2)) * 1.0
    shown = pf.envs.GaussianEmission(np.eye(6).repeat(2, axis=0), 0)
    env = pf.envs.BlockMDP([table] * 10, rewards, np.eye(12)[0], shown)
    model = fit(env)
    assert model.needs_history
    assert value(model.plan(), env) > 0.95 * pf.evaluation.optimal_value(env)
    # That fit stops once its plan is sure, when a rare step may still be merged wrongly.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pf.PCIDWarning)
        model = pf.AdaptivePCID().fit_trajectories(pf.Trajectories(*random_log(env, 3000), 2))
    # In each state one action is the last one, and is certain.
    chances = np.sort(model.transitions[5].max(axis=2), axis=1)
    assert chances[:, 1].tolist() == [1] * len(chances)
    assert chances[:, 0].mean() == pytest.approx(2 / 3, abs=0.05)


@pytest.mark.parametrize(
    "env", [corridor(8, 0), corridor(8), slippery_room(noise=0), slippery_room()], ids=range(4)
)
def test_a_world_that_shows_its_state_gets_no_memory(env):
    model = pf.AdaptivePCID().fit(env)
    assert (model.needs_history, max(model.n_states)) == (False, env.n_states[0])


@pytest.mark.parametrize("slip", [0.05, 0.4])
def test_a_slippery_room_is_mapped_and_played_well(slip):
    env = pf.envs.room(10, 3, 4, slip=slip)
    model = fit(env)
    assert (model.n_states[-1], kinds(model)) == (12, [])
    assert value(model.plan(), env) > 0.8 * pf.evaluation.optimal_value(env)


def test_a_cautious_plan_passes_over_a_shortcut_that_was_tried_once(context):
    # Action 0 has reached the prize in its one try, and action 1 in 90 of 100.
    fields = np.array([[0, 0, 0, 1], [0, 0, 1, 0], [0, 0, 1, 1], [1, 0, 0, 0], [1, 1, 0, 1]]).T
    counts, paid = np.array([1, 10, 90, 10, 91]), np.array([0, 0, 0, 0, 91.0])
    dynamics = Dynamics(
        TransitionCounts.of(list(fields), counts, paid, paid), np.ones(1), [1, 2, 2], 2
    )
    plans = dynamics.best_plan, dynamics.cautious_plan
    first = [each(context.kernels, dynamics.mean_rewards()).actions[0, 0, 0] for each in plans]
    assert first == [0, 1]


@pytest.mark.parametrize("budget", [150, 250, 400])
@pytest.mark.parametrize("seed", [0, 1])
def test_a_plan_earns_no_less_than_the_best_episode(budget, seed):
    env = pf.envs.room(24, 7, 7, symbols=3, seed=seed)
    model = fit(env, max_episodes=budget, seed=seed)
    assert value(model.plan(), env) >= model.returns.max() > 0


@pytest.mark.parametrize("seed", range(3))
def test_a_budget_is_not_stopped_by_max_states(tmp_path, seed):
    env = pf.envs.room(20, 6, 6, seed=seed)
    model = fit(env, max_states=20, max_episodes=500)
    assert "partial_cover" in kinds(model)
    model.save(tmp_path / "partial.npz")
    assert (max(model.n_states), value(pf.load(tmp_path / "partial.npz").plan(), env)) == (20, 10)
    assert "too_many_states" in kinds(fit(env, max_states=20))


def test_key_corridor_is_solved_through_its_own_view():
    needs("minigrid")
    gridworlds, name = needs("gridworlds"), "MiniGrid-KeyCorridorS3R1-v0"
    env = pf.envs.from_gymnasium(name, 24, layout_seed=0)
    plain = gridworlds.gymnasium.make(name)
    agent = pf.envs.gymnasium_agent(fit(env, max_episodes=500).plan(), plain)
    paid, steps = gridworlds.play(agent, plain, 24, seed=0)
    assert paid > 0
    assert steps <= gridworlds.shortest_path(name, 0) + 2


def test_the_t_maze_pays_the_turn_that_its_cue_stands_for():
    env = pf.envs.t_maze(5, 3)
    cues = env.reset(100, 0).argmax(axis=1)
    seen = [env.step(np.zeros(100, int))[0].argmax(axis=1) for _ in range(3)]
    assert np.array_equal(seen, np.tile([[2], [2], [3]], 100))
    paid = env.step(np.full(100, 2))[1]
    assert {*zip(cues, paid, strict=True)} in ({(0, 0), (1, 1)}, {(0, 1), (1, 0)})
    assert not env.step(np.full(100, 3))[1].any()


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: pf.envs.room(12), "takes 13 steps"),
        (lambda: pf.envs.t_maze(10), "takes 11 steps"),
        (lambda: pf.envs.room(20, symbols=0), "symbols"),
        (lambda: pf.envs.t_maze(20, noise=-1), "noise"),
    ],
)
def test_a_problem_that_cannot_be_solved_or_made_is_refused(make, words):
    with pytest.raises(ValueError, match=words):
        make()


def test_the_command_line_has_both(cli):
    for name, option in (("room", "rows=3"), ("t-maze", "length=4")):
        status, out, _ = cli(
            "run", "--env", name, "--env-option", option, "--algorithm", "adaptive"
        )
        assert status == 0
        assert "The cover is good" in out


def test_memory_does_not_stand_in_for_a_symbol_that_is_found_late():
    model = pf.AdaptivePCID(seed=115).fit(pf.envs.combination_lock(50, seed=115))
    assert (max(model.n_states), model.verdict.ok) == (3, True)
