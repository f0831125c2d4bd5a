"""Which observations are kept, and which levels have seen enough new ones to be retested."""

import math

import numpy as np

from pcid_fast._features import require_finite
from pcid_fast._learners.adaptive.explorer import LOOKAHEAD, Batch, Explorer
from pcid_fast._learners.adaptive.visits import Evidence, Visits
from pcid_fast._model.parts import Examples
from pcid_fast._types import Features, Indices

_FIRST_AUDIT = 100
_PASSING_VISITS = 400
"""Roll-ins are free test data. A level keeps them until it has had this many."""
_LOOKAHEAD_BYTES = 8 << 20
_LEVEL_BYTES = 64 << 20
_KEPT_BYTES = 192 << 20


class Archive:
    def __init__(self, explorer: Explorer) -> None:
        self._explorer = explorer
        self.visits = [Visits(level) for level in range(explorer.horizon + 1)]
        self.due: set[int] = set()
        self._passed = [0.0] * len(self.visits)
        self._unkept: list[list[Batch]] = [[] for _ in self.visits]
        self._spare: dict[int, Features] = {}
        self._bytes = 0

    def observe(self, batch: Batch, level: int, features: Features, ahead: int) -> None:
        if ahead >= 0 and self._explorer.decoders[level] is None:
            require_finite(features, level)
        if 0 <= ahead <= LOOKAHEAD + 1 and self._has_room(level, features, ahead):
            is_news = ahead <= 1
        elif (passed := self._passed[level]) < _PASSING_VISITS:
            now = self._passed[level] = passed + len(features)
            is_news = passed < _FIRST_AUDIT <= now or now >= _PASSING_VISITS
        else:
            self._unkept[level].append(batch)
            return
        self.visits[level].add(batch, features)
        self._bytes += features.nbytes
        if is_news:
            self.due.add(level)

    def _has_room(self, level: int, features: Features, ahead: int) -> bool:
        used = self.visits[level].size * features[0].nbytes
        if ahead > 1:
            return used < _LOOKAHEAD_BYTES
        return used < _LEVEL_BYTES or self._explorer.decoders[level] is None

    def is_complete(self, level: int) -> bool:
        return self._passed[level] >= _PASSING_VISITS

    def next_due(self, last: int) -> int | None:
        level = max((level for level in self.due if level <= last), default=None)
        self.due.discard(-1 if level is None else level)
        return level

    def evidence(self, level: int) -> Evidence | None:
        """All that is kept of a level, which is then no longer due for a test."""
        self.due.discard(level)
        visits = self.visits[level]
        return (
            visits.evidence(self._explorer.tools)
            if visits.size and level not in self._spare
            else None
        )

    def relabel(self, level: int, states: Indices) -> None:
        """Episodes whose observations were not kept have an unknown state from now on."""
        self.visits[level].relabel(states)
        for batch in self._unkept[level]:
            batch.states[level] = -1
        self._unkept[level].clear()

    def free_memory(self, frontier: int) -> None:
        """Cuts the oldest levels down to a few examples, after which they are not retested."""
        for level in range(frontier - 1):
            if self._bytes <= _KEPT_BYTES:
                return
            visits = self.visits[level]
            if visits.size:
                self._spare[level], self._passed[level] = self.examples(level).features, math.inf
                self._unkept[level] += visits.batches
                self._bytes -= visits.features.nbytes
                self.visits[level] = Visits(level)

    def examples(self, level: int) -> Examples:
        tools, decoder = self._explorer.tools, self._explorer.decoders[level]
        kept = [self._spare[level]] if level in self._spare else []
        kept += [self.visits[level].features] if self.visits[level].size else []
        if not kept:
            return Examples.none(tools.sampler.featurizer.width)
        features = np.concatenate(kept) if len(kept) > 1 else kept[0]
        states = (
            decoder.decode(tools.kernels, features)
            if decoder
            else np.zeros(len(features), np.int64)
        )
        return Examples.pick(features, states, self._explorer.horizon)
