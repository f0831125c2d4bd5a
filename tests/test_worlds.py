"""Small worlds that each call for something particular, solved with the defaults."""

import pytest

import pcid_fast as pf
from worlds import WORLDS


@pytest.mark.parametrize(
    ("world", "states"),
    [
        ("clock", 2),
        ("new observations", 3),
        ("signs", 3),
        ("disguises", 3),
        ("exact disguises", 3),
        ("maze", 40),
        ("exact walkers", 20),
        ("many starts", 200),
        ("timed door", None),
        ("room", 30),
        ("t-maze", 35),
        ("noisy cue", 13),
        ("distant cue", None),
    ],
)
def test_it_is_solved_with_about_the_true_states(world, states):
    env = WORLDS[world](seed=0)
    model = pf.AdaptivePCID(threads=1).fit(env)
    value = pf.evaluation.policy_value(model.plan(), env, episodes=2000)
    assert value > 0.9 * pf.evaluation.optimal_value(env)
    assert states is None or max(model.n_states) == pytest.approx(states, rel=0.1)
