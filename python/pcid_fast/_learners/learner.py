"""What every learner of decoders shares: its common settings, and the setting up of a fit."""

import threading
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from pcid_fast import _checks, _kernels
from pcid_fast._learners.regression import checked_regressor
from pcid_fast._learners.sampler import Sampler
from pcid_fast._model.model import Model
from pcid_fast._model.parts import Parts
from pcid_fast._protocol import BatchEnv

Progress = Callable[[int, int], object]


@dataclass(frozen=True)
class Tools:
    """What one fit works with."""

    kernels: _kernels.Kernels
    sampler: Sampler
    rng: np.random.Generator
    regressor: Any
    progress: Progress


@dataclass(frozen=True, kw_only=True)
class Learner(ABC):
    seed: int = 0
    backend: str = "native"
    threads: int | None = None
    max_states: int | None = None
    regressor: Any = None

    def __post_init__(self) -> None:
        _checks.integer("seed", self.seed, 0, _checks.MAX_SEED)
        _checks.choice("backend", self.backend, _kernels.BACKENDS)
        _checks.optional_integer("threads", self.threads, 1, _checks.MAX_THREADS)
        _checks.optional_integer("max_states", self.max_states, 1, _checks.MAX_STATES)
        checked_regressor(self.regressor)

    def fit(self, env: BatchEnv, *, progress: Progress | None = None) -> Model:
        """Explores `env` and returns a new model.

        Args:
            progress: Called as `progress(level, episodes)` when a level has been learned.
        """
        kernels = _kernels.select(self.backend, self.threads)
        # The second word keeps these numbers apart from those of a layout with the same seed.
        rng = np.random.default_rng([self.seed, 0x50434944])
        regressor = checked_regressor(self.regressor)
        tools = Tools(kernels, Sampler(env, rng), rng, regressor, progress or (lambda *_: None))
        with _kernels.using(kernels), _SingleBlasThread.hold():
            parts = self._learn(tools)
        for message in parts.warnings:
            warnings.warn(message, _checks.PCIDWarning, stacklevel=2)
        return Model(parts, self.backend, self.threads)

    @abstractmethod
    def _learn(self, tools: Tools) -> Parts: ...


class _SingleBlasThread:
    """BLAS threads would compete with ours, and would make rounding depend on the core count.

    The limit is global to the process, so the last of several concurrent fits restores it.
    """

    _lock = threading.Lock()
    _holders = 0
    _limits: Any = None

    @classmethod
    @contextmanager
    def hold(cls) -> Iterator[None]:
        from threadpoolctl import threadpool_limits

        with cls._lock:
            if cls._holders == 0:
                cls._limits = threadpool_limits(1, user_api="blas")
            cls._holders += 1
        try:
            yield
        finally:
            with cls._lock:
                cls._holders -= 1
                if cls._holders == 0:
                    cls._limits.restore_original_limits()
