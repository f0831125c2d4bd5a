"""Policies on raw observations."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pcid_fast import _checks, _kernels
from pcid_fast._features import Featurizer, not_finite
from pcid_fast._model.decoders import Decoder
from pcid_fast._model.dynamics import Plan
from pcid_fast._types import Features, Indices


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """Chooses actions from observations, with no memory and no randomness.

    Get one from `Model.plan` or `Model.policy_to`.
    """

    _featurizer: Featurizer
    _decoders: Sequence[Decoder]
    _plan: Plan
    _n_actions: int
    _backend: str
    _threads: int | None
    predicted_value: float
    """What the model expects of this policy: its return, or its chance of reaching its state."""

    def act(self, level: int, observations: ArrayLike) -> Indices:
        """One action for each observation. From its target level on, a cover policy takes 0."""
        level = _checks.integer("level", level, 0, len(self._decoders) - 2)
        return self._act(level, self._featurizer(observations, level))

    def _act(self, level: int, features: Features) -> Indices:
        kernels, decoder = _kernels.select(self._backend, self._threads), self._decoders[level]
        zeros = np.zeros(len(features), np.int64)
        try:
            if level < len(self._plan.actions):
                return decoder.act(kernels, features, self._plan, level, zeros)[1]
            decoder.decode(kernels, features)
        except FloatingPointError:
            raise not_finite(features, level) from None
        return zeros

    def __repr__(self) -> str:
        return f"<Policy with predicted value {self.predicted_value:.3g}>"
