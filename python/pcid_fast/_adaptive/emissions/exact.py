"""Observations that repeat exactly, as in a grid world: a state for each distinct one."""

from dataclasses import dataclass

import numpy as np

from pcid_fast import _checks
from pcid_fast._adaptive.episodes import Batch, Episodes
from pcid_fast._kernels import Kernels
from pcid_fast._model.decoders import Decoder
from pcid_fast._model.dynamics import Tally
from pcid_fast._model.filtering import Candidates, Filter
from pcid_fast._model.lookup import Looks, Lookup
from pcid_fast._types import Array, Doubles, Features, Indices

CERTAIN_AGREEMENT = 0.9
"""Above this, the world is nearly deterministic, so it shows no moving distractor."""
MISSING_STATES = 0.01
"""Nats a step that exact looks may say beyond learned states, while a few of those are missing."""
_NEW = np.iinfo(np.int32).max
_FEWEST_LOOKS = 100
"""So few distinct observations say nothing against their repeating."""
_LONE_SHARE = 0.95
"""If more of them were seen only once, they are noisy."""
_EPISODES_TO_MEET = 150
"""From here on, a repeat within one episode no longer counts: a background explains it."""
_PAIR_WEIGHT = 20
"""The most repeats that one pair counts for, so that an absorbing state does not speak for all."""


@dataclass(frozen=True)
class Exact:
    n_looks: int = 0
    numbers: Array | None = None
    """(levels, rows of the table): the state, or −1. None while there are few enough rows for each
    to be the same state, with its own number, at every level."""

    @property
    def books(self) -> tuple[()]:
        return ()

    @property
    def same_numbers(self) -> bool:
        return self.numbers is None

    def n_states(self, horizon: int) -> list[int]:
        if self.numbers is None:
            return [max(1, self.n_looks)] * (horizon + 1)
        return (self.numbers.max(axis=1, initial=0) + 1).tolist()

    def candidates(
        self, kernels: Kernels, level: int, features: Features, looks: Indices, tracker: Filter
    ) -> Candidates:
        return Candidates.certain(self._states(level, looks))

    def plus(
        self, kernels: Kernels, episodes: Episodes, batch: Batch
    ) -> tuple["Exact", Candidates]:
        return self.grown(episodes, len(episodes) - len(batch.actions))

    def grown(self, episodes: Episodes, first: int) -> tuple["Exact", Candidates]:
        """With a state for each observation of the episodes from `first` on."""
        grown = Exact(len(episodes.table))
        if grown.n_looks > _checks.MAX_STATES:
            numbers = np.full((episodes.horizon + 1, grown.n_looks), -1, np.int16)
            if self.numbers is None:
                first = 0
            else:
                numbers[:, : self.n_looks] = self.numbers
            for own, seen in zip(numbers, episodes.looks[first:].T, strict=True):
                new = np.unique(seen[(own[seen] < 0) & (seen >= 0)])
                own[new] = own.max() + 1 + np.arange(len(new))
            grown = Exact(grown.n_looks, numbers)
        levels = np.arange(episodes.horizon + 1)
        return grown, Candidates.certain(grown._states(levels, episodes.looks[first:]))

    def decoder(self, level: int, numbers: Indices, looks: Looks) -> Decoder:
        states = self._states(level, np.arange(len(looks.features)))
        states = np.append(numbers, -1)[np.minimum(states, len(numbers))]
        return Lookup(looks, np.flatnonzero(states >= 0), states[states >= 0])

    def _states(self, levels: Indices | int, looks: Array) -> Indices:
        """An observation that is new, or new to its level, has a number above all others."""
        if self.numbers is None:
            return np.where(looks < self.n_looks, looks, _NEW)
        found = self.numbers[levels, np.minimum(looks, self.n_looks - 1)].astype(np.int64)
        return np.where(looks < 0, -1, np.where((looks < self.n_looks) & (found >= 0), found, _NEW))


def looks_recur(looks: Array) -> bool:
    """From a row of observations' numbers, or −1, for each episode."""
    if len(looks) >= _EPISODES_TO_MEET:
        # Until then, even a few hundred states' observations may not have met in two episodes.
        ordered = np.sort(looks, axis=1)
        looks = ordered[np.diff(ordered, axis=1, prepend=-1) > 0]
    sightings = np.bincount(looks[looks >= 0])
    return len(sightings) < _FEWEST_LOOKS or np.mean(sightings == 1) <= _LONE_SHARE


def agreement(tally: Tally) -> tuple[float, float]:
    """The chance that a state and an action, repeated at a level, lead to the same state again.

    Returns the mean over pairs, and the least of the levels' means. Both are 1 without evidence.
    """
    pairs = Tally.without_successor(tally.keys)
    is_first = np.diff(pairs, prepend=-1) > 0
    owners, levels = is_first.cumsum() - 1, tally.fields[0][is_first]
    visits = np.bincount(owners, tally.counts)
    agreeing = np.bincount(owners, tally.counts * (tally.counts - 1))
    repeats = np.minimum(visits * (visits - 1) / 2, _PAIR_WEIGHT)
    shares: Doubles = agreeing / np.maximum(visits * (visits - 1), 1)
    weights, hits = np.bincount(levels, repeats), np.bincount(levels, repeats * shares)
    judged = weights >= 2 * _PAIR_WEIGHT
    if not judged.any():
        return 1.0, 1.0
    return float(hits.sum() / weights.sum()), float((hits[judged] / weights[judged]).min())
