import json
import math

import numpy as np
import pytest

import pcid_fast as pf
import zoo
from pcid_fast._adaptive.inference import choosing
from pcid_fast._statistics.visits import Cells
from pcid_fast._verdict import measurement, neighbours
from pcid_fast.envs import BlockMDP, GaussianEmission
from support import Altered, corridor, kinds, lock, with_emission

warned = pytest.mark.filterwarnings("ignore::pcid_fast.PCIDWarning")


@pytest.mark.parametrize("chance", [0.01, 0.1, 0.5])
def test_the_interval_holds_the_mean_of_a_coin(chance):
    samples = 1.0 * (np.random.default_rng(0).random((1000, 100)) < chance)
    lows, highs = np.transpose([measurement.mean_interval(each, 0, 1) for each in samples])
    assert np.mean((lows <= chance) & (chance <= highs)) > 0.93
    assert np.mean(highs - lows) < 0.2


def test_the_smallest_chance_follows_from_the_visits():
    assert measurement.smallest_chance(30, 1, 0.95) == pytest.approx(1 - 0.05 ** (1 / 30))
    visits = measurement.visits_to_show(0.1, 4, 0.95)
    missed = sum(math.comb(visits, k) * 0.1**k * 0.9 ** (visits - k) for k in range(4))
    assert missed == pytest.approx(0.05, abs=0.01)


@pytest.mark.parametrize("hidden", [False, True])
def test_neighbours_notice_rings_that_follow_the_action(context, hidden):
    actions, angles = np.arange(300) % 2, context.rng.uniform(0, 7, 300)
    radii = 1 + (actions if hidden else context.rng.integers(2, size=300))
    features = (radii[:, None] * np.c_[np.cos(angles), np.sin(angles)]).astype(np.float32)
    cells = Cells.of(context.kernels, 0 * actions, actions, actions >= 0)
    table = neighbours.agreements(context, features, 0 * actions, [cells])
    assert neighbours.first_missed_level({3: table}) == (3 if hidden else None)


