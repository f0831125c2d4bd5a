"""The decoder for observations that repeat exactly."""

import functools
from dataclasses import dataclass

import numpy as np

from pcid_fast._kernels import Kernels
from pcid_fast._model.decoders import Decoder
from pcid_fast._types import Features, Indices, Singles


def row_keys(features: Features) -> list[bytes]:
    # Adding zero turns −0.0 into 0.0.
    rows = np.ascontiguousarray(features + features.dtype.type(0))
    return rows.view(f"V{rows.shape[1] * rows.itemsize}").ravel().tolist()


@dataclass(frozen=True, eq=False)
class Looks:
    """Every distinct observation, once for all levels."""

    features: Features

    @functools.cached_property
    def places(self) -> dict[bytes, int]:
        return {key: place for place, key in enumerate(row_keys(self.features))}


@dataclass(frozen=True, eq=False)
class Lookup(Decoder):
    """An observation that was never seen at this level counts as the nearest one that was."""

    looks: Looks
    places: Indices
    """Which of the looks occur at this level."""
    states: Indices
    """The state of each of those."""

    @property
    def n_states(self) -> int:
        return int(self.states.max()) + 1

    @functools.cached_property
    def _state_at(self) -> dict[int | None, int]:
        return dict(zip(self.places.tolist(), self.states.tolist(), strict=True))

    def embed(self, kernels: Kernels, features: Features) -> Singles:
        return features.astype(np.float32)

    def decode(self, kernels: Kernels, features: Features) -> Indices:
        places = map(self.looks.places.get, row_keys(features))
        states = np.array([self._state_at.get(place, -1) for place in places], np.int64)
        unseen = states < 0
        if unseen.any():
            known = self.embed(kernels, self.looks.features[self.places])
            states[unseen] = self.states[kernels.nearest_centre(features[unseen], known)]
        return states
