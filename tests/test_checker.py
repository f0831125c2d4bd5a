import numpy as np
import pytest

from pcid_fast.envs import check_env
from support import Altered, lock


class Noise:
    horizon, n_actions = 3, 2

    def __init__(self, draw):
        self._draw = draw

    def reset(self, n, seed):
        self._observations = self._draw(n, seed)
        return self._observations

    def step(self, actions):
        return self._observations, np.zeros(len(actions))


def rng(seed):
    return np.random.default_rng(seed)


@pytest.mark.parametrize("env", [lock(), lock(2, "bernoulli"), lock(noise=0, switch_prob=0)])
def test_a_sound_environment_passes(env):
    assert check_env(env) is None


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (object(), "has no horizon or n_actions or reset or step"),
        (Noise(lambda n, seed: rng(None).random(n)), "same seed and actions gave different"),
        (Noise(lambda n, seed: rng(0).random(n)), "ignores its seed"),
        (Noise(lambda n, seed: np.full(n, rng(seed).random())), "same noise"),
        (Noise(lambda n, seed: np.array([rng(seed + i).random() for i in range(n)])), r"seed \+ i"),
        (Noise(lambda n, seed: rng(seed).random((48, 2))), r"\(1, 2\), not \(48, 2\)"),
        (Noise(lambda n, seed: (np.zeros(n), {})), "without Gymnasium's info"),
        (Altered(lock(), lambda x, level: x + [0, np.nan][level == 2]), "level 2 is NaN"),
    ],
)
def test_each_fault_is_named(env, message):
    with pytest.raises((ValueError, TypeError), match=message):
        check_env(env)


def test_the_environments_own_error_keeps_its_type_and_gains_a_note():
    with pytest.raises(ZeroDivisionError, match="check_env was running a single episode"):
        check_env(Noise(lambda n, seed: np.full(n, 1 / (n - 1))))
