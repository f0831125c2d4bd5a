"""Copies of a Gymnasium environment in this process, and what every such group can do."""

from collections.abc import Callable
from typing import Any, Protocol

import gymnasium
import numpy as np

from pcid_fast import _checks
from pcid_fast._checks import PCIDError, PCIDTypeError
from pcid_fast._from_gym.reseeding import reseed
from pcid_fast._from_gym.spaces import ObservationCodec, action_decoder
from pcid_fast._types import Array, Doubles, Indices

Env = gymnasium.Env[Any, Any]
Outcome = tuple[Array, Doubles, Array, Array]
"""Encoded observations, rewards, and the flags `terminated` and `truncated`."""


class Group(Protocol):
    """Copies are known by their numbers, and are made when they are first needed."""

    def make(self, numbers: Indices) -> None: ...

    def reset(self, numbers: Indices, seeds: Indices) -> Array: ...
    def step(self, numbers: Indices, actions: Indices) -> Outcome: ...
    def close(self) -> None: ...


class Copies:
    def __init__(
        self, make: Callable[[], Env], layout_seed: int | None, first: Env | None = None
    ) -> None:
        self._make, self._layout_seed = make, layout_seed
        self._spare: Env | None = self._new_copy(None) if first is None else first
        self._copies: dict[int, Env] = {}
        self._action = action_decoder(self._spare.action_space)[1]
        self._codec = ObservationCodec(self._spare.observation_space)

    def make(self, numbers: Indices) -> None:
        for number in numbers.tolist():
            if number not in self._copies:
                last, spare = next(reversed(self._copies.values()), None), self._spare
                self._copies[number] = self._new_copy(last) if spare is None else spare
                self._spare = None

    def reset(self, numbers: Indices, seeds: Indices) -> Array:
        self.make(numbers)
        observations = []
        for number, own_seed in zip(numbers.tolist(), seeds.tolist(), strict=True):
            copy, layout_seed = self._copies[number], self._layout_seed
            outcome = copy.reset(seed=own_seed if layout_seed is None else layout_seed)
            observations.append(_checked(outcome, "reset", 2)[0])
            if layout_seed is not None:
                # The layout is drawn. Left alone, every copy would go on to share its noise too.
                reseed(copy, own_seed)
        return self._codec.encode(observations)

    def step(self, numbers: Indices, actions: Indices) -> Outcome:
        outcomes = [
            _checked(self._copies[number].step(self._action(action)), "step", 5)
            for number, action in zip(numbers.tolist(), actions.tolist(), strict=True)
        ]
        return (
            self._codec.encode([outcome[0] for outcome in outcomes]),
            single_rewards([outcome[1] for outcome in outcomes]),
            np.array([bool(outcome[2]) for outcome in outcomes]),
            np.array([bool(outcome[3]) for outcome in outcomes]),
        )

    def close(self) -> None:
        copies, self._copies, self._spare = [self._spare, *self._copies.values()], {}, None
        for copy in copies:
            if copy is not None:
                copy.close()

    def _new_copy(self, last: Env | None) -> Env:
        copy = self._make()
        if not isinstance(copy, gymnasium.Env):
            raise PCIDTypeError(f"The factory must return a gymnasium.Env, not {copy!r}.")
        if last is not None and copy.unwrapped is last.unwrapped:
            raise PCIDError("The factory must make a new environment each time that it is called.")
        return copy


def single_rewards(rewards: list[Any]) -> Doubles:
    values = _checks.real_array("The rewards", rewards)
    if values.size != len(rewards):
        raise PCIDError(
            f"A reward must be one number, not an array of shape {values.shape[1:]}. Combine its "
            "parts with a wrapper, such as gymnasium.wrappers.TransformReward."
        )
    return values.reshape(len(rewards)).astype(float)


def _checked(result: Any, method: str, length: int) -> Any:
    if not isinstance(result, tuple) or len(result) != length:
        raise PCIDError(f"A Gymnasium environment's {method} must return a tuple of {length}.")
    return result
