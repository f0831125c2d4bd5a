"""Copies that come several at a time, from a factory of Gymnasium's `VectorEnv`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from pcid_fast._checks import PCIDError
from pcid_fast._from_gym.copies import Outcome, single_rewards
from pcid_fast._from_gym.spaces import ObservationCodec, action_decoder
from pcid_fast._types import Array, Indices

Vector = VectorEnv[Any, Any, Any]


class Vectors:
    """A vector steps all its copies, so those that are not needed take action 0 unseen."""

    def __init__(self, make: Callable[[], Vector], first: Vector) -> None:
        mode = first.metadata.get("autoreset_mode")
        self._same_step = mode in (AutoresetMode.SAME_STEP, AutoresetMode.SAME_STEP.value)
        if not self._same_step and mode not in (
            AutoresetMode.NEXT_STEP,
            AutoresetMode.NEXT_STEP.value,
        ):
            cause = (
                "does not say when it resets"
                if mode is None
                else "cannot go on once a copy has ended"
            )
            raise PCIDError(
                f"This VectorEnv {cause}: its metadata's autoreset_mode is {mode}. "
                "Use NEXT_STEP or SAME_STEP, or pass a factory of single environments."
            )
        self._make, self._vectors, self._size = make, [first], first.num_envs
        self._action = action_decoder(first.single_action_space)[1]
        self._codec = ObservationCodec(first.single_observation_space)

    def make(self, numbers: Indices) -> None:
        while len(self._vectors) <= numbers.max() // self._size:
            self._vectors.append(self._make())
            if len(self._vectors) > 1 and self._vectors[-1] is self._vectors[0]:
                raise PCIDError(
                    "The factory must make a new environment each time that it is called."
                )

    def reset(self, numbers: Indices, seeds: Indices) -> Array:
        self.make(numbers)
        observations: list[Any] = []
        for index, own in enumerate(self._by_vector(numbers, seeds)):
            vector = self._vectors[index]
            # Only Gymnasium's own two are sure to take a seed for each copy.
            each = isinstance(vector.unwrapped, SyncVectorEnv | AsyncVectorEnv)
            # Others count up from one seed, which may have to fit in 32 signed bits.
            seed: Any = own.tolist() if each else int(own[0]) % (2**31 - self._size)
            batch = vector.reset(seed=seed)[0]
            observations += iterate(vector.observation_space, batch)
        return self._codec.encode([observations[number] for number in numbers])

    def step(self, numbers: Indices, actions: Indices) -> Outcome:
        outcomes, chosen = {}, self._by_vector(numbers, actions)
        for index in np.unique(numbers // self._size).tolist():
            vector = self._vectors[index]
            space, own = vector.single_action_space, map(self._action, chosen[index].tolist())
            empty: Any = create_empty_array(space, self._size)
            batch = concatenate(space, list(own), empty)
            seen, rewards, terminated, truncated, info = vector.step(batch)
            for place, observation in enumerate(iterate(vector.observation_space, seen)):
                flags = bool(terminated[place]), bool(truncated[place])
                last = _final(info, place) if any(flags) and self._same_step else observation
                outcomes[index * self._size + place] = last, rewards[place], flags
        observations, paid, ends = zip(*(outcomes[number] for number in numbers), strict=True)
        terminated, truncated = np.transpose(ends)
        encoded = self._codec.encode(list(observations))
        return encoded, single_rewards(list(paid)), terminated, truncated

    def close(self) -> None:
        while self._vectors:
            self._vectors.pop().close()

    def _by_vector(self, numbers: Indices, values: Indices) -> Indices:
        table = np.zeros((numbers.max() // self._size + 1, self._size), np.int64)
        table.flat[numbers] = values
        return table


def _final(info: Any, place: int) -> Any:
    """The last observation of a copy that has already been reset. A wrapper may list the infos."""
    try:
        return info[place]["final_obs"] if isinstance(info, list) else info["final_obs"][place]
    except (LookupError, TypeError):
        raise PCIDError(
            "This VectorEnv resets a copy in the step that ends it, and its info has no final_obs. "
            "Drop the wrapper that removes it, or use autoreset_mode NEXT_STEP."
        ) from None
