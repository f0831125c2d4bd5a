"""A Gymnasium environment as a `BatchEnv`: many copies in step, and what follows an early end."""

import weakref
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Self

import gymnasium
import numpy as np

from pcid_fast import _checks
from pcid_fast._checks import PCIDError, PCIDTypeError
from pcid_fast._from_gym.copies import Copies, Group
from pcid_fast._from_gym.spaces import ObservationCodec, action_decoder
from pcid_fast._from_gym.vectors import Vectors
from pcid_fast._from_gym.workers import Workers
from pcid_fast._protocol import Endings, EpisodicEnv
from pcid_fast._types import Array


class GymnasiumBatch(EpisodicEnv):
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
            self._terms = codec.terms(getattr(first, single + "action_space"))
            if (horizon := _time_limit(first) if horizon is None else horizon) is None:
                raise PCIDError(
                    "This task has no time limit, so it needs a horizon: pass horizon, or "
                    "--horizon on the command line. Choose a little above the steps that it takes."
                )
            self.horizon = _checks.integer("horizon", horizon, 1, _checks.MAX_HORIZON)
            self._group = _group(make, first, layout_seed, workers)
            if workers == 1:
                unused.pop_all()
        weakref.finalize(self, self._group.close)
        self.factory, self.layout_seed = make, layout_seed
        self.filler, self.observation_shape = codec.filler, codec.filler.shape
        self._copies = np.zeros(0, np.int64)
        self.endings = Endings.none(self._copies)
        self._steps_left = self._resets = self._prepared = 0
        self._made_at_once = workers

    def prepare(self, n: int, between_copies: Callable[[], object]) -> None:
        while self._prepared < n:
            between_copies()
            numbers = np.arange(self._prepared, min(self._prepared + self._made_at_once, n))
            self._group.make(numbers)
            self._prepared += len(numbers)

    def reset(self, n: int, seed: int) -> Array:
        n = _checks.integer("n", n, 1, 1_000_000)
        seeds = np.random.default_rng(_checks.integer("seed", seed, 0)).integers(2**32, size=n)
        # Copies take turns at each place in the batch, so a repeated seed shows any that differ.
        turn = self._resets * (not isinstance(self._group, Vectors))
        self._copies, self.endings = np.roll(np.arange(n), turn), Endings.none(np.zeros(n, int))
        self._steps_left, self._resets = 0, self._resets + 1
        observations = self._group.reset(self._copies, seeds)
        self._steps_left = self.horizon
        return observations

    def step(self, actions: Array) -> tuple[Array, Array]:
        if not self._steps_left:
            raise PCIDError("No episode is in progress: call reset before step.")
        n, running = len(self._copies), np.flatnonzero(~self.endings.ended)
        actions = _checks.action_array(actions, n)
        if actions.min() < 0 or actions.max() >= self.n_actions:
            raise PCIDError(f"actions must be from 0 to {self.n_actions - 1}.")
        steps_left, self._steps_left = self._steps_left - 1, 0
        observations, rewards = np.repeat(self.filler[None], n, 0), np.zeros(n)
        if len(running):
            seen, paid, terminated, truncated = self._group.step(
                self._copies[running], actions[running]
            )
            observations[running], rewards[running] = seen, paid
            self.endings.steps[running] += 1
            self.endings.terminated[running] = terminated
            self.endings.truncated[running] = truncated
        self._steps_left = steps_left
        return observations, rewards

    def close(self) -> None:
        """Closes every copy, and ends any workers. A later `reset` makes new ones."""
        self._steps_left = self._prepared = 0
        self._group.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _time_limit(env: Any) -> Any:
    """Gymnasium's own, or else MiniGrid's or POPGym's."""
    own = (getattr(env.unwrapped, name, None) for name in ("max_steps", "max_episode_length"))
    return next(filter(None, (env.spec and env.spec.max_episode_steps, *own)), None)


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