def test_a_good_model_is_measured_on_episodes_that_are_counted():
    env = Altered(lock(6))
    model = pf.AdaptivePCID().fit(env)
    verdict, (low, high) = model.verdict, model.verdict.value_interval
    assert (verdict.ok, verdict.problems, model.episodes) == (True, (), env.started)
    assert low < 0.5 < high < low + 0.21
    # The last twentieth of the episodes, or so, measure the plan.
    tails = range(model.episodes // 25, model.episodes // 15)
    assert verdict.value in [model.returns[-n:].mean() for n in tails]


@warned
def test_rewards_that_are_noise_are_measured_as_nothing():
    rng = np.random.default_rng(0)
    env = Altered(lock(6), rewards=lambda paid, level: rng.normal(0, 5, len(paid)))
    model = pf.AdaptivePCID(max_episodes=3000).fit(env)
    low, high = model.verdict.value_interval
    assert low < 0 < high
    assert model.plan().predicted_value > 0


def rare_prize(noise):
    """One action among four, at one level among four, wins with chance 0.1."""
    tables, rewards = np.tile(np.eye(2)[:, None], (4, 1, 4, 1)), np.zeros((4, 2, 4))
    tables[1, 0, 2], rewards[-1, 1], rewards[0, 0, 0] = [0.9, 0.1], 1, 0.01
    return BlockMDP(tables, rewards, [1, 0], GaussianEmission(np.eye(2), noise))


@pytest.mark.parametrize("noise", [0, 0.1])
def test_confidence_makes_epsilon_a_bound(noise):
    env = rare_prize(noise)
    models = [pf.AdaptivePCID(seed=seed, confidence=0.95).fit(env) for seed in range(10)]
    assert max(model.verdict.smallest_chance for model in models) <= 0.1
    assert min(pf.evaluation.policy_value(model.plan(), env) for model in models) > 0.09


def test_without_any_reward_it_looks_harder_and_then_says_so():
    with pytest.warns(pf.PCIDWarning, match="No reward was seen") as caught:
        barren = pf.AdaptivePCID().fit(corridor(6, 0, paid_levels=[]))
    assert (kinds(barren), barren.verdict.ok) == (["no_reward"], False)
    assert caught[0].filename == __file__
    assert barren.episodes > 3000


def parity(level, states, rng):
    """No six of these bits say anything, and all seven tell the state."""
    bits = rng.integers(2, size=(len(states), 7))
    bits[:, 0] = (bits[:, 1:].sum(axis=1) + (states == 2)) % 2
    return bits + rng.normal(0, 0.05, bits.shape)


@warned
@pytest.mark.parametrize("learner", [pf.PCID, pf.baselines.KMeansPCID])
def test_the_fixed_learners_notice_what_they_cannot_decode(learner):
    def signs(level, states, rng):
        rows = rng.choice([-1, 1], (len(states), 1)) * np.eye(4)[states]
        return rows + rng.normal(0, 0.1, rows.shape)

    problem = learner().fit(with_emission(lock(3), signs)).verdict.problems[0]
    assert (problem.kind, problem.level) == ("too_few_states", 1)
    assert "AdaptivePCID" in problem.message
    verdict = learner().fit(lock(3)).verdict
    assert (verdict.ok, verdict.value) == (True, None)


@warned
def test_states_that_no_decoder_here_can_read_are_reported():
    model = pf.AdaptivePCID().fit(with_emission(lock(2), parity))
    assert {"too_few_states", "not_markov", "blurred"} & set(kinds(model))


@warned
def test_a_cue_that_was_not_learned_is_reported(monkeypatch):
    import gridworlds

    env = pf.envs.from_gymnasium(lambda: gridworlds.MemoryChain(4), 5)
    verdict = pf.AdaptivePCID().fit(env).verdict
    assert (verdict.ok, verdict.value) == (True, 1)
    monkeypatch.setattr(choosing, "CHALLENGERS", ())
    model = pf.AdaptivePCID().fit(env)
    assert kinds(model) == ["not_markov", "no_better_than_chance"]
    assert "predicts the reward" in model.warnings[0]


@warned
def test_a_world_that_stops_paying_refutes_the_model():
    def paid(rewards, level):
        return rewards * (len(rewards) not in (1, 99, 100))

    # Only the hundred measuring episodes come so, since the first may be run alone.
    model = pf.AdaptivePCID(max_episodes=1999).fit(Altered(corridor(6, 0), rewards=paid))
    assert (model.verdict.value, kinds(model)[-1]) == (0, "overestimate")


@warned
@pytest.mark.parametrize(
    ("draw", "words"),
    [
        (lambda n, seed, calls: np.random.default_rng([seed, calls]).random(n), "same seed and"),
        (lambda n, seed, calls: np.random.default_rng(0).random(n), "ignores its seed"),
        (lambda n, seed, calls: np.full(n, np.random.default_rng(seed).random()), "same noise"),
    ],
)
def test_a_fit_notices_a_broken_contract(draw, words):
    class Careless(Altered):
        def reset(self, n, seed):
            return super().reset(n, seed) + 0.01 * draw(n, seed, self.started)[:, None]

    problem = pf.AdaptivePCID().start(Careless(corridor(6, 0))).run(100).verdict.problems[0]
    assert problem.kind == "broken_contract"
    assert words in problem.message


def test_a_small_zoo_is_solved_without_alarms():
    outcomes = [
        zoo.outcome(zoo.make(case, largest=4), seed=case) for case in range(len(zoo.EMISSIONS))
    ]
    assert [(each.solved, each.warned) for each in outcomes] == [(True, False)] * len(outcomes)


def test_the_commands_end_with_the_verdict(cli, tmp_path):
    flags = (
        "run",
        "--env",
        "gym:FrozenLake-v1",
        "--algorithm",
        "pcid",
        "--horizon",
        8,
        "--save",
        tmp_path / "m",
    )
    for out in (cli(*flags)[1], cli("show", tmp_path / "m")[1]):
        assert "Use AdaptivePCID" in out.partition("Verdict: ")[2]
    record = json.loads(
        cli(
            "run",
            "--algorithm",
            "adaptive",
            "--horizon",
            3,
            "--json",
            "--confidence",
            0.9,
            "--stationary",
            "no",
        )[1]
    )
    assert (record["stationary"], record["stationary_setting"]) == (False, False)
    assert record["value_interval"][0] < record["measured_value"] < record["value_interval"][1]
    assert record["smallest_chance"] <= 0.1


def test_a_notebook_shows_the_verdict_as_text():
    from dataclasses import replace

    from pcid_fast._model.verdict import Problem

    parts = pf.PCID().fit(lock(1))._parts
    verdict = pf.Verdict((Problem("unclassified", None, "<script>"),), 0.5, (0.4, 0.6))
    page = pf.Model(replace(parts, verdict=verdict), "numpy", 1)._repr_html_()
    assert "1 problem found" in page and "0.4 to 0.6" in page
    assert "&lt;script&gt;" in page and "<script>" not in page
