"""The one loop that runs episodes. It counts every episode and step."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pcid_fast._encoder import Encoder
from pcid_fast._features import Featurizer, not_finite
from pcid_fast._protocol import BatchEnv, CheckedEnv, Endings, RollIn
from pcid_fast._types import Array, Doubles, Features, Indices

Act = Callable[[int, Features], Indices]
"""Chooses the actions at a level. The features are valid only during the call."""

LEARNER_STREAM = 0x50434944
"""Keeps a learner's random numbers apart from those of a layout with the same seed."""

_FIRST_BATCH = 64
_BATCH_EPISODES = 4096
_BATCH_VALUES = 1 << 19


class Sampler:
    def __init__(
        self,
        env: BatchEnv,
        rng: np.random.Generator,
        featurizer: Featurizer | None = None,
        encoder: Encoder | None = None,
        before_step: Callable[[], object] = lambda: None,
        lossless: bool = False,
    ) -> None:
        self._env = CheckedEnv(env, featurizer, encoder, lossless)
        self.horizon, self.n_actions = self._env.horizon, self._env.n_actions
        self.episodes = 0
        self.steps = 0
        self._rng, self._before_step = rng, before_step
        self._returns: list[Doubles] = []

    @property
    def featurizer(self) -> Featurizer:
        """Known once the first episodes have started."""
        assert self._env.featurizer is not None
        return self._env.featurizer

    @property
    def has_featurizer(self) -> bool:
        return self._env.featurizer is not None

    @property
    def observations(self) -> object:
        """Those that an encoder was last given."""
        return self._env.observations

    @property
    def endings(self) -> Endings:
        """Of the last batch, so far."""
        return self._env.endings

    @property
    def ended(self) -> Array:
        """Whether each episode's latest observation is a terminal one, or comes after its end."""
        return self._env.ended

    @property
    def returns(self) -> Doubles:
        return np.concatenate([np.zeros(0), *self._returns])

    def new_seed(self) -> int:
        # Every generator accepts a seed of 31 bits.
        return int(self._rng.integers(2**31))

    def batches(self, n: int, most: int | None = None) -> Iterator[slice]:
        """Divides `n` episodes into batches whose observations stay in the processor's cache."""
        first = 0
        while first < n:
            size = _FIRST_BATCH
            if self._env.featurizer is not None:
                size = min(
                    most or _BATCH_EPISODES, max(32, _BATCH_VALUES // self._env.featurizer.width)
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
        at_the_end: Callable[[int, Features], Any] | None = None,
        seed: int | None = None,
        roll_in: RollIn | None = None,
    ) -> tuple[Features, Doubles]:
        """Runs `n` episodes for `depth` steps, and returns the last step's features and rewards.

        Args:
            all_rewards: Has a row for each step, to be filled in.
            at_the_end: Is shown the last features. What it returns is ignored.
            seed: For the environment. By default a new one.
            roll_in: What `act` would do at the first levels, which a simulator may do by itself.
        """
        self._env.prepare(n, self._before_step)
        self.episodes += n
        returns = rewards = np.zeros(n)
        self._returns.append(returns)
        seed = self.new_seed() if seed is None else seed
        if roll_in and (fused := self._env.roll_in(seed, roll_in)):
            first, (features, returns[:]) = len(roll_in.actions), fused
            self.steps += n * first
        else:
            first, features = 0, self._env.reset(n, seed)
        for level in range(first, depth):
            self._before_step()
            actions = _shown(act, level, features)
            # Letting go of the last observations first lets the next ones reuse their warm memory.
            del features
            running = self._env.running
            features, rewards = self._env.step(actions)
            self.steps += running
            returns += rewards
            if all_rewards is not None:
                all_rewards[level] = rewards
        if at_the_end:
            _shown(at_the_end, depth, features)
        return features, rewards


def _shown(act: Act, level: int, features: Features) -> Indices:
    try:
        return act(level, features)
    except FloatingPointError:
        raise not_finite(features, level) from None
