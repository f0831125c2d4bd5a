"""Plans that look better than they are: each is mended, refused, or not called ok."""

import numpy as np
import pytest

import pcid_fast as pf
from pcid_fast._adaptive.inference import choosing
from pcid_fast._verdict.audit import Audited, what_the_history_predicts
from pcid_fast.envs import BlockMDP, GaussianEmission
from support import Altered, corridor, kinds

pytestmark = pytest.mark.filterwarnings("ignore::pcid_fast.PCIDWarning")


def exact(transitions, rewards, start, shown=None):
    shown = np.eye(len(start)) if shown is None else shown
    return BlockMDP(transitions, rewards, start, GaussianEmission(shown, 0))


def earned(model, env, n=4000):
    return pf.evaluation.policy_value(model.plan(), env, episodes=n)


@pytest.mark.parametrize("cause", ["the reward", "the next observation", ""])
def test_the_audit_finds_what_an_observation_that_was_merged_away_predicts(context, cause):
    rows, coins = context.rng.integers(2, size=(600, 7)), context.rng.integers(2, size=(2, 600, 7))
    actions, earlier = context.rng.integers(2, size=(600, 6)), np.roll(rows, 3, axis=1)
    rewards = (actions == earlier[:, :-1]) if cause == "the reward" else coins[0, :, 1:]
    symbols = earlier if cause == "the next observation" else coins[1]
    columns = rows, symbols, symbols, actions, rewards, np.zeros(6, int)
    assert what_the_history_predicts(context, Audited(np.eye(2, dtype="f4"), *columns)) == cause


def test_the_verdict_has_what_random_play_earns():
    rewards = np.tile([[0.0, 0, 0, 1]], (5, 1, 1))
    verdict = pf.AdaptivePCID().fit(exact([np.ones((1, 4, 1))] * 5, rewards, [1])).verdict
    assert (verdict.ok, verdict.value) == (True, 5)
    assert verdict.random_value == pytest.approx(1.25, abs=0.3)
    assert f"random actions {verdict.random_value:.3g}" in str(verdict)


def test_a_plan_that_only_matches_random_play_is_not_ok():
    rng = np.random.default_rng(0)
    env = exact([np.ones((1, 2, 1))] * 2, np.zeros((2, 1, 2)), [1])
    model = pf.AdaptivePCID().fit(Altered(env, rewards=lambda r, _: rng.integers(2, size=len(r))))
    assert "no_better_than_chance" in kinds(model) and model.episodes > 3000


@pytest.mark.parametrize(("refutations", "expected"), [(1, []), (2, ["not_markov"])])
def test_hidden_states_that_keep_proving_wrong_are_not_ok(monkeypatch, refutations, expected):
    findings = iter([True] * refutations)
    monkeypatch.setattr(
        "pcid_fast._adaptive.verdict._overestimates", lambda *_: next(findings, False)
    )
    assert kinds(pf.AdaptivePCID(epsilon=0.15).fit(pf.envs.tiger(6))) == expected


def test_without_memory_the_tiger_is_not_ok(monkeypatch):
    monkeypatch.setattr(choosing, "CHALLENGERS", ())
    assert "not_markov" in kinds(pf.AdaptivePCID().fit(pf.envs.tiger(6)))


def blind_lock(horizon):
    """One observation. One row of actions pays 1, and a wrong first step 0.1."""
    code = np.random.default_rng(0).integers(2, size=horizon)
    moves, rewards = np.tile([0.0, 1], (horizon, 2, 2, 1)), np.zeros((horizon, 2, 2))
    moves[np.arange(horizon), 0, code] = 1, 0
    rewards[-1, 0, code[-1]], rewards[0, 0, 1 - code[0]] = 1, 0.1
    return exact(moves, rewards, [1, 0], np.ones((2, 1)))


@pytest.mark.parametrize("seed", range(4))
def test_a_blind_lock_is_opened_and_the_arrays_hold_the_plan(seed):
    model = pf.AdaptivePCID(seed=seed).fit(env := blind_lock(8))
    values = np.zeros(model.n_states[-1])
    for level in reversed(range(model.horizon)):
        values = (model.rewards[level] + model.transitions[level] @ values).max(axis=1)
    figures = earned(model, env, 10), model.plan().predicted_value, model.start @ values
    assert figures == pytest.approx((1, 1, 1))


def test_levels_whose_better_action_differs_are_not_tied():
    better, moves = np.random.default_rng(0).permutation(np.arange(10) % 2), np.zeros((10, 2, 2, 2))
    moves[..., 1] = np.where(better[:, None, None] == np.arange(2), 0.7, 0.3)
    moves[..., 0] = 1 - moves[..., 1]
    env = exact(moves, np.tile([[0.0], [1]], (10, 1, 2)), [1, 0])
    assert earned(pf.AdaptivePCID().fit(env), env) > 0.95 * 6.3


