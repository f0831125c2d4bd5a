import json

import numpy as np
import pytest

import pcid_fast as pf
import worlds
from pcid_fast.envs import BlockMDP, GaussianEmission
from support import Altered, assert_solves, corridor, lock, with_emission


def fit(env, **settings):
    return pf.AdaptivePCID(**settings).fit(env)


def embeddings(levels, states=3, width=20):
    rng = np.random.default_rng(0)
    return [np.linalg.qr(rng.normal(size=(width, states)))[0].T for _ in range(levels)]


def noisy(means, rng):
    return means + rng.normal(0, 0.1, means.shape)


@pytest.mark.parametrize(
    ("make", "episodes", "value", "epsilon"),
    [
        (lambda: lock(20, "bernoulli"), 4000, 0.9, 0.1),
        (lambda: lock(20), 4000, 0.9, 0.1),
        (lambda: lock(40, noise=0.3), 12_000, 0.8, 0.2),
        (lambda: lock(15, "digits"), 12_000, 0.85, 0.1),
        (lambda: pf.envs.diabolical_lock(20), 15_000, 0.95, 0.1),
        (lambda: pf.envs.random_block_mdp(6), 15_000, 0.9, 0.2),
    ],
    ids=["bernoulli", "gaussian", "overlapping", "digits", "diabolical", "random"],
)
def test_the_defaults_solve_the_benchmarks(backend, make, episodes, value, epsilon):
    env = make()
    model = fit(env, backend=backend)
    assert_solves(model, env, value, epsilon)
    assert model.episodes < episodes


def test_it_separates_start_states_that_differ_only_in_their_future():
    env = pf.envs.diabolical_lock(3, seed=1)
    assert not np.array_equal(*env.transitions[0][:2])
    assert len(set(fit(env).decode(0, env.observe(0, [0, 1], seed=0)))) == 2


def test_a_difference_that_shows_only_at_the_end_repairs_every_earlier_level():
    # The start state is carried along unchanged, and decides only which last action pays.
    transitions = np.tile(np.eye(2)[:, None], (5, 1, 2, 1))
    rewards = np.zeros((5, 2, 2))
    rewards[-1] = np.eye(2)
    env = BlockMDP(transitions, rewards, [0.5, 0.5], GaussianEmission(embeddings(6, 2), 0.1))
    model = fit(env)
    assert model.n_states == [2] * 6
    assert_solves(model, env)


@pytest.mark.parametrize("noise", [0, 0.1])
def test_states_that_differ_only_in_observations_are_one(noise):
    def emit(level, states, rng):
        observations = np.eye(9)[3 * states + rng.integers(3, size=len(states))]
        return observations + rng.normal(0, noise, observations.shape)

    env = with_emission(lock(5), emit)
    model = fit(env)
    assert model.n_states == [1, 3, 3, 3, 3, 3]
    assert_solves(model, env)


@pytest.mark.parametrize("structure", ["clusters", "directions"])
def test_loud_irrelevant_structure_is_ignored(structure):
    rotation = embeddings(1, 20)[0]

    def emit(level, states, rng):
        n = len(states)
        loud = (
            np.eye(17)[rng.integers(6, size=n)]
            if structure == "clusters"
            else rng.normal(size=(n, 17))
        )
        return noisy(np.c_[np.eye(3)[states], 100 * loud], rng) @ rotation

    env = with_emission(lock(5), emit)
    model = fit(env)
    assert model.n_states == [1, 3, 3, 3, 3, 3]
    assert_solves(model, env)


def test_a_very_loud_distractor_mixed_into_every_feature():
    mixing = np.linalg.qr(np.random.default_rng(0).normal(size=(30, 30)))[0]

    def emission(level, states, rng):
        rows = noisy(np.eye(3, 30)[states], rng)
        rows[:, 3:13] += rng.choice([-10_000, 10_000], (len(states), 10))
        return rows @ mixing

    env = with_emission(lock(6), emission)
    assert_solves(fit(env), env)


def test_a_level_is_reused_once_all_its_states_have_been_seen():
    model = fit(corridor(8))
    assert [each.level for each in model.diagnostics[1:] if not each.reused] == [1, 2, 3, 4]


def test_observations_may_change_halfway():
    first, second = embeddings(2)
    env = with_emission(lock(12), GaussianEmission([first] * 7 + [second] * 6, 0.1))
    model = fit(env)
    assert model.n_states == [1] + [3] * 12
    assert_solves(model, env)


def test_diagnostics_need_no_truth_and_agree_with_it():
    last = fit(lock(10, noise=0.2)).diagnostics[-1]
    assert last.n_states == 3
    assert last.separation == pytest.approx(np.sqrt(2) / 0.2, rel=0.1)
    assert last.reach == pytest.approx(0.9, abs=0.1)


def test_a_smaller_epsilon_buys_more_episodes():
    assert fit(lock(), epsilon=0.02).episodes > 3 * fit(lock()).episodes


def is_alive(level, observations, actions):
    return 1.0 * (observations[:, :3].argmax(axis=1) < 2)


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("budget", [1, 300, 500])
def test_running_out_of_episodes_warns_and_leaves_a_usable_model(budget, noise):
    env = Altered(lock(60, noise=noise))
    with pytest.warns(pf.PCIDWarning) as caught:
        model = fit(env, max_episodes=budget)
    assert model.episodes == env.started == budget
    assert tuple(str(each.message) for each in caught) == model.warnings
    assert f"max_episodes={budget} ran out at level" in model.warnings[0]
    assert len(model.n_states) == 61
    # What the budget reached is learned. Guessing passes six levels once in 64 tries.
    agent, observations = model.plan(reward=is_alive).start(200), env.reset(200, 1)
    for _ in range(6):
        observations = env.step(agent.act(observations))[0]
    assert (is_alive(6, observations, None).mean() > 0.1) == (budget > 1)
    assert model.plan(reward=lambda level, x, actions: actions).act(0, np.zeros((1, 63))).shape == (
        1,
    )


