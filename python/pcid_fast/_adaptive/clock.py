"""The time that an exploration has taken, and how `max_seconds` is shared out."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

from pcid_fast._kernels import Kernels

# The share of the limit by which each part must be over. What is left of a fifth more builds the
# model, which cannot be cut short.
PROBING = 0.15
LEARNING = 0.88
MEASURING = 0.98
CHECKING = 1.05


class OutOfTime(BaseException):
    """Is no `Exception`, so that nothing takes it for a failure of the user's code."""


class Clock:
    """Runs only while the exploration does. Without a limit it never interrupts anything."""

    def __init__(self, limit: float | None = None) -> None:
        self._limit = limit or math.inf
        self._before, self._due = 0.0, math.inf
        self._since: float | None = None

    @property
    def seconds(self) -> float:
        return self._before + (0 if self._since is None else time.monotonic() - self._since)

    @property
    def is_limited(self) -> bool:
        return self._limit < math.inf

    def set(self, seconds: float) -> None:
        self._before = seconds

    def left(self, share: float) -> float:
        return share * self._limit - self.seconds

    def check(self) -> None:
        if self.seconds >= self._due:
            raise OutOfTime

    @contextmanager
    def running(self) -> Iterator[None]:
        # One that is resumed when its time is up still needs some to measure its plan.
        self._before, self._since = min(self._before, LEARNING * self._limit), time.monotonic()
        try:
            yield
        finally:
            self._before, self._since = self.seconds, None

    @contextmanager
    def until(self, share: float) -> Iterator[None]:
        """Within this, `check` raises once that share of the limit has passed."""
        outer, self._due = self._due, share * self._limit
        try:
            yield
        finally:
            self._due = outer

    def watching(self, kernels: Kernels) -> Kernels:
        """Kernels that `check` first. Every part calls them often, so any can be cut short."""
        return cast(Kernels, _Watched(kernels, self)) if self.is_limited else kernels


class _Watched:
    def __init__(self, kernels: Kernels, clock: Clock) -> None:
        self._kernels, self._clock = kernels, clock

    def __getattr__(self, name: str) -> Any:
        self._clock.check()
        return getattr(self._kernels, name)