def value_of_actions(env, choose):
    values = np.zeros(env.n_states[-1])
    for level in reversed(range(env.horizon)):
        worth = env.mean_rewards[level] + env.transitions[level] @ values
        values = worth[np.arange(len(worth)), choose(level)]
    return env.start @ values


@pytest.mark.parametrize("seed", range(8))
def test_on_exact_markov_observations_the_plan_is_as_good_as_plain_counts_give(seed):
    rng, horizon = np.random.default_rng(seed), 5
    size, n_actions, tables = rng.integers(3, 13), rng.integers(2, 5), (1, horizon)[seed % 2]
    moves = rng.dirichlet(np.full(size, 0.3), (tables, size, n_actions))
    tiled = (np.resize(e, (horizon, *e.shape[1:])) for e in (moves, rng.random(moves.shape[:3])))
    env = exact(*tiled, np.full(size, 1 / size))
    exploration = pf.AdaptivePCID(seed=seed).start(env)
    policy, log = exploration.run().plan(), exploration.trajectories
    states, values, table = log.observations.argmax(axis=2), np.zeros(size), {}
    for level in reversed(range(horizon)):
        pairs, sums = (states[:, level], log.actions[:, level]), np.zeros((2, size, n_actions))
        np.add.at(sums[0], pairs, log.rewards[:, level] + values[states[:, level + 1]])
        np.add.at(sums[1], pairs, 1)
        worth = sums[0] / sums[1].clip(1)
        table[level], values = worth.argmax(axis=1), worth.max(axis=1)
    own = value_of_actions(env, lambda level: policy.act(level, np.eye(size)))
    # Two estimates from the same episodes still differ by chance.
    assert own >= 0.995 * value_of_actions(env, table.get)


@pytest.mark.parametrize("seed", range(6))
def test_a_logs_plan_distrusts_a_few_lucky_tries(seed):
    rng = np.random.default_rng(seed)
    actions = np.where(rng.random(1000) < 0.02, rng.integers(1, 8, 1000), 0)[:, None]
    log = pf.Trajectories(np.zeros((1000, 2, 1)), actions, rng.normal(0.5 * (actions == 0)), 8)
    policy = pf.AdaptivePCID().fit_trajectories(log).plan()
    assert policy.act(0, np.zeros((1, 1))) == 0
    assert policy.predicted_value == pytest.approx(0.5, abs=0.1)


def test_a_target_above_the_optimum_is_seldom_met():
    moves = np.tile([0, 0.55, 0.45], (2, 3, 2, 1))
    env = exact(moves, [np.zeros((3, 2)), np.tile([[0.0], [0], [1]], 2)], [1, 0, 0])
    fits = [
        pf.AdaptivePCID(seed=s, target_return=0.5, max_episodes=1200).fit(env) for s in range(10)
    ]
    assert sum("missed_target" not in kinds(each) for each in fits) <= 1


def test_a_new_reward_is_earned_or_refused_where_observations_behaved_alike():
    def matching(level, seen, actions):
        return seen[np.arange(len(seen)), 1 + actions]

    moves, rewards = np.tile([0, 0.5, 0.5], (2, 3, 2, 1)), np.tile([0, 0.1], (2, 3, 1))
    kept = pf.AdaptivePCID().fit(exact(moves, rewards, [1, 0, 0]))
    assert kept.plan(matching).act(1, np.eye(3)[1:]).tolist() == [0, 1]
    noisy = BlockMDP(moves, rewards, [1, 0, 0], GaussianEmission(np.eye(3), 0.01))
    with pytest.raises(ValueError, match="one state to the model"):
        pf.AdaptivePCID().fit(noisy).plan(matching)


@pytest.mark.parametrize(("noise", "ok"), [(0.1, True), (0.3, False)])
def test_the_published_algorithm_admits_heavy_noise(noise, ok):
    assert pf.PCID().fit(pf.envs.combination_lock(20, "gaussian", noise)).verdict.ok == ok


def test_a_wrapper_that_forwards_attributes_keeps_the_endings():
    class Forwarding:
        def __getattr__(self, name):
            return getattr(env, name)

    env = pf.envs.from_gymnasium("FrozenLake-v1", 30)
    (exploration := pf.AdaptivePCID().start(Forwarding())).run(100)
    assert exploration.trajectories.lengths.mean() < 20


def test_a_constant_action_may_be_the_best_plan():
    assert pf.AdaptivePCID().fit(corridor(6, 0)).verdict.ok


@pytest.mark.parametrize(("name", "algorithm"), [("lock-gaussian", "pcid"), ("t-maze", "adaptive")])
def test_the_default_algorithm_suits_the_problem(name, algorithm, tmp_path):
    (record,) = pf.sweeps.run_sweep({"env": name, "horizon": 11}, tmp_path, jobs=1)
    assert record["algorithm"] == algorithm and record["value"] > 0.85 * record["optimal_value"]
