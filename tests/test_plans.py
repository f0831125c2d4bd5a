"""Plans for rewards of any size and type, for equal routes and for longer horizons."""

import gymnasium
import numpy as np
import pytest

import pcid_fast as pf
from support import Altered, corridor, lock, slippery_room


@pytest.fixture(scope="module")
def firm_lake():
    env = pf.envs.from_gymnasium("FrozenLake-v1", 30, options={"is_slippery": False})
    return pf.AdaptivePCID().fit(env)


def test_of_equal_plans_it_takes_the_one_paid_soonest(firm_lake, tmp_path):
    firm_lake.save(tmp_path / "m")
    lake = gymnasium.make("FrozenLake-v1", is_slippery=False)
    agent = pf.envs.gymnasium_agent(pf.load(tmp_path / "m").plan(), lake)
    seen = lake.reset(seed=0)[0]
    for level in range(6):
        seen, reward, *_ = lake.step(agent(level, seen))
    assert reward == 1


def test_sooner_also_holds_in_noise_but_never_beats_more():
    # Action 0 waits, action 1 takes a prize and ends, and at level 3 the prize may be larger.
    tables = np.tile(np.eye(2)[[[0, 1], [1, 1]]], (5, 1, 1, 1))
    for late_prize, first_actions in ((1, [1, 1, 1, 1]), (1.001, [0, 0, 0, 1])):
        rewards = np.zeros((5, 2, 2))
        rewards[:, 0, 1] = 1, 1, 1, late_prize, 1
        env = pf.envs.BlockMDP(tables, rewards, [1, 0], pf.envs.GaussianEmission(np.eye(2), 0.1))
        policy = pf.AdaptivePCID(stationary=False).fit(env).plan()
        assert [policy.act(level, [[1, 0]])[0] for level in range(4)] == first_actions


def test_a_reward_function_can_negate_bytes(firm_lake):
    assert firm_lake.plan(lambda level, seen, actions: -seen[:, 0]).predicted_value == -1


@pytest.mark.parametrize("learner", [pf.PCID, pf.AdaptivePCID])
@pytest.mark.parametrize("offset", [1e4, 1e8, -1e8])
def test_a_large_amount_added_to_every_reward_changes_nothing(learner, offset):
    model = learner().fit(Altered(lock(8), rewards=lambda paid, level: paid + offset))
    assert pf.evaluation.policy_value(model.plan(), lock(8)) == pytest.approx(0.5, abs=0.01)
    assert model.plan().predicted_value - 8 * offset == pytest.approx(0.5, abs=0.15)


def test_a_large_amount_leaves_a_shared_model_as_it_was():
    model = pf.AdaptivePCID().fit(Altered(corridor(8), rewards=lambda paid, level: paid + 1e8))
    assert model.plan(horizon=20).predicted_value - 20e8 == pytest.approx(16, abs=1e-3)


@pytest.mark.filterwarnings("ignore:No reward")
def test_a_longer_horizon_warns_of_untried_states():
    model = pf.AdaptivePCID().fit(slippery_room(4))
    model.plan(horizon=3)
    with pytest.warns(pf.PCIDWarning, match="12 steps can reach states with untried actions"):
        model.plan(horizon=12)
