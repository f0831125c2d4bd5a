"""A task of bsuite as a Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np

from pcid_fast import _checks
from pcid_fast._types import Array


class BsuiteEnv(gymnasium.Env[Array, Any]):
    def __init__(self, name: str) -> None:
        """`name` is one of bsuite's own ids, such as "catch/0"."""
        bsuite = _checks.optional_module("bsuite.bsuite", f"The task {name}", "bsuite")
        if (settings := bsuite.sweep.SETTINGS.get(name)) is None:
            hint = _checks.suggestion(name, bsuite.sweep.SWEEP)
            raise _checks.PCIDError(f"bsuite has no task {name!r}.{hint}")
        self._task = bsuite.load(name.partition("/")[0], settings)
        self.action_space = gymnasium.spaces.Discrete(self._task.action_spec().num_values)
        shape = (int(np.prod(self._task.observation_spec().shape)),)
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, shape)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        # bsuite seeds a task, and each wrapper around it, only once.
        layer = self._task
        while layer is not None and seed is not None:
            layer._rng = np.random.RandomState(self.np_random.integers(2**32))
            layer = vars(layer).get("_env")
        return np.ravel(self._task.reset().observation), {}

    def step(self, action: int) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        step = self._task.step(int(action))
        return np.ravel(step.observation), step.reward, step.last(), False, {}
