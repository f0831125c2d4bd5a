"""Limits of time, episodes and return. The clock here moves only as the environment steps."""

import json
import types

import numpy as np
import pytest

import pcid_fast as pf
from pcid_fast._adaptive import clock, collector
from pcid_fast._adaptive.inference import choosing
from pcid_fast._experiments.settings import complete, key_of
from support import Altered, assert_same_model, corridor, kinds, lock, slippery_room

pytestmark = pytest.mark.filterwarnings("ignore::pcid_fast.PCIDWarning")


@pytest.fixture
def timed(monkeypatch):
    """Makes each step of each episode in an environment take some seconds."""
    time = types.SimpleNamespace(now=0.0)
    time.monotonic = lambda: time.now
    monkeypatch.setattr(clock, "time", time)
    monkeypatch.setattr(collector, "time", time)

    def timed(env, seconds=0.001):
        def wait(rewards, level):
            time.now += seconds * len(rewards)
            return rewards

        (slow := Altered(env, rewards=wait)).time = time
        return slow

    return timed


@pytest.mark.parametrize("limit", [0.7, 2, 3.3, 6])
def test_a_time_limit_ends_within_a_fifth_more_with_a_measured_plan(timed, limit):
    env = timed(slippery_room())
    model = pf.AdaptivePCID(max_seconds=limit).fit(env)
    assert 0.8 * limit <= env.time.now <= 1.2 * limit
    assert kinds(model)[0] == "out_of_time"
    assert (model.episodes, model.steps) == (env.started, env.stepped)
    low, high = model.verdict.value_interval
    value = pf.evaluation.policy_value(model.plan(), slippery_room(), episodes=500)
    # Three standard errors, since one of four 95% intervals often misses.
    assert value == pytest.approx((low + high) / 2, abs=0.75 * (high - low))


def test_a_search_is_cut_short_as_a_batch_is(timed):
    env, during = timed(lock(8), seconds=0), []

    def slow_search(level, episodes):
        # Only a search reports twice at the same count of episodes.
        env.time.now += 5 * (episodes > 200 and during[-1] == episodes)
        during.append(episodes)

    model = pf.AdaptivePCID(max_seconds=5.4).fit(env, progress=slow_search)
    assert (env.time.now, kinds(model)[0]) == (5, "out_of_time")
    assert model.episodes == env.started < 500
    assert model.verdict.value is not None


def test_checks_that_there_was_no_time_for_are_named(timed):
    env = timed(lock(8), seconds=0)

    def stall(level, episodes):
        env.time.now += 10 * (episodes > 200)

    model = pf.AdaptivePCID(max_seconds=5).fit(env, progress=stall)
    assert "No time was left to test" in model.warnings[0]
    assert model.verdict.value is not None


@pytest.mark.parametrize("limits", [{"max_seconds": 1e6}, {"target_return": 9}])
def test_a_limit_that_is_not_reached_changes_nothing_that_is_learned(limits):
    limited, free = (pf.AdaptivePCID(**each).fit(lock(4)) for each in (limits, {}))
    assert (limited.episodes, limited.n_states) == (free.episodes, free.n_states)
    np.testing.assert_equal(list(limited.transitions), list(free.transitions))


def test_a_limit_too_short_for_one_batch_is_an_error(timed):
    with pytest.raises(ValueError, match=r"max_seconds=0\.05 is too short .* one batch"):
        pf.AdaptivePCID(max_seconds=0.05).fit(timed(slippery_room()))


def test_the_report_blames_a_poor_cover_on_the_limit(cli):
    out = cli("run", "--algorithm", "adaptive", "--max-episodes", 50)[1]
    assert "since exploring stopped early" in out and "--epsilon" not in out


def test_the_command_fails_on_a_limit_too_short(cli):
    status, out, err = cli("run", "--algorithm", "adaptive", "--max-seconds", 1e-9)
    assert (status, out) == (1, "")
    assert "pcid: error: max_seconds=1e-09 is too short" in err


@pytest.mark.parametrize(
    ("setting", "error"),
    [
        ({"max_seconds": 0}, ValueError),
        ({"max_seconds": float("nan")}, ValueError),
        ({"max_seconds": "5"}, TypeError),
        ({"target_return": float("inf")}, ValueError),
        ({"target_return": True}, TypeError),
    ],
)
def test_a_wrong_limit_is_refused_by_name(setting, error):
    with pytest.raises(error, match=next(iter(setting))):
        pf.AdaptivePCID(**setting)


def test_seconds_add_up_over_pauses_and_resumptions(timed, tmp_path):
    env, path = timed(slippery_room()), tmp_path / "c"
    exploration = pf.AdaptivePCID(max_seconds=2).start(env)
    while not exploration.finished:
        first = exploration.run(episodes=20, checkpoint=path)
        env.time.now += 100
    assert 160 <= first.episodes <= 240
    assert_same_model(pf.resume(path, env).run(), first)
    further = pf.resume(path, env, max_seconds=4).run()
    assert 320 <= further.episodes <= 480
    assert pf.AdaptivePCID().fit(env, checkpoint=path).verdict.ok


