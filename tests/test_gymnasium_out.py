import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import pcid_fast as pf
from pcid_fast._gym.registration import PROBLEMS


@pytest.mark.parametrize("name", PROBLEMS)
def test_gymnasiums_own_checker_passes_without_a_warning(name):
    env = gymnasium.make(f"pcid_fast:{name}", horizon=13)
    check_env(env.unwrapped)
    vector = gymnasium.make_vec(f"pcid_fast:{name}", num_envs=300, horizon=13)
    assert vector.observation_space.contains(vector.reset(seed=0)[0])
    assert vector.observation_space.contains(vector.step(vector.action_space.sample())[0])


@pytest.mark.parametrize("first", ["gymnasium, pcid_fast", "pcid_fast, gymnasium", "gymnasium"])
def test_the_ids_are_registered_in_any_order_of_imports(python, first):
    script = f"import {first}; print(gymnasium.make('pcid_fast:LockGaussian-v0').action_space)"
    assert python("-W", "error", "-c", script).stdout == "Discrete(4)\n"


def test_the_vector_env_is_the_same_lock_and_resets_on_the_step_after_the_end():
    settings = {"horizon": 3, "switch_prob": 0}
    vector = gymnasium.make_vec("LockBernoulli-v0", num_envs=500, layout_seed=4, **settings)
    vector.reset(seed=1)
    for level, table in enumerate(pf.envs.combination_lock(seed=4, **settings).transitions, 1):
        observations, rewards, ended, _, info = vector.step(np.full(500, table[0, :, 0].argmax()))
        assert (set(observations[:, 0]), set(ended), set(info["level"])) == (
            {1},
            {level == 3},
            {level},
        )
    assert rewards.mean() == pytest.approx(0.5, abs=0.1)
    _, rewards, ended, _, info = vector.step(np.zeros(500, int))
    assert not (rewards.any() or ended.any() or info["level"].any())
