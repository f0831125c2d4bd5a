"""The episodes, from which everything else is derived."""

import functools
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from pcid_fast._kernels import Kernels
from pcid_fast._model.dynamics import Tally, reward_origin
from pcid_fast._model.embeddings import Coarse
from pcid_fast._model.filtering import Candidates
from pcid_fast._statistics.visits import Visits
from pcid_fast._types import Array, Doubles, Features, Indices

KEPT_BYTES = 256 << 20
"""For observations. Actions, rewards and labels may take up to half of it."""
_ORIGINAL_BYTES = 48 << 20
"""For the latest large pictures, which show whether their coarse versions lose anything."""
_KEPT_ROWS = 400_000
"""For narrow ones. Reading them all again is the cost of a change of states."""
_MOST_STEPS = 100_000
"""That a test of single steps reads. More would only show dependences too weak to matter."""

_filled: dict[int, int] = {}
"""How far each growing buffer has been written, by its id."""


@dataclass(frozen=True)
class Batch:
    """New episodes, a row for each."""

    actions: Array
    rewards: Doubles
    looks: Array
    """Each observation's row in the table, once `observations` are added to it. It is −1 after a
    recording was cut short."""
    observations: Features
    candidates: Candidates
    """(episodes, levels, candidates), as they were decoded at the time."""
    originals: Features
    """(its last few episodes, levels, features), if the observations have been through a lens."""
    followed: Array
    """(episodes, horizon): the state that each was taken to be in when it acted."""

    @property
    def tries(self) -> Tally:
        """Of the pairs that were followed, whatever came of them."""
        known = self.followed >= 0
        pairs = self.followed[known], self.actions[known].astype(np.int64)
        return Tally.of([known.nonzero()[1], *pairs, 0], np.ones(len(pairs[0]), np.int64))


