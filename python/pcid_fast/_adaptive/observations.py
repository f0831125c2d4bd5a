"""What the episodes saw, as far as it fits in memory."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from pcid_fast._adaptive.growth import extended, with_room
from pcid_fast._features import Featurizer, require_finite
from pcid_fast._kernels import Kernels
from pcid_fast._model.embeddings import AveragePooling
from pcid_fast._model.lookup import row_keys
from pcid_fast._types import Array, Features, Indices

MAX_BYTES = 256 << 20
"""For the table. Actions, rewards and labels may take up to half of it."""
_STEP_BYTES = 8
"""About what those take for one step."""
_MAX_ROWS = 400_000
"""Every change of states reads all the rows again."""
_UNPOOLED_BYTES = 64 << 20
"""For the latest large pictures, which show whether pooling loses anything."""
_ENDED = b"!"
"""Is added to the key of an observation that was seen once its episode had ended."""


@dataclass(frozen=True, eq=False)
class Observations:
    """A place is an index into `rows`, flattened."""

    table: Features
    rows: Array
    """(kept episodes, horizon + 1): each observation's row in the table, or −1."""
    first: int = 0
    """The episodes before this one have lost their observations."""
    featurizer: Featurizer | None = None
    distinct: bool = True
    """Whether the table has each observation once, as it came. Otherwise it has a row for each
    visit, in single precision."""
    ended: Array = field(default_factory=lambda: np.zeros(0, bool))
    """Marks the rows of a distinct table that were seen at or after an episode's end. The same
    values in an episode that goes on are another row."""
    pooling: AveragePooling | None = None
    originals: Features = field(default_factory=lambda: np.zeros((0, 0, 0), np.uint8))
    """(the latest episodes, horizon + 1, features) as they came, if the table's rows differ."""

    @classmethod
    def none(cls, horizon: int) -> "Observations":
        return cls(np.zeros((0, 0), np.uint8), np.zeros((0, horizon + 1), np.int32))

    @property
    def first_place(self) -> int:
        """The number of the first kept visit, among those of all episodes."""
        return self.first * self.rows.shape[1]

    @property
    def max_originals(self) -> int:
        """In episodes."""
        if self.distinct or not (self.pooling or self._featurizer.narrowing_rounds):
            return 0
        room = _UNPOOLED_BYTES if self.pooling else MAX_BYTES
        return max(room // (self._featurizer.row_bytes * self.rows.shape[1]), 1)

    def as_rows(self, kernels: Kernels, features: Features) -> Features:
        """What the table would hold of some observations."""
        if not self.distinct:
            features = self._featurizer.narrowed(features)
        return self.pooling(kernels, features) if self.pooling else features

    def by_visit(self, kernels: Kernels, pooling: AveragePooling | None) -> "Observations":
        """A distinct table, made ready for observations that never repeat."""
        new = replace(self, distinct=False, ended=self.ended[:0], pooling=pooling)
        if count := new.max_originals:
            new = replace(new, originals=self.table[self.rows[-count:]])
        return replace(new, table=new.as_rows(kernels, self.table))

    def deduplicated(self, ended: Array) -> "Observations | None":
        """The way back from `by_visit`, if nothing was lost. `ended` has a flag for each place."""
        known, index = self.rows >= 0, RowIndex()
        if self.first or self.pooling or (self.max_originals and len(self.originals) < len(known)):
            return None
        features = self.originals[known] if self.max_originals else self.table[self.rows[known]]
        index.begin(Observations.none(0), features)
        rows = self.rows.copy()
        rows[known], table = index.add(features, ended[known])
        return Observations(table, rows, featurizer=self.featurizer, ended=index.ended)

    def repooled(self, kernels: Kernels, pooling: AveragePooling | None) -> "Observations":
        """Only the episodes whose originals are kept can be pooled again."""
        n, levels, width = self.originals.shape
        rows = np.arange(n * levels, dtype=np.int32).reshape(n, levels)
        new = replace(self, rows=rows, first=self.first + len(self.rows) - n, pooling=pooling)
        table = new.as_rows(kernels, self.originals.reshape(-1, width))
        return replace(new, table=table, originals=self.originals[: n if new.max_originals else 0])

    def unpooled(self, places: Indices) -> Features:
        """Some rows of the table at their full size, as nearly as that is still known."""
        rows = self.table[self.rows.take(places)]
        if self.pooling is None:
            return rows
        rows, originals = self.pooling.enlarged(rows), self.originals.reshape(-1, self._width)
        recent = places - (self.rows.size - len(originals))
        rows[recent >= 0] = self._featurizer.narrowed(originals[recent[recent >= 0]])
        return rows

    def as_they_came(self, lengths: Array) -> tuple[Indices, Array]:
        """The episodes whose observations are all known exactly, and those observations."""
        if self.max_originals:
            episodes, rows = np.arange(-len(self.originals), 0) + len(lengths), self.originals
        else:
            whole = np.count_nonzero(self.rows >= 0, axis=1) > lengths[self.first :]
            episodes, rows = self.first + np.flatnonzero(whole), self.table[self.rows[whole]]
        seen = self._featurizer.restore(rows.reshape(-1, self._width))
        return episodes, seen.reshape(len(episodes), self.rows.shape[1], *seen.shape[1:])

    def within_memory(self, ranks: Callable[[], Array] | None = None) -> "Observations":
        """When the table is full, the older episodes lose their observations until it is half full.

        Args:
            ranks: One for each place. The highest are then lost instead.
        """
        steps = self.first_place + self.rows.size
        spare = max(MAX_BYTES - _STEP_BYTES * steps, MAX_BYTES // 2)
        room = min(_MAX_ROWS, spare // max(self.table[:1].nbytes, 1))
        if self.rows.size > (_MAX_ROWS if ranks else room):
            rows = self.rows[-max(1, room // 2 // self.rows.shape[1]) :]
        elif ranks and len(self.table) > room:
            rows = self.rows.copy()
            rows.ravel()[np.argsort(ranks(), axis=None, kind="stable")[room // 2 :]] = -1
        else:
            return self
        used = np.flatnonzero(np.bincount(rows[rows >= 0]))
        table = with_room(self.table, len(used), 2 * room + len(used))
        np.take(self.table, used, axis=0, out=table, mode="clip")
        rows = np.where(rows < 0, -1, np.searchsorted(used, rows)).astype(np.int32)
        return replace(self, table=table, rows=rows, first=self.first + len(self.rows) - len(rows))

    @property
    def _featurizer(self) -> Featurizer:
        assert self.featurizer is not None
        return self.featurizer

    @property
    def _width(self) -> int:
        return self._featurizer.width


def _numbering(keys: list[bytes]) -> dict[bytes, int]:
    """A key that is new gets the next number when it is looked up."""
    numbers = defaultdict[bytes, int](None, zip(keys, range(len(keys)), strict=True))
    numbers.default_factory = numbers.__len__
    return numbers


class RowIndex:
    """Finds observations in a distinct table. It is kept from one batch to the next."""

    def __init__(self) -> None:
        self._row_of = _numbering([])
        self._ended: list[bool] = []
        self._type = np.dtype(np.uint8)
        self._table: Features | None = None

    @property
    def ended(self) -> Array:
        return np.array(self._ended, bool)

    def begin(self, stored: Observations, features: Features) -> None:
        """Drops the rows of a batch that was cut short. A log's type may differ from a live one."""
        wanted = np.result_type(stored.table, features)
        in_step = stored.table is self._table and len(self._row_of) == len(stored.table)
        if not in_step or wanted != self._type:
            keys = row_keys(stored.table.astype(wanted, copy=False)) if len(stored.table) else []
            self._ended, self._type = stored.ended.tolist(), wanted
            keys = [key + _ENDED * ended for key, ended in zip(keys, self._ended, strict=True)]
            self._row_of = _numbering(keys)

    def finish(self, table: Features) -> None:
        """Notes the table that it now describes."""
        self._table = table

    def add(self, features: Features, ended: Array, last: bool = False) -> tuple[Indices, Features]:
        """The row of each observation, and the rows that are new to the table.

        Args:
            last: At the horizon every episode stops, so an end there makes no second row.
        """
        index, before = self._row_of, len(self._row_of)
        keys = row_keys(features.astype(self._type, copy=False))
        for each in ended.nonzero()[0].tolist():
            if not last or keys[each] not in index or keys[each] + _ENDED in index:
                keys[each] += _ENDED
        rows = np.fromiter(map(index.__getitem__, keys), np.int64, len(keys))
        if len(index) == before:
            return rows, features[:0]
        distinct, firsts = np.unique(rows, return_index=True)
        self._ended += ended[new := firsts[distinct >= before]].tolist()
        return rows, features[new]


class Recorder:
    """Takes in one batch, level by level.

    Args:
        lengths: The steps of each episode that are known. What follows them is not stored.
    """

    def __init__(self, kernels: Kernels, stored: Observations, index: RowIndex, lengths: Array):
        self._kernels, self._stored, self._index, self._lengths = kernels, stored, index, lengths
        self._rows = np.full((len(lengths), stored.rows.shape[1]), -1, np.int32)
        self._table, self._shortest = stored.table, int(lengths.min())
        self._n_originals, self._originals = stored.max_originals, list[Features]()

    def add(self, level: int, features: Features, ended: Array) -> tuple[Features, Array]:
        """Returns the observations as the table has them, and their rows in it."""
        stored = self._stored
        known = slice(None) if level <= self._shortest else self._lengths >= level
        if self._n_originals:
            self._originals.append(features[-self._n_originals :].copy())
        features = stored.as_rows(self._kernels, features)
        if stored.distinct:
            if level == 0:
                self._index.begin(stored, features)
            last = level == self._rows.shape[1] - 1
            self._rows[known, level], new = self._index.add(features[known], ended[known], last)
            if len(new):
                with np.errstate(over="ignore"):
                    require_finite(new.astype(np.float32), level)
        else:
            new = features[known]
            self._rows[known, level] = np.arange(len(self._table), len(self._table) + len(new))
        if len(new):
            self._table = extended(self._table, new)
        return features, self._rows[:, level]

    def finished(self, featurizer: Featurizer) -> Observations:
        """The stored observations with this batch."""
        stored, originals = self._stored, self._stored.originals
        if self._n_originals:
            new = np.stack(self._originals, axis=1)
            if len(originals) + len(new) > self._n_originals:
                originals = originals[len(originals) - max(self._n_originals // 2 - len(new), 0) :]
            originals = extended(originals, new)
        if stored.distinct:
            self._index.finish(self._table)
        return replace(
            stored,
            table=self._table,
            rows=extended(stored.rows, self._rows),
            featurizer=replace(featurizer, encoder=None, sample=None),
            ended=self._index.ended if stored.distinct else stored.ended,
            originals=originals,
        )
