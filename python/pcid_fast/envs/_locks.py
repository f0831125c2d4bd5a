"""The combination locks of Du et al. (2019), Misra et al. (2020) and Efroni et al. (2022)."""

import copy

import numpy as np

from pcid_fast import _checks
from pcid_fast._kernels import Kernels
from pcid_fast._kernels.simulation import Stream
from pcid_fast._types import Array, Indices
from pcid_fast.envs._block_mdp import BlockMDP
from pcid_fast.envs._emissions import (
    MAX_NOISE,
    BernoulliEmission,
    EmissionFunction,
    GaussianEmission,
    KernelEmission,
)

_DEAD = 2
_FLIP_CHANCE = 0.1


def combination_lock(
    horizon: int,
    observations: str = "bernoulli",
    noise: float = 0.1,
    switch_prob: float = 0.1,
    seed: int = 0,
) -> BlockMDP:
    """The lock of the PCID paper: two good states and a dead one at each level, and four actions.

    From a good state one action leads to each good state, arriving at the other with probability
    `switch_prob`. The other two actions lead to the dead state, for good. A good action at the
    last level pays 1 with probability 1/2.

    Args:
        observations: "bernoulli" is the one-hot state followed by `horizon` fair coins.
            "gaussian" is the one-hot state, padded to the same width, plus N(0, noise²).
            "digits" is an 8×8 handwritten 0, 1 or 2, and needs scikit-learn.
        seed: Fixes which actions are good.
    """
    horizon = _checks.integer("horizon", horizon, 1, _checks.MAX_HORIZON)
    _checks.choice("observations", observations, ("bernoulli", "gaussian", "digits"))
    noise = _checks.number("noise", noise, 0, MAX_NOISE)
    switch_prob = _checks.number("switch_prob", switch_prob, 0, 1)
    layout = np.random.default_rng(_checks.integer("seed", seed, 0, _checks.MAX_SEED))

    stay = 1 - switch_prob
    outcomes = np.array([[stay, switch_prob, 0], [switch_prob, stay, 0], [0, 0, 1], [0, 0, 1]])
    roles = layout.permuted(np.tile(np.arange(4), (horizon, 3, 1)), axis=2)
    roles[:, _DEAD] = 3
    rewards = np.zeros((horizon, 3, 4))
    rewards[-1] = roles[-1] < 2

    one_hot = np.eye(3, horizon + 3)
    emission: KernelEmission | EmissionFunction
    if observations == "bernoulli":
        one_hot[:, 3:] = 0.5
        emission = BernoulliEmission(one_hot)
    elif observations == "gaussian":
        emission = GaussianEmission(one_hot, noise)
    else:
        emission = _DigitEmission()
    chances = np.where(rewards > 0, 0.5, 1)
    return BlockMDP(outcomes[roles], rewards, [1, 0, 0], emission, reward_probability=chances)


def diabolical_lock(horizon: int, seed: int = 0) -> BlockMDP:
    """The lock of Misra et al. (2020), with the constants of Zhang et al. (2022).

    Each of two good states has one good action among ten, which leads to either good state. So
    the good states have the same past, and differ only in their future. Falling into the dead
    state pays 0.1 with probability 1/2, and the good action at the last level pays 1.

    Args:
        seed: Fixes which actions are good.
    """
    horizon = _checks.integer("horizon", horizon, 1, _checks.MAX_HORIZON)
    layout = np.random.default_rng(_checks.integer("seed", seed, 0, _checks.MAX_SEED))
    good = layout.integers(10, size=(horizon, 3, 1)) == np.arange(10)
    good[:, _DEAD] = False
    falls = ~good
    falls[:, _DEAD] = False
    rewards = 0.1 * falls
    rewards[-1][good[-1]] = 1
    return BlockMDP(
        np.where(good[..., None], [0.5, 0.5, 0], [0, 0, 1]),
        rewards,
        [0.5, 0.5, 0],
        _HadamardEmission(horizon),
        reward_probability=np.where(falls, 0.5, 1),
    )


def ppe_lock(horizon: int, distractors: int | None = None, seed: int = 0) -> BlockMDP:
    """The lock of Efroni et al. (2022): one good chain and one dead one, among bits that persist.

    One action among ten stays on the good chain, and at the last level it pays 1.

    Args:
        distractors: Bits that start as fair coins, and each flip with probability 0.1 at every
            step. By default as many as the horizon.
        seed: Fixes which actions are good.
    """
    horizon = _checks.integer("horizon", horizon, 1, _checks.MAX_HORIZON)
    bits = _checks.optional_integer("distractors", distractors, 0, _checks.MAX_HORIZON)
    layout = np.random.default_rng(_checks.integer("seed", seed, 0, _checks.MAX_SEED))
    good = layout.integers(10, size=(horizon, 2, 1)) == np.arange(10)
    good[:, 1] = False
    rewards = np.zeros(good.shape)
    rewards[-1] = good[-1]
    emission = _HadamardEmission(horizon, 2, horizon if bits is None else bits)
    return BlockMDP(np.where(good[..., None], [1, 0], [0, 1]), rewards, [1, 0], emission)


class _HadamardEmission(KernelEmission):
    """The one-hot state, the one-hot level and any bits, with noise, mixed by a Hadamard matrix."""

    def __init__(self, horizon: int, n_states: int = 3, n_bits: int = 0) -> None:
        self._one_hot = np.eye(n_states, dtype=np.float32)
        self._width, self._n_bits = n_states + horizon + 1 + n_bits, n_bits
        self._bits: Array | None = None

    def _for_a_batch(self) -> "_HadamardEmission":
        return copy.copy(self) if self._n_bits else self

    def _emit(self, level: int, states: Indices, kernels: Kernels, stream: Stream) -> Array:
        rows = kernels.emit_gaussian(states, self._one_hot, self._width, 0.1, stream)
        rows[:, len(self._one_hot) + level] += 1
        if self._n_bits:
            chances = np.full(
                (1, self._n_bits), 0.5 if self._bits is None else _FLIP_CHANCE, np.float32
            )
            drawn = kernels.emit_bernoulli(np.zeros_like(states), chances, stream)
            self._bits = drawn if self._bits is None else self._bits ^ drawn
            rows[:, -self._n_bits :] += self._bits
        return kernels.hadamard_mix(rows)


class _DigitEmission:
    """A random image of the state's own digit, from Alpaydin and Kaynak's handwritten digits."""

    def __init__(self) -> None:
        data = _checks.optional_module("sklearn.datasets", "The digits lock", "scikit-learn")
        digits = data.load_digits(n_class=3)
        self._images = digits.images[np.argsort(digits.target, kind="stable")].astype(np.float32)
        self._counts = np.bincount(digits.target)
        self._firsts = np.cumsum(self._counts) - self._counts

    def __call__(self, level: int, states: Indices, rng: np.random.Generator) -> Array:
        return self._images[self._firsts[states] + rng.integers(self._counts[states])]