def test_too_many_states_warn_and_name_the_level():
    with pytest.warns(pf.PCIDWarning) as caught:
        model = fit(lock(), max_states=2)
    assert "At level 1, there are more than max_states=2 states" in str(caught[0].message)
    assert max(model.n_states) <= 2


@pytest.mark.parametrize("regressor", ["linear", "mlp"])
def test_observations_that_no_linear_decoder_can_read(regressor):
    def random_sign(level, states, rng):
        return noisy(rng.choice([-1, 1], (len(states), 1)) * np.eye(4)[states], rng)

    env = with_emission(lock(3), random_sign)
    assert_solves(fit(env, regressor=regressor), env)


@pytest.mark.filterwarnings("ignore::pcid_fast.PCIDWarning")
def test_a_network_reads_what_neither_the_features_nor_their_absolute_values_can():
    env = worlds.faint_signs(0)
    models = [fit(env, regressor=each, max_episodes=3000) for each in ("linear", "mlp")]
    linear, network = (pf.evaluation.policy_value(each.plan(), env) for each in models)
    assert linear < 0.3 and network > 0.45


@pytest.mark.filterwarnings("ignore::pcid_fast.PCIDWarning")
@pytest.mark.parametrize(("seed", "width", "noise"), [(0, 1, 0), (1, 40, 0), (2, 1, 1), (0, 40, 1)])
def test_pure_noise_and_constants_are_one_symbol(seed, width, noise):
    env = with_emission(lock(8), GaussianEmission(np.full((3, width), 5), noise))
    model = fit(env, seed=seed, max_episodes=4000)
    # The actions alone may still lead to states, but no observation tells them apart.
    assert len(set(model.decode(4, env.observe(4, np.arange(300) % 3, seed=0)))) == 1
    assert not model.verdict.ok or model.verdict.value > 10 * model.verdict.random_value


def test_one_action():
    env = BlockMDP(
        [[[[0.5, 0.5]]], np.eye(2)[:, None]],
        [[[0]], [[0], [1]]],
        [1],
        GaussianEmission(np.eye(2), 0.1),
    )
    assert fit(env).n_states == [1, 2, 2]


@pytest.mark.parametrize("observations", ["bernoulli", "gaussian"])
@pytest.mark.parametrize("horizon", [1, 2, 3])
def test_the_shortest_horizons(observations, horizon):
    env = lock(horizon, observations)
    model = fit(env)
    assert model.n_states == [1] + [3] * horizon
    assert_solves(model, env)


def test_duplicated_columns_and_mixed_scales(backend):
    scales = 10.0 ** np.arange(-9, 12, 3)
    env = Altered(lock(), lambda x, level: np.hstack([x * scales, x, x, 0 * x]))
    assert fit(env, backend=backend).n_states == [1, 3, 3, 3, 3]


def test_observations_that_stop_repeating_are_learned_instead():
    def emit(level, states, rng):
        return noisy(np.eye(3)[states], rng) if level > 6 else np.eye(3)[states]

    env = with_emission(lock(10), emit)
    model = fit(env)
    assert model.n_states == [1] + [3] * 10
    assert_solves(model, env)


def test_hundreds_of_repeating_states_are_all_found():
    # A walk on a 20 × 20 torus, which can be in (level + 1)² places.
    places = np.arange(400).reshape(20, 20)
    moves = [np.roll(places, step, axis).ravel() for step in (1, -1) for axis in (0, 1)]
    table = np.eye(400)[np.transpose(moves)]
    coordinates = GaussianEmission(np.transpose(np.divmod(np.arange(400), 20)), 0)
    env = BlockMDP([table] * 9, np.zeros((9, 400, 4)), np.eye(400)[0], coordinates)
    with pytest.warns(pf.PCIDWarning, match="No reward was seen"):
        assert fit(env).n_states == [(level + 1) ** 2 for level in range(10)]


@pytest.mark.parametrize("settings", [{"epsilon": 0}, {"epsilon": np.nan}, {"max_episodes": 0}])
def test_wrong_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        pf.AdaptivePCID(**settings)


def test_the_command_reports_a_spent_budget_as_a_warning(cli):
    status, out, err = cli("run", "--algorithm", "adaptive", "--max-episodes", 300, "--json")
    assert (status, json.loads(out)["episodes"]) == (0, 300)
    assert "warning: max_episodes=300 ran out at level" in err


def test_a_network_does_not_make_overlapping_states_look_distinct():
    # One-hot means are √2 apart, which at this noise is 4.7 deviations.
    env = lock(12, noise=0.3)
    model = pf.AdaptivePCID(regressor="mlp").fit(env)
    assert model.n_states[1:] == [3] * 12
    assert model.diagnostics[6].separation == pytest.approx(2**0.5 / 0.3, rel=0.12)
    # One seed's episodes vary by a factor of two under either regressor.
    other = pf.AdaptivePCID(regressor="mlp", seed=1).fit(env)
    linear = sum(pf.AdaptivePCID(seed=seed).fit(env).episodes for seed in (0, 1))
    assert model.episodes + other.episodes < 2 * linear
