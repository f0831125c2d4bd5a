"""The Arcade Learning Environment, whose noise and seeds are unlike Gymnasium's own."""

import gymnasium
import numpy as np

from pcid_fast.envs import from_gymnasium
from support import needs

needs("ale_py")


def play(env, n, seed):
    first = env.reset(n, seed)
    return first, np.hstack([env.step(np.full(n, 2 + step % 2))[0] for step in range(env.horizon)])


def test_copies_of_one_layout_have_their_own_sticky_actions():
    with from_gymnasium("ALE/Breakout-v5", 30, 0, options={"obs_type": "ram"}) as env:
        first, later = play(env, 4, 0)
        np.testing.assert_array_equal(play(env, 4, 0)[1], later)
    assert (len(np.unique(first, axis=0)), len(np.unique(later, axis=0))) == (1, 4)


def test_its_own_vector_takes_any_seed():
    def make():
        return gymnasium.make_vec("ALE/Breakout-v5", num_envs=2, num_threads=1, stack_num=1)

    with from_gymnasium(make, 1) as env:
        assert {len(play(env, 2, seed)[1]) for seed in range(6)} == {2}


def test_its_ids_need_no_module(python):
    script = "import pcid_fast as pf; print(pf.envs.from_gymnasium('ALE/Freeway-v5', 2).n_actions)"
    assert python("-c", script).stdout == "3\n"
