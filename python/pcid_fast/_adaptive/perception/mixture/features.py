"""More features, for states that Gaussians with one covariance do not fit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pcid_fast._adaptive.perception.mixture.noise import principal_axes
from pcid_fast._kernels import Kernels
from pcid_fast._model.embeddings import AbsoluteValues, Joined, Linear
from pcid_fast._model.regression import regress
from pcid_fast._statistics.context import Context
from pcid_fast._statistics.visits import Visits
from pcid_fast._types import Array, Features, Indices, Singles

_ABSOLUTE_AXES = 6
"""Leading principal components. Rings and signs are the loudest thing in their data."""
_TRAINING_ROWS = 2000
"""That a regressor is fitted to. A checkpoint holds them."""
_MAX_TARGETS = 16
"""Outputs for each of the state, the past and the future. More are projected at random."""


def fit_absolute_values(context: Context, features: Features) -> Joined:
    """Adds the absolute values of the leading principal components.

    That separates rings, and observations that change sign. It needs no labels.
    """
    centre = features.mean(axis=0, dtype=np.float64)
    axes = principal_axes(context, (features - centre).astype(np.float32), _ABSOLUTE_AXES)
    return Joined(
        AbsoluteValues(Linear(np.ascontiguousarray(axes), (-centre @ axes).astype(np.float32)))
    )


@dataclass(frozen=True)
class TrainingSet:
    """All that it takes to fit a regressor again, so that a checkpoint needs no pickle."""

    features: Features
    targets: Singles
    seed: int
    episodes: int
    """It is drawn from the even episodes below this number. Tests must leave those out."""

    @classmethod
    def of(
        cls, context: Context, table: Features, rows: Indices, visits: Visits, episodes: int
    ) -> "TrainingSet":
        """The targets are the states known so far, and the commonest pasts and futures."""
        even = np.flatnonzero(visits.episodes % 2 == 0)
        chosen = np.sort(context.rng.permutation(even)[:_TRAINING_ROWS])
        own, kernels = visits[chosen], context.kernels
        codes = own.states, own.past(kernels, True).of_row, own.future(kernels, True).of_row
        targets = np.hstack([_indicators(context, each) for each in codes])
        return cls(table[rows[chosen]], targets, int(context.rng.integers(2**31)), episodes)

    @property
    def in_use(self) -> bool:
        return len(self.features) > 0

    def fit(self, kernels: Kernels, regressor: Any) -> Joined:
        rng = np.random.default_rng(self.seed)
        return Joined(regress(kernels, regressor, self.features, self.targets, rng))

    def drew_on(self, episodes: Indices) -> Array:
        return (episodes < self.episodes) & (episodes % 2 == 0) & self.in_use

    def emptied(self) -> "TrainingSet":
        """Only a note of when the regressor was last tried."""
        return replace(self, features=self.features[:0].copy(), targets=self.targets[:0].copy())


def _indicators(context: Context, codes: Indices) -> Singles:
    """One-hot, or where that would be too wide, random signs for each code. Unknown is zero."""
    count, most = max(1, codes.max() + 1), _MAX_TARGETS
    table = np.eye(count) if count <= most else context.rng.choice([-0.5, 0.5], (count, most))
    return np.vstack([table, np.zeros(table.shape[1])]).astype(np.float32)[codes]
