"""A fitted mixture, with what each kept observation could be."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pcid_fast._adaptive.growth import LastRun, extended
from pcid_fast._adaptive.observations import Observations
from pcid_fast._adaptive.perception.mixture.features import TrainingSet
from pcid_fast._adaptive.perception.mixture.gaussians import NEVER, Gaussians
from pcid_fast._adaptive.symbols import SURE_LEAD
from pcid_fast._kernels import Kernels
from pcid_fast._model.decoders import Discriminant
from pcid_fast._model.embeddings import AveragePooling, Embedding, Linear
from pcid_fast._model.filtering import Candidates
from pcid_fast._types import Array, Indices, Singles

_MANY_SLICES = 10
"""So many states that touch suggest a continuum."""
_MANY_ABSOLUTE = 64
"""Absolute values bend a continuum, so with them this many states do, touching or not."""
_TOUCHING = 4.0
"""A separation. Equal slices of a uniform line are √12, or 3.46, apart."""


@dataclass(frozen=True, eq=False)
class Mixture:
    gaussians: Gaussians
    states: Array
    """(kept episodes, its levels, candidates). An observation counts toward its first's mean."""
    scores: Singles
    absolute: bool = False
    """Whether it reads absolute values of the features, besides the features themselves."""
    training_set: TrainingSet | None = None
    """What its regressor was fitted to, if it has one."""
    drift: Singles | None = None
    """What each level adds to the features, whatever the state."""
    searched: LastRun = field(default_factory=LastRun)
    """The data at the last thorough search."""
    settled: bool = False
    """Whether that search left the states as they were, and nothing has changed them since."""
    refreshed_at: int = 0
    """The episodes when all the candidates were last found afresh."""

    def __len__(self) -> int:
        return len(self.gaussians)

    @property
    def candidates(self) -> Candidates:
        return Candidates(self.states, self.scores)

    @property
    def labels(self) -> Array:
        return self.states[..., 0]

    def plus(
        self, kernels: Kernels, stored: Observations, seen: Candidates, levels: slice
    ) -> "Mixture":
        """With the batch that `stored` ends in."""
        states, scores = (each[:, levels] for each in seen)
        rows, end = stored.rows[-len(states) :, levels], stored.first + len(stored.rows)
        episodes = np.arange(end - len(rows), end).repeat(rows.shape[1])
        best, rows = states[..., 0].ravel(), rows.ravel().clip(0).astype(np.int64)
        nowhere = np.full_like(best, -1)
        return replace(
            self,
            gaussians=self.gaussians.moved(kernels, stored.table, rows, episodes, nowhere, best),
            states=extended(self.states, states),
            scores=extended(self.scores, scores),
        )

    def of_kept(self, rows: Array) -> "Mixture":
        """Without the candidates of observations that are no longer kept. The means stay."""
        states = np.where(rows[..., None] < 0, -1, self.states[-len(rows) :])
        return replace(self, states=states, scores=self.scores[-len(rows) :].copy())

    def without_regressor(self) -> "Mixture":
        return self._with_body(None) if self.training_set and self.training_set.in_use else self

    def with_regressor(self, kernels: Kernels, regressor: Any) -> "Mixture":
        """Fitted again, to just what it was."""
        trained = self.training_set
        return (
            self._with_body(trained.fit(kernels, regressor)) if trained and trained.in_use else self
        )

    def _with_body(self, body: Embedding | None) -> "Mixture":
        return replace(self, gaussians=replace(self.gaussians, body=body))

    def many_touch(self, width: int) -> bool:
        if self.absolute and len(self) > _MANY_ABSOLUTE:
            return True
        if len(self) < _MANY_SLICES:
            return False
        some = np.arange(0, len(self), len(self) // _MANY_SLICES)
        # With several for each feature, they lie side by side in more than one direction.
        least = _TOUCHING + (len(self) > 4 * width)
        return bool(np.median(self.gaussians.squared_separations(some).min(axis=1)) < least**2)

    def decoder(
        self, numbers: Indices, pooling: AveragePooling | None, tail_dof: float | None
    ) -> Discriminant:
        """For a model, in which each state has its entry of `numbers`, or does not occur."""
        numbers, head, body = numbers[: len(self)], self.gaussians.head, self.gaussians.body
        return Discriminant(
            replace(pooling, then=body) if pooling else body,
            Linear(head.weights, np.where(numbers < 0, np.float32(NEVER), head.bias)),
            np.full(len(numbers), SURE_LEAD, np.float32),
            np.maximum(numbers, 0),
            tail_dof,
        )
