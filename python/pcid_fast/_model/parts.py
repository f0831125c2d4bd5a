"""Everything that a fitted model consists of."""

from dataclasses import dataclass

import numpy as np

from pcid_fast._features import Featurizer
from pcid_fast._model.decoders import Decoder
from pcid_fast._model.diagnostics import LevelDiagnostics
from pcid_fast._model.dynamics import Dynamics
from pcid_fast._types import Doubles, Features, Indices

_EXAMPLES_PER_STATE = 16
_EXAMPLE_VALUES = 1 << 23


@dataclass(frozen=True, eq=False)
class Examples:
    """A few observations of each state at one level."""

    table: Features
    """Levels whose observations repeat exactly share one."""
    rows: Indices
    states: Indices

    @property
    def features(self) -> Features:
        return self.table[self.rows]

    @classmethod
    def none(cls, width: int) -> "Examples":
        return cls(np.zeros((0, width), np.float32), *np.zeros((2, 0), np.int64))

    @classmethod
    def pick(cls, features: Features, states: Indices, horizon: int) -> "Examples":
        order = np.argsort(states, kind="stable")
        order = order[states[order] >= 0]
        rank = np.arange(len(order)) - np.searchsorted(states[order], states[order])
        room = _EXAMPLE_VALUES // ((horizon + 1) * features.shape[1] * max(1, (rank == 0).sum()))
        chosen = order[rank < np.clip(room, 1, _EXAMPLES_PER_STATE)]
        return cls(features[chosen], np.arange(len(chosen)), states[chosen])


@dataclass(frozen=True, eq=False)
class Parts:
    algorithm: str
    featurizer: Featurizer
    decoders: tuple[Decoder, ...]
    dynamics: Dynamics
    examples: tuple[Examples, ...]
    diagnostics: tuple[LevelDiagnostics, ...]
    returns: Doubles
    """The reward that each training episode collected, in the order in which they started."""
    steps: int
    warnings: tuple[str, ...] = ()
