"""Copies of a Gymnasium environment, run in step."""

import contextlib
import functools
import importlib
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from pcid_fast import _checks
from pcid_fast._checks import PCIDError, PCIDTypeError
from pcid_fast._gym.spaces import ObservationCodec, action_decoder
from pcid_fast._types import Array

Env = gymnasium.Env[Any, Any]


class GymnasiumBatch:
    def __init__(
        self, source: str | Callable[[], Env], horizon: int | None, layout_seed: int | None
    ) -> None:
        if not isinstance(source, str) and not callable(source):
            raise PCIDTypeError(
                "from_gymnasium needs many copies, so pass an id or a function that makes the "
                f"environment, such as lambda: gymnasium.make(...), not a {type(source).__name__}."
            )
        self._layout_seed = _checks.optional_integer("layout_seed", layout_seed, 0)
        self._make = functools.partial(_make_by_id, source) if isinstance(source, str) else source
        self._copies: list[Env] = []
        self._add_copy()
        self.n_actions, self._action = action_decoder(self._copies[0].action_space)
        self._codec = ObservationCodec(self._copies[0].observation_space)
        if horizon is None:
            raise PCIDError(
                "A Gymnasium environment needs a horizon: pass horizon, or --horizon on the "
                "command line. Choose one a little above the steps that the task takes."
            )
        self.horizon = _checks.integer("horizon", horizon, 1, _checks.MAX_HORIZON)
        self._running: list[int] = []
        self._n = self._steps_left = 0

    def reset(self, n: int, seed: int) -> Array:
        n = _checks.integer("n", n, 1, 1_000_000)
        rng = np.random.default_rng(_checks.integer("seed", seed, 0))
        while len(self._copies) < n:
            self._add_copy()
        observations = []
        for copy, own_seed in zip(self._copies, rng.integers(2**32, size=n).tolist(), strict=False):
            layout_seed = own_seed if self._layout_seed is None else self._layout_seed
            observations.append(_outcome(copy.reset(seed=layout_seed), "reset", 2)[0])
            if self._layout_seed is not None:
                # The layout is drawn. Left alone, every copy would go on to share its noise too.
                copy.unwrapped.np_random = np.random.default_rng(own_seed)
        self._n, self._running, self._steps_left = n, list(range(n)), self.horizon
        return self._codec.encode(observations)

    def step(self, actions: Array) -> tuple[Array, Array]:
        if not self._steps_left:
            raise PCIDError("No episode is in progress: call reset before step.")
        numbers = _checks.action_array(actions, self._n).tolist()
        if min(numbers) < 0 or max(numbers) >= self.n_actions:
            raise PCIDError(f"actions must be from 0 to {self.n_actions - 1}.")
        self._steps_left -= 1
        copies, action, running = self._copies, self._action, self._running
        outcomes = [
            _outcome(copies[each].step(action(numbers[each])), "step", 5) for each in running
        ]
        observations, rewards = np.repeat(self._codec.ended[None], self._n, 0), np.zeros(self._n)
        if running:
            observations[running] = self._codec.encode([outcome[0] for outcome in outcomes])
            paid = _checks.real_array("The rewards", [outcome[1] for outcome in outcomes])
            rewards[running] = paid.reshape(len(running))
        self._running = [
            each for each, outcome in zip(running, outcomes, strict=True) if not any(outcome[2:4])
        ]
        return observations, rewards

    def close(self) -> None:
        """Closes every copy. A later `reset` makes new ones."""
        self._steps_left = 0
        while self._copies:
            self._copies.pop().close()

    def _add_copy(self) -> None:
        copy = self._make()
        if not isinstance(copy, gymnasium.Env):
            raise PCIDTypeError(f"The factory must return a gymnasium.Env, not {copy!r}.")
        if self._copies and copy.unwrapped is self._copies[-1].unwrapped:
            raise PCIDError("The factory must make a new environment each time that it is called.")
        self._copies.append(copy)


def _outcome(result: Any, method: str, length: int) -> Any:
    if not isinstance(result, tuple) or len(result) != length:
        raise PCIDError(f"A Gymnasium environment's {method} must return a tuple of {length}.")
    return result


def _make_by_id(name: str) -> Env:
    module, _, plain_name = name.rpartition(":")
    try:
        if module:
            importlib.import_module(module)
        elif name not in gymnasium.registry:
            # Gymnasium has no plug-in loading, and this package from our extra is often wanted.
            with contextlib.suppress(ImportError):
                importlib.import_module("minigrid")
    except ModuleNotFoundError as error:
        raise _checks.MissingPackageError(
            f"{name!r} needs a package that is missing: {error}. Install it with pip."
        ) from None
    try:
        return gymnasium.make(plain_name, disable_env_checker=True)
    except gymnasium.error.DependencyNotInstalled as error:
        raise _checks.MissingPackageError(
            f"{name!r} needs a package that is missing: {error}"
        ) from None
    except gymnasium.error.Error as error:
        raise PCIDError(
            f"Gymnasium cannot make {name!r}: {error} If another package provides it, install "
            "that (pip install minigrid, for MiniGrid) and write the id as package:ID."
        ) from None
