"""The states of episodes whose actions somebody else chooses."""

import copy

import numpy as np

from pcid_fast._features import not_finite
from pcid_fast._model.filtering import Filter
from pcid_fast._model.model import Model
from pcid_fast._types import Doubles, Features, Indices


class Follower:
    """Gives shared states for any number of steps, or else each level's own."""

    def __init__(self, model: Model) -> None:
        self._model, parts = model, model._parts
        self._dynamics = parts.shared.dynamics(model.start, 1) if parts.shared else parts.dynamics
        self._filter: Filter | None = None

    @property
    def level(self) -> int | None:
        """Of the last states. Shared ones are all of level 0, and before `begin` there is none."""
        return max(self._filter.level - 1, 0) if self._filter else None

    @property
    def beliefs(self) -> Doubles:
        assert self._filter
        return self._filter.beliefs

    def begin(self, features: Features) -> Indices:
        tasks = np.zeros(len(features), np.int64)
        parts = self._model._parts
        decoder = parts.shared.decoder if parts.shared else parts.decoders[0]
        self._filter = decoder.tracker(self._model._kernels(), self._dynamics, tasks)
        return self._see(self._filter, features)

    def after(self, actions: Indices, features: Features) -> Indices:
        assert self._filter
        self._filter.replace_actions(actions)
        return self._see(self._filter, features)

    def _see(self, tracker: Filter, features: Features) -> Indices:
        parts, level = self._model._parts, tracker.level
        decoder = parts.shared.decoder if parts.shared else parts.decoders[level]
        try:
            states = tracker.watch(decoder.follow(tracker.kernels, features, tracker))
        except FloatingPointError:
            raise not_finite(features, None) from None
        if parts.shared:
            # Its one table serves every step.
            tracker.level = 0
        return states

    def __getstate__(self) -> dict[str, object]:
        """Kernels own threads and suit one processor, so a copy gets its own."""
        tracker = copy.copy(self._filter)
        if tracker:
            del tracker.kernels
        return vars(self) | {"_filter": tracker}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        if self._filter:
            self._filter.kernels = self._model._kernels()
