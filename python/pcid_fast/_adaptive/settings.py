"""The choices that shape a fit, and what each round computes with."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pcid_fast import _checks
from pcid_fast._kernels import Kernels
from pcid_fast._sampler import LEARNER_STREAM
from pcid_fast._statistics.context import Context

_DEFAULT_EPISODES = 500_000
_DEFAULT_STEPS = 100_000_000
"""Each step is kept, in five to twelve bytes."""
_ROUNDING = 1e-6
"""Of a target. A reward of 0.9 in single precision is a little less."""


@dataclass(frozen=True)
class Settings:
    """A checkpoint can only go on with the same ones, apart from the limits."""

    seed: int
    backend: str
    epsilon: float
    stationary: bool | None
    confidence: float | None
    max_states: int | None
    max_episodes: int | None
    regressor: str
    """The name of a built-in one, or a description of the user's."""
    max_seconds: float | None = None
    target_return: float | None = None

    @property
    def is_limited(self) -> bool:
        """Whether the user has said how long it may take."""
        return bool(self.max_episodes or self.max_seconds)

    def is_met_by(self, value: float) -> bool:
        target = self.target_return
        return target is None or value >= target or math.isclose(value, target, rel_tol=_ROUNDING)

    @property
    def state_limit(self) -> int:
        return self.max_states or _checks.MAX_STATES

    def budget(self, horizon: int) -> int:
        return self.max_episodes or min(_DEFAULT_EPISODES, _DEFAULT_STEPS // horizon)


@dataclass(frozen=True)
class Tools(Context):
    """For one round. They hold no data and no environment."""

    settings: Settings
    regressor: Any = "linear"
    tick: Callable[[], object] = lambda: None
    """Is called now and then, to show that the work goes on."""

    @classmethod
    def of_round(cls, number: int, kernels: Kernels, settings: Settings, *rest: Any) -> "Tools":
        """Each round's random numbers follow from its own number, so none need be saved."""
        rng = np.random.default_rng([settings.seed, LEARNER_STREAM, number])
        return cls(kernels, rng, settings, *rest)
