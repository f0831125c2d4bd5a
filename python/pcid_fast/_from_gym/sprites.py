"""A distractor that persists, for any Gymnasium environment that shows pictures."""

from typing import Any

import gymnasium
import numpy as np

from pcid_fast import _checks
from pcid_fast._types import Array


class Sprites(
    gymnasium.ObservationWrapper[Array, Any, Array], gymnasium.utils.RecordConstructorArgs
):
    def __init__(
        self, env: gymnasium.Env[Array, Any], count: int, size: int, rows: int | None
    ) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self, count=count, size=size, rows=rows)
        gymnasium.ObservationWrapper.__init__(self, env)
        space = env.observation_space
        if (
            not isinstance(space, gymnasium.spaces.Box)
            or len(space.shape) not in (2, 3)
            or not space.is_bounded()
        ):
            raise _checks.PCIDError(
                f"Sprites need pictures with bounded values, but the observation space is {space}. "
                "For MiniGrid, wrap it in RGBImgObsWrapper and then ImgObsWrapper."
            )
        self._count = _checks.integer("count", count, 1, 1000)
        self._size = _checks.integer("size", size, 1, min(space.shape[:2]))
        rows = _checks.optional_integer("rows", rows, self._size, space.shape[0]) or space.shape[0]
        self._room, self._brightest = np.array([rows, space.shape[1]]) // self._size, space.high
        self._places: Array | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        self._places = None
        return super().reset(seed=seed, options=options)

    def observation(self, observation: Array) -> Array:
        if self._places is None:
            self._places = self.np_random.integers(self._room, size=(self._count, 2))
        else:
            moves = self.np_random.integers(-1, 2, (self._count, 2))
            self._places = np.clip(self._places + moves, 0, self._room - 1)
        picture, size = np.array(observation), self._size
        for row, column in self._places * size:
            square = np.s_[row : row + size, column : column + size]
            picture[square] = self._brightest[square]
        return picture
