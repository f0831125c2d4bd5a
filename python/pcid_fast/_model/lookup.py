"""The decoder for observations that repeat exactly."""

import functools
import itertools
from dataclasses import dataclass

import numpy as np

from pcid_fast._kernels import Kernels
from pcid_fast._kernels.row_numbers import row_keys
from pcid_fast._model.decoders import Decoder
from pcid_fast._types import Features, Indices, Singles


@dataclass(frozen=True, eq=False)
class DistinctObservations:
    """Every distinct observation, once for all levels."""

    features: Features

    @functools.cached_property
    def keys(self) -> list[bytes]:
        return row_keys(self.features)


@dataclass(frozen=True, eq=False)
class Lookup(Decoder):
    """An observation that was never seen at this level counts as the nearest one that was."""

    observations: DistinctObservations
    places: Indices
    """Indices of the distinct observations seen at this level. Of equal ones, the last counts."""
    states: Indices
    """The state of each of those."""

    @property
    def n_states(self) -> int:
        return int(self.states.max()) + 1

    @functools.cached_property
    def _state_of(self) -> dict[bytes, int]:
        keys = map(self.observations.keys.__getitem__, self.places.tolist())
        return dict(zip(keys, self.states.tolist(), strict=True))

    def embed(self, kernels: Kernels, features: Features) -> Singles:
        return features.astype(np.float32)

    def decode(self, kernels: Kernels, features: Features) -> Indices:
        table = self.observations.features
        with np.errstate(all="ignore"):
            alike = features.astype(table.dtype, copy=False)
        states = np.fromiter(
            map(self._state_of.get, row_keys(alike), itertools.repeat(-1)), np.int64
        )
        if alike is not features:
            states[(alike != features).any(axis=1)] = -1
        if (unseen := states < 0).any():
            # A large offset would use up the precision of the kernel's float32.
            origin = table[self.places[0]].astype(np.float64)
            with np.errstate(over="ignore"):
                new, known = (
                    self.embed(kernels, each - origin)
                    for each in (features[unseen], table[self.places])
                )
            states[unseen] = self.states[kernels.nearest_centre(new, known)]
        return states
