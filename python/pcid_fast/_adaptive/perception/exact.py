"""Observations that repeat exactly, as in a grid world: a symbol for each distinct one."""

import functools
from dataclasses import dataclass

import numpy as np

from pcid_fast._adaptive.episodes import Episodes
from pcid_fast._adaptive.mdp import CountedMDP
from pcid_fast._adaptive.observations import MAX_BYTES, Observations
from pcid_fast._adaptive.perception.distractors import are_countable
from pcid_fast._adaptive.perception.protocol import Expected, Perception
from pcid_fast._adaptive.symbols import Symbols
from pcid_fast._kernels import Kernels
from pcid_fast._kernels.row_numbers import row_keys
from pcid_fast._model.decoders import Decoder
from pcid_fast._model.dynamics import NEARLY_DETERMINISTIC
from pcid_fast._model.filtering import Candidates
from pcid_fast._model.lookup import DistinctObservations, Lookup
from pcid_fast._statistics.repeats import symbols_recur
from pcid_fast._types import Array, Features, Indices

_MAX_SYMBOLS = 100_000
"""A state for each of more distinct observations could not be explored anyway."""
_MIN_AGREEMENT = 0.3
"""Of two tries of a pair. With less, and too many pairs to count, something else is moving."""


@dataclass(frozen=True, eq=False)
class Exact(Perception):
    observations: Observations

    @functools.cached_property
    def symbols(self) -> Symbols:
        table, rows = self.observations.table, self.observations.rows
        return Symbols(rows, (max(len(table), 1),) * rows.shape[1], prototypes=table)

    def candidates(
        self, kernels: Kernels, level: int, features: Features, rows: Array, expected: Expected
    ) -> Candidates:
        return Candidates(rows[:, None], np.zeros((len(rows), 1), np.float32))

    def plus(
        self, kernels: Kernels, episodes: Episodes, observations: Observations, seen: Candidates
    ) -> "Exact":
        return Exact(observations)

    def decoders(self, numbers: Indices) -> list[Decoder]:
        used = np.flatnonzero((numbers >= 0).any(axis=0))
        # Of two rows with the same values, a decoder takes the later: that of a running episode.
        used = used[np.argsort(~self.observations.ended[used], kind="stable")]
        table = DistinctObservations(self.observations.table[used])
        return [Lookup(table, np.flatnonzero(own >= 0), own[own >= 0]) for own in numbers[:, used]]

    @property
    def has_unseen_endings(self) -> bool:
        """Whether an end looks like a running episode. Learned symbols would confuse the two."""
        table = self.observations.table
        return len(set(row_keys(table))) < len(table)

    def is_workable(self, states: CountedMDP, crowded: bool) -> bool:
        """Whether observations repeat often enough to be counted."""
        table = self.observations.table
        fits = table.nbytes <= MAX_BYTES and len(table) <= _MAX_SYMBOLS
        # Too many states that move by themselves are distractors. Without that, some can be kept.
        least = NEARLY_DETERMINISTIC if crowded else _MIN_AGREEMENT
        countable = not crowded and are_countable(self.symbols, states.n_actions)
        distracted = not countable and states.transitions.mean_agreement() < least
        return fits and not distracted and symbols_recur(self.observations.rows)
