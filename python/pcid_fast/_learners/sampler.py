"""The one loop that runs episodes. It checks what the environment returns, and counts."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pcid_fast import _checks
from pcid_fast._checks import PCIDError
from pcid_fast._model.features import Featurizer, not_finite
from pcid_fast._protocol import BatchEnv, checked_sizes
from pcid_fast._types import Doubles, Features, Indices

Act = Callable[[int, Features], Indices]
"""Chooses the actions at a level. The features are valid only during the call."""

_FIRST_BATCH = 64
_BATCH_EPISODES = 4096
_BATCH_VALUES = 1 << 19


class Sampler:
    def __init__(
        self, env: BatchEnv, rng: np.random.Generator, featurizer: Featurizer | None = None
    ) -> None:
        self.horizon, self.n_actions = checked_sizes(env)
        self.episodes = 0
        self.steps = 0
        self._env = env
        self._rng = rng
        self._featurizer = featurizer
        self._returns: list[Doubles] = []

    @property
    def featurizer(self) -> Featurizer:
        """Known once the first episodes have started."""
        assert self._featurizer is not None
        return self._featurizer

    @property
    def returns(self) -> Doubles:
        return np.concatenate([np.zeros(0), *self._returns])

    def batches(self, n: int, most: int | None = None) -> Iterator[slice]:
        """Divides `n` episodes into batches whose observations stay in the processor's cache."""
        first = 0
        while first < n:
            size = _FIRST_BATCH
            if self._featurizer is not None:
                size = min(
                    most or _BATCH_EPISODES, max(32, _BATCH_VALUES // self._featurizer.width)
                )
            batches_left = -((first - n) // size)
            last = first - (first - n) // batches_left
            yield slice(first, last)
            first = last

    def run(
        self,
        n: int,
        depth: int,
        act: Act,
        all_rewards: Doubles | None = None,
        last_look: Act | None = None,
    ) -> tuple[Features, Doubles]:
        """Runs `n` episodes for `depth` steps, and returns the last step's features and rewards.

        Args:
            all_rewards: Of shape (depth, n), to be filled in.
            last_look: Is shown the last features. What it returns is ignored.
        """
        self.episodes += n
        returns = rewards = np.zeros(n)
        self._returns.append(returns)
        outcome: Any = self._env.reset(n, int(self._rng.integers(2**63)))
        if self._featurizer is None:
            self._featurizer = Featurizer.like(outcome)
        featurize, step = self._featurizer, self._env.step
        features = featurize(outcome, 0, n)
        for level in range(depth):
            try:
                actions = act(level, features)
            except FloatingPointError:
                raise not_finite(features, level) from None
            # Letting go of the last observations first lets the next ones reuse their warm memory.
            del features, outcome
            outcome = step(actions)
            self.steps += n
            if not isinstance(outcome, tuple | list) or len(outcome) != 2:
                raise PCIDError(
                    f"step must return (observations, rewards), but did not at level {level}."
                )
            features = featurize(outcome[0], level + 1, n)
            rewards = _checked_rewards(outcome[1], level, n)
            returns += rewards
            if all_rewards is not None:
                all_rewards[level] = rewards
        try:
            if last_look:
                last_look(depth, features)
        except FloatingPointError:
            raise not_finite(features, depth) from None
        return features, rewards


def _checked_rewards(rewards: object, level: int, n: int) -> Doubles:
    if type(rewards) is not np.ndarray or rewards.dtype.char != "d":
        rewards = _checks.real_array(f"The rewards at level {level}", rewards).astype(np.float64)
    if rewards.shape != (n,):
        raise PCIDError(
            f"The rewards at level {level} must have shape {(n,)}, not {rewards.shape}."
        )
    # One dot product is the quickest way to look at every value.
    if not math.isfinite(np.vdot(rewards, rewards)):
        raise PCIDError(f"A reward at level {level} is NaN, infinite or absurdly large.")
    return rewards
