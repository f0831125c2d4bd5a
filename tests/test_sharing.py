"""One model across time, and worlds where that would be wrong."""

import numpy as np
import pytest

import pcid_fast as pf
from support import assert_solves, corridor, kinds, lock

NOISES = pytest.mark.parametrize("noise", [0, 0.1])


@NOISES
def test_a_state_has_one_number_at_every_level(noise, backend):
    env = corridor(10, noise)
    model = pf.AdaptivePCID(backend=backend).fit(env)
    numbers = model.decode_shared(np.eye(5))
    assert (model.stationary, sorted(numbers), model.n_states[:6]) == (
        True,
        [0, 1, 2, 3, 4],
        [1, 2, 3, 4, 5, 5],
    )
    for level, count in enumerate(model.n_states):
        own = model.decode(level, np.eye(5)[:count])
        np.testing.assert_array_equal(model.shared_states(level)[own], numbers[:count])


@pytest.mark.parametrize(("paid_levels", "values"), [(None, [1, 96]), ([-1], [1, 1])])
def test_a_stationary_model_plans_for_other_horizons(paid_levels, values):
    model = pf.AdaptivePCID().fit(corridor(8, paid_levels=paid_levels))
    for horizon, value in zip((5, 100), values, strict=True):
        env, policy = corridor(horizon, paid_levels=paid_levels), model.plan(horizon=horizon)
        assert policy.predicted_value == pytest.approx(value)
        assert pf.evaluation.policy_value(policy, env, episodes=100) == pytest.approx(value)


def door_open_only_at_step_7(level, moves):
    moves[3, 1] = 4 if level == 7 else 3
    return moves


def swapped_halfway(level, moves):
    return moves[:, ::-1] if level >= 6 else moves


@NOISES
@pytest.mark.parametrize("change", [door_open_only_at_step_7, swapped_halfway])
def test_a_world_that_changes_is_solved_and_not_called_stationary(change, noise):
    env = corridor(12, noise, change=change)
    model = pf.AdaptivePCID().fit(env)
    assert not model.stationary
    assert_solves(model, env, 0.99)
    with pytest.raises(ValueError, match=r"decode_shared needs a stationary model.*differ"):
        model.decode_shared(np.eye(5))
    with pytest.raises(ValueError, match="another horizon needs a stationary model"):
        model.plan(horizon=30)


def test_insisting_either_way():
    assert not pf.AdaptivePCID(stationary=False).fit(corridor(6)).stationary
    with pytest.warns(pf.PCIDWarning):
        model = pf.AdaptivePCID(stationary=True).fit(corridor(12, change=swapped_halfway))
    assert model.stationary
    assert "not_stationary" in kinds(model)


def test_ten_times_the_horizon_costs_no_more_episodes_than_twice():
    short, long = (pf.AdaptivePCID().fit(corridor(h, cells=8)).episodes for h in (10, 100))
    assert long < 2 * short


@pytest.mark.filterwarnings("ignore:max_episodes", "ignore:The plan earned")
def test_a_small_budget_already_opens_a_long_lock():
    env = lock(100, "bernoulli")
    policy = pf.AdaptivePCID(max_episodes=1000).fit(env).plan()
    assert pf.evaluation.policy_value(policy, env, episodes=500) >= 0.45


def test_a_clock_seldom_makes_each_level_learn_alone():
    # That takes over 20,000 episodes, and happens on about one seed in twelve.
    env = pf.envs.diabolical_lock(20)
    models = [pf.AdaptivePCID(seed=seed).fit(env) for seed in range(2, 6)]
    assert sum(each.episodes >= 15_000 for each in models) <= 1
    for each in models:
        assert_solves(each, env)


def test_taxi_takes_few_episodes():
    import gridworlds

    model = pf.AdaptivePCID().fit(pf.envs.from_gymnasium("Taxi-v4", 20))
    assert model.stationary
    assert model.episodes < 3000
    assert gridworlds.share_of_optimum(model, "Taxi-v4") >= 0.97
