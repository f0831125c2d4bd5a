"""A Gymnasium environment as a `BatchEnv`: many copies in step, and what follows an early end."""

import weakref
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Self

import gymnasium
import numpy as np

from pcid_fast import _checks
from pcid_fast._checks import PCIDError, PCIDTypeError
from pcid_fast._gym.copies import Copies, Group
from pcid_fast._gym.spaces import ObservationCodec, action_decoder
from pcid_fast._gym.vectors import Vectors
from pcid_fast._gym.workers import Workers
from pcid_fast._protocol import OffersEndings
from pcid_fast._types import Array


class GymnasiumBatch(OffersEndings):
    def __init__(
        self,
        make: Callable[[], Any],
        horizon: int | None,
        layout_seed: int | None,
        workers: int | None,
    ) -> None:
        layout_seed = _checks.optional_integer("layout_seed", layout_seed, 0)
        workers = _checks.optional_integer("workers", workers, 1, _checks.MAX_THREADS) or 1
        first = make()
        if not isinstance(first, gymnasium.Env | gymnasium.vector.VectorEnv):
            raise PCIDTypeError(f"The factory must return a gymnasium.Env, not {first!r}.")
        with ExitStack() as unused:
            unused.callback(first.close)
            single = "" if isinstance(first, gymnasium.Env) else "single_"
            self.n_actions = action_decoder(getattr(first, single + "action_space"))[0]
            codec = ObservationCodec(getattr(first, single + "observation_space"))
            if horizon is None:
                raise PCIDError(
                    "A Gymnasium environment needs a horizon: pass horizon, or --horizon on the "
                    "command line. Choose one a little above the steps that the task takes."
                )
            self.horizon = _checks.integer("horizon", horizon, 1, _checks.MAX_HORIZON)
            self._group = _group(make, first, layout_seed, workers)
            if workers == 1:
                unused.pop_all()
        weakref.finalize(self, self._group.close)
        self._make, self.layout_seed = make, layout_seed
        self.ended_observation, self.observation_shape = codec.ended, codec.ended.shape
        self._copies = self._running = np.zeros(0, np.int64)
        self._steps_left = self._resets = 0

    @property
    def running(self) -> int:
        return len(self._running)

    def reset(self, n: int, seed: int) -> Array:
        n = _checks.integer("n", n, 1, 1_000_000)
        seeds = np.random.default_rng(_checks.integer("seed", seed, 0)).integers(2**32, size=n)
        # Copies take turns at each place in the batch, so a repeated seed shows any that differ.
        turn = self._resets * (not isinstance(self._group, Vectors))
        self._running, self._copies = np.arange(n), np.roll(np.arange(n), turn)
        self._steps_left, self._resets = 0, self._resets + 1
        observations = self._group.reset(self._copies, seeds)
        self._steps_left = self.horizon
        return observations

    def step(self, actions: Array) -> tuple[Array, Array]:
        if not self._steps_left:
            raise PCIDError("No episode is in progress: call reset before step.")
        n, running = len(self._copies), self._running
        actions = _checks.action_array(actions, n)
        if actions.min() < 0 or actions.max() >= self.n_actions:
            raise PCIDError(f"actions must be from 0 to {self.n_actions - 1}.")
        steps_left, self._steps_left = self._steps_left - 1, 0
        observations, rewards = np.repeat(self.ended_observation[None], n, 0), np.zeros(n)
        if len(running):
            outcome = self._group.step(self._copies[running], actions[running])
            observations[running], rewards[running], ended = outcome
            self._running = running[~ended]
        self._steps_left = steps_left
        return observations, rewards

    def new_copy(self) -> Any:
        """What the factory makes. It is the caller's to close."""
        return self._make()

    def close(self) -> None:
        """Closes every copy, and ends any workers. A later `reset` makes new ones."""
        self._steps_left = 0
        self._group.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _group(make: Callable[[], Any], first: Any, layout_seed: int | None, workers: int) -> Group:
    if isinstance(first, gymnasium.Env):
        return (
            Copies(make, layout_seed, first)
            if workers == 1
            else Workers(make, layout_seed, workers)
        )
    if layout_seed is not None:
        raise PCIDError(
            "With layout_seed the copies of a VectorEnv would share their noise, which cannot be "
            "seeded again from outside. Pass a factory of single environments."
        )
    if workers > 1:
        raise PCIDError("A VectorEnv steps its own copies, so leave workers unset.")
    return Vectors(make, first)