def test_a_limit_that_has_passed_measures_a_paused_fit_at_once(timed, tmp_path):
    env = timed(slippery_room())
    paused = pf.AdaptivePCID().start(env).run(episodes=400, checkpoint=tmp_path / "c")
    model = pf.resume(tmp_path / "c", env, max_seconds=3).run()
    assert (paused.verdict.value, kinds(model)[0]) == (None, "out_of_time")
    assert 20 <= model.episodes - paused.episodes <= 36
    assert model.verdict.value > 0


def costly_corridor():
    """Each of 12 steps costs 1, except from the last of 5 cells: the optimum is −4."""
    paid = corridor(12)
    costs = [each - 1 for each in paid.mean_rewards]
    emission = pf.envs.GaussianEmission(np.eye(5), 0.1)
    return pf.envs.BlockMDP(paid.transitions, costs, paid.start, emission)


@pytest.mark.parametrize(
    ("make", "target"),
    [(slippery_room, 2.5), (costly_corridor, -4), (lambda: pf.envs.room(30), 12)],
)
def test_a_target_ends_a_fit_early_with_a_plan_that_earns_it(make, target):
    env = Altered(make())
    with pytest.warns(pf.PCIDWarning, match="the cover is partial"):
        model = pf.AdaptivePCID(target_return=target).fit(env)
    assert kinds(model)[0] == "partial_cover"
    assert env.started == model.episodes < 0.7 * pf.AdaptivePCID().fit(make()).episodes
    assert model.verdict.value == model.returns[-100:].mean() >= target
    assert pf.evaluation.policy_value(model.plan(), make(), episodes=500) >= target


def test_a_target_that_is_never_met_ends_as_any_fit_does_and_says_so():
    model = pf.AdaptivePCID(target_return=9).fit(corridor(12))
    assert kinds(model) == ["missed_target"]
    assert "target_return=9 was not met beyond chance: the plan earned 8" in model.warnings[0]


def test_a_target_beyond_the_optimum_costs_few_episodes():
    model = pf.AdaptivePCID(target_return=0.8).fit(lock(10))
    assert kinds(model) == ["missed_target"]
    free = pf.AdaptivePCID().fit(lock(10))
    assert model.episodes < 1.25 * free.episodes


def test_a_target_may_change_on_resuming(tmp_path):
    env, path = costly_corridor(), tmp_path / "c"
    first = pf.AdaptivePCID(target_return=-6).fit(env, checkpoint=path)
    assert_same_model(pf.resume(path, env).run(), first)
    further = pf.resume(path, env, target_return=-3).run()
    assert (kinds(first), kinds(further)) == (["partial_cover"], ["missed_target"])
    assert further.episodes > first.episodes


def test_key_corridor_meets_its_target_within_two_thousand_episodes():
    with pf.envs.from_gymnasium("MiniGrid-KeyCorridorS3R3-v0", 40, layout_seed=0) as env:
        model = pf.AdaptivePCID(seed=7, target_return=0.9).fit(env)
    assert model.episodes <= 2000
    assert model.verdict.value >= 0.9


@pytest.mark.parametrize(("budget", "measured"), [(2, 1), (30, 1), (150, 7), (300, 15)])
def test_a_small_budget_still_measures_its_plan(budget, measured):
    model = pf.AdaptivePCID(max_episodes=budget).fit(slippery_room())
    assert model.episodes == budget
    assert model.verdict.value == model.returns[-measured:].mean()


def test_a_budget_makes_the_closing_checks_and_a_larger_one_forgets_them(tmp_path, monkeypatch):
    monkeypatch.setattr(choosing, "CHALLENGERS", ())
    found = kinds(pf.AdaptivePCID(max_episodes=400).fit(pf.envs.room(30, slip=0.1)))
    assert found[:2] == ["out_of_episodes", "not_markov"]
    env = lock(30)
    early = pf.AdaptivePCID(max_episodes=100).fit(env, checkpoint=tmp_path / "c")
    assert kinds(early)[-1] == "no_reward"
    assert pf.resume(tmp_path / "c", env, max_episodes=9000).run().verdict.ok


def test_too_many_states_is_an_ending_that_measures_too():
    model = pf.AdaptivePCID(max_states=3).fit(slippery_room(noise=0))
    assert kinds(model)[0] == "too_many_states"
    assert model.verdict.value is not None


def test_progress_gives_the_states_the_best_return_and_each_limit(timed):
    learner = pf.AdaptivePCID(max_episodes=2000, max_seconds=60, target_return=9)
    exploration = learner.start(timed(corridor(12)))
    assert str(exploration) == "0 of 2,000 episodes, 0 of 60 s"
    best, n = exploration.run(episodes=300).returns.max(), exploration.episodes
    assert str(exploration) == (
        f"{n} of 2,000 episodes, {0.012 * n:.0f} of 60 s: 5 states, best return {best:g} (target 9)"
    )


def test_the_limits_are_flags_and_leave_other_runs_keys_alone(cli):
    flags = "--env room --noise 0 --horizon 30 --algorithm adaptive --target-return 12 --json"
    status, out, err = cli("run", *flags.split(), "--max-seconds", 600)
    record = json.loads(out)
    assert (status, record["max_seconds"], record["target_return"]) == (0, 600, 12)
    assert record["measured_value"] >= 12
    assert "episodes, 0 of 600 s" in err
    settings = complete({"algorithm": "adaptive"})
    older = {k: v for k, v in settings.items() if k not in ("max_seconds", "target_return")}
    assert key_of(settings) == key_of(older)