@dataclass(frozen=True)
class Episodes:
    """Every action and reward, and the observations of the latest episodes. It knows no states."""

    actions: Array
    """(episodes, horizon)."""
    rewards: Array
    """In the narrowest type that holds all of them exactly."""
    lengths: Array
    """The steps of each that are known: all, unless a recording was cut short."""
    table: Features
    """Observations. While they repeat exactly, each is here once."""
    looks: Array
    """(kept episodes, horizon + 1): each observation's row in the table, or −1."""
    lens: Coarse | None = None
    """What large pictures went through on their way to the table."""
    originals: Features = field(default_factory=lambda: np.zeros((0, 0, 0), np.uint8))
    """(the last few episodes, horizon + 1, features), as they were before that."""

    @classmethod
    def none(cls, horizon: int) -> "Episodes":
        steps, table = np.zeros((0, horizon), np.int16), np.zeros((0, 0), np.uint8)
        return cls(steps, steps * 1.0, steps[:, 0], table, np.zeros((0, horizon + 1), np.int32))

    def __len__(self) -> int:
        return len(self.actions)

    @property
    def horizon(self) -> int:
        return self.actions.shape[1]

    @property
    def first_kept(self) -> int:
        return len(self) - len(self.looks)

    @functools.cached_property
    def returns(self) -> Doubles:
        return self.rewards.sum(axis=1, dtype=np.float64)

    @property
    def reward_origin(self) -> float:
        """Is taken from every reward before it is counted. Only the first episode decides it."""
        return reward_origin(self.rewards[:1, : self.lengths[:1].sum()])

    def best_from(self, starts: Array) -> Indices:
        """Given each one's start, or −1: for each start, the whole episode that earned most."""
        own = np.flatnonzero((starts >= 0) & (self.lengths == self.horizon))
        own = own[np.argsort(-self.returns[own], kind="stable")]
        return own[np.unique(starts[own], return_index=True)[1]]

    def visits(self, labels: Array, places: Indices) -> Visits:
        """At some places among all the episodes, with the states that `labels` gives."""
        return Visits.at(labels, self.actions, self.rewards, places)

    def kept_visits(self, labels: Array, places: Indices) -> Visits:
        """The same for places in `looks`."""
        return self.visits(labels, places + self.first_kept * (self.horizon + 1))

    def steps(self, labels: Array) -> Visits:
        """The visits whose state and next state are known, from evenly spaced episodes."""
        stride = 1 + self.actions.size // _MOST_STEPS
        episodes, levels = np.nonzero((labels[::stride, :-1] >= 0) & (labels[::stride, 1:] >= 0))
        return self.visits(labels, episodes * stride * (self.horizon + 1) + levels)

    def plus(self, batch: Batch) -> "Episodes":
        return Episodes(
            extended(self.actions, batch.actions),
            extended(self.rewards, _narrowed(batch.rewards)),
            extended(self.lengths, (batch.looks[:, 1:] >= 0).sum(axis=1, dtype=np.int16)),
            extended(self.table, batch.observations),
            extended(self.looks, batch.looks),
            self.lens,
            self._with_originals(batch.originals),
        )

    @property
    def most_originals(self) -> int:
        """In episodes."""
        return max(_ORIGINAL_BYTES // self.originals[0].nbytes, 1) if self.lens else 0

    def through(self, kernels: Kernels, lens: Coarse) -> "Episodes":
        """With another lens. After one, only the originals are left to go through it."""
        if self.lens is None:
            whole = replace(self, lens=lens, originals=self.table[self.looks[-1:]])
            originals = self.table[self.looks[-whole.most_originals :]]
            return replace(whole, table=lens(kernels, self.table), originals=originals)
        n, levels, width = self.originals.shape
        rows, looks = self.originals.reshape(-1, width), np.arange(n * levels, dtype=np.int32)
        finer = replace(self, table=lens(kernels, rows), looks=looks.reshape(n, -1), lens=lens)
        return finer if lens.side > 1 else replace(finer, lens=None, originals=self.originals[:0])

    def pictures(self, places: Indices) -> Features:
        """The observations at some places in `looks`, as nearly as they are still known."""
        rows = self.table[self.looks.take(places)]
        if self.lens is None:
            return rows
        rows, (n, levels, width) = self.lens.enlarged(rows), self.originals.shape
        recent = places - (self.looks.size - n * levels)
        rows[recent >= 0] = self.originals.reshape(-1, width)[recent[recent >= 0]]
        return rows

    def _with_originals(self, new: Features) -> Features:
        if not self.lens or len(new) == self.most_originals:
            return new
        return np.concatenate([self.originals[len(new) - self.most_originals :], new])

    def within_memory(self, ranks: Callable[[], Array] | None = None) -> "Episodes":
        """When it is full, the older episodes lose their observations, until it is half full.

        Args:
            ranks: One for each kept observation. The highest are then lost instead.
        """
        spare = max(KEPT_BYTES - 3 * self.actions.nbytes - self.rewards.nbytes, KEPT_BYTES // 2)
        room = min(_KEPT_ROWS, spare // max(self.table[:1].nbytes, 1))
        if max(len(self.table), self.looks.size) <= room:
            return self
        if ranks is None or self.looks.size > _KEPT_ROWS:
            looks = self.looks[-max(1, room // 2 // (self.horizon + 1)) :]
        elif len(self.table) > room:
            looks = self.looks.copy()
            looks.ravel()[np.argsort(ranks(), axis=None, kind="stable")[room // 2 :]] = -1
        else:
            return self
        used = np.flatnonzero(np.bincount(looks[looks >= 0]))
        table = _buffer(2 * room + len(used), self.table, len(used))
        np.take(self.table, used, axis=0, out=table, mode="clip")
        looks = np.where(looks < 0, -1, np.searchsorted(used, looks)).astype(np.int32)
        return replace(self, table=table, looks=looks)


def _narrowed(rewards: Doubles) -> Array:
    with np.errstate(all="ignore"):
        narrower = (rewards.astype(dtype) for dtype in (np.int8, np.float32))
        return next((each for each in narrower if np.array_equal(each, rewards)), rewards)


def _buffer(room: int, like: Array, filled: int) -> Array:
    """The first rows of a new array. Pages that are never written cost no memory."""
    buffer = np.empty((room, *like.shape[1:]), like.dtype)
    _filled[id(buffer)] = filled
    weakref.finalize(buffer, _filled.pop, id(buffer))
    return buffer[:filled]


def extended(array: Array, extra: Array) -> Array:
    """Both, end to end, in time that grows only with `extra`. No other array is changed."""
    extra = extra.astype(np.result_type(array, extra), copy=False) if len(array) else extra
    size, buffer = len(array) + len(extra), array.base
    is_last = isinstance(buffer, np.ndarray) and _filled.get(id(buffer)) == len(array)
    if is_last and buffer is not None and len(buffer) >= size and array.dtype == extra.dtype:
        _filled[id(buffer)], both = size, buffer[:size]
    else:
        both = _buffer(3 * size, extra, size)
        both[: len(array)] = array if len(array) else 0
    both[len(array) :] = extra
    return both
