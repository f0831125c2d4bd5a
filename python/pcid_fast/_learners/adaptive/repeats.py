"""Explores level by level when observations repeat exactly, as in grid worlds."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from pcid_fast._kernels import Kernels
from pcid_fast._learners.adaptive import needs
from pcid_fast._learners.adaptive.explorer import LOOKAHEAD, Explorer
from pcid_fast._learners.adaptive.search import Finding, Search
from pcid_fast._learners.adaptive.visits import Visits
from pcid_fast._model.decoders import Decoder
from pcid_fast._model.dynamics import Dynamics, Plan
from pcid_fast._model.embeddings import finite
from pcid_fast._model.lookup import Looks, Lookup, row_keys
from pcid_fast._model.parts import Examples
from pcid_fast._types import Features, Indices, Singles

_AGREEMENT = 0.15
"""The least share of repeated steps with the same outcome, for each look to be worth a state."""
_FEWEST_REPEATS = 8
_LOOK_BYTES = 256 << 20
_CHEAP_VISITS = 300


class TooManyLooksError(Exception):
    """The observations have stopped repeating."""


def observations_repeat(pilot: list[Visits]) -> bool:
    """Whether the same observation and action tend to be followed by the same observation."""
    keys = [row_keys(visits.features) for visits in pilot]
    repeats = agreements = 0
    for visits, before, after in zip(pilot, keys, keys[1:], strict=False):
        steps = list(zip(before, visits.around().actions[-1].tolist(), strict=True))
        repeats += _pairs(Counter(steps))
        agreements += _pairs(Counter(zip(steps, after, strict=True)))
    return repeats >= _FEWEST_REPEATS and agreements >= _AGREEMENT * repeats


def _pairs(counts: "Counter[object]") -> int:
    return sum(count * (count - 1) // 2 for count in counts.values())


@dataclass(eq=False)
class _GrowingTable(Decoder):
    """Makes a new state of each observation that it has not seen."""

    all_places: dict[bytes, int]
    max_states: int
    states: dict[int, int]

    @property
    def n_states(self) -> int:
        return len(self.states)

    def embed(self, kernels: Kernels, features: Features) -> Singles:
        return features.astype(np.float32)

    def decode(self, kernels: Kernels, features: Features) -> Indices:
        if features.dtype != np.uint8:
            finite(features)
        places, states = self.all_places, self.states
        seen = [places.setdefault(key, len(places)) for key in row_keys(features)]
        found = np.array([states.setdefault(place, len(states)) for place in seen], np.int64)
        if len(states) > self.max_states or len(places) * features[0].nbytes > _LOOK_BYTES:
            raise TooManyLooksError
        return found

    def act(
        self, kernels: Kernels, features: Features, plan: Plan, level: int, tasks: Indices
    ) -> tuple[Indices, Indices]:
        states, table = self.decode(kernels, features), plan.actions[level]
        # A state that is newer than the plan has no good action anyway.
        planned = np.minimum(states, table.shape[1] - 1)
        return states, kernels.look_up_actions(table, tasks, planned)


class RepeatSearch(Search):
    def __init__(self, explorer: Explorer, max_states: int, pilot: list[Visits]) -> None:
        super().__init__(explorer)
        self._places: dict[bytes, int] = {}
        self._tables = [_GrowingTable(self._places, max_states, {}) for _ in explorer.decoders]
        self._dtype = pilot[0].features.dtype
        explorer.restart(list(self._tables), lambda *_: None)
        for table, visits in zip(self._tables, pilot, strict=False):
            visits.relabel(table.decode(explorer.tools.kernels, visits.features))
        for batch in pilot[0].batches:
            explorer.count(batch)

    def run(self) -> None:
        explorer = self.explorer
        for level in range(explorer.horizon):
            # Going on past the level is free data for later ones, and at most doubles the steps.
            explorer.fill(level, self._wanted(explorer.dynamics), max(LOOKAHEAD, level))
            self._require_repeats(level)
            self.advance(level + 1)
        needs.polish(explorer)

    def _wanted(self, dynamics: Dynamics) -> float:
        # Where there are few pairs, a second and third try cost little.
        least = np.clip(_CHEAP_VISITS / (dynamics.width * dynamics.n_actions), 1, 3)
        return round(least + needs.visits_against_surprise(dynamics, self.explorer.epsilon))

    def _require_repeats(self, last: int) -> None:
        dynamics = self.explorer.dynamics
        recent = slice(max(last - 1, 0), last + 1)
        repeats = (dynamics.visits * (dynamics.visits - 1) / 2)[recent].sum(axis=(1, 2))
        agreements = dynamics.sum_by_pair(dynamics.tally.counts * (dynamics.tally.counts - 1) / 2)
        rare = agreements[recent].sum(axis=(1, 2)) < _AGREEMENT / 3 * repeats
        if (rare & (repeats >= _FEWEST_REPEATS)).any():
            raise TooManyLooksError

    def findings(self) -> list[Finding]:
        width = self.explorer.tools.sampler.featurizer.width
        looks = Looks(np.frombuffer(b"".join(self._places), self._dtype).reshape(-1, width))
        findings, earlier = [], set[int]()
        for table in self._tables:
            places, states = np.array(list(table.states), np.int64), np.arange(table.n_states)
            examples = Examples(looks.features, places, states)
            decoder = Lookup(looks, places, states) if len(places) else None
            findings.append(Finding(decoder, examples, None, earlier.issuperset(table.states)))
            earlier.update(table.states)
        return findings
