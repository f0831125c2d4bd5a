"""What every learner of decoders shares: its common settings."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from pcid_fast import _checks, _kernels
from pcid_fast._model.model import Model
from pcid_fast._model.regression import checked_regressor
from pcid_fast._protocol import BatchEnv
from pcid_fast._types import Progress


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

    @abstractmethod
    def fit(self, env: BatchEnv, *, progress: Progress | None = None) -> Model: ...
