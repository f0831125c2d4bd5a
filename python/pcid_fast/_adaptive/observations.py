"""What the episodes saw, as far as it fits in memory."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from pcid_fast._adaptive.growth import extended, with_room
from pcid_fast._features import Featurizer, require_finite
from pcid_fast._kernels import Kernels
from pcid_fast._kernels.row_numbers import RowNumbers
from pcid_fast._model.embeddings import AveragePooling
from pcid_fast._types import Array, Features, Indices

MAX_BYTES = 256 << 20
"""For the table. Actions, rewards and labels may take up to half of it."""
_STEP_BYTES = 8
"""About what those take for one step."""
_MAX_ROWS = 400_000
"""Every change of states reads all the rows again."""
_UNPOOLED_BYTES = 64 << 20
"""For the latest large pictures, which show whether pooling loses anything."""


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

    def deduplicated(self, kernels: Kernels, ended: Array) -> "Observations | None":
        """The way back from `by_visit`, if nothing was lost. `ended` has a flag for each place."""
        known = self.rows >= 0
        if self.first or self.pooling or (self.max_originals and len(self.originals) < len(known)):
            return None
        features = self.originals[known] if self.max_originals else self.table[self.rows[known]]
        rows, ended = self.rows.copy(), ended[known]
        rows[known], new = kernels.row_numbers().add(features, ended, False)
        return Observations(features[new], rows, featurizer=self.featurizer, ended=ended[new])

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


class RowIndex:
    """The numbers of a distinct table's rows, which are kept from one batch to the next."""

    def __init__(self) -> None:
        self.table: Features | None = None
        """The one that they describe, unless a batch is in progress or was cut short."""
        self._numbers = RowNumbers()

    def numbers(self, kernels: Kernels, table: Features, ended: Array) -> RowNumbers:
        """For a batch to add to."""
        if table is not self.table:
            self._numbers = kernels.row_numbers()
            if len(table):
                self._numbers.add(table, ended, False)
        self.table = None
        return self._numbers


class Recorder:
    """Takes in one batch, level by level.

    Args:
        lengths: The steps of each episode that are known. What follows them is not stored.
    """

    def __init__(self, kernels: Kernels, stored: Observations, index: RowIndex, lengths: Array):
        self._kernels, self._stored, self._index, self._lengths = kernels, stored, index, lengths
        self._table, self._ended, self._shortest = stored.table, stored.ended, int(lengths.min())
        self._n_originals, self._originals = stored.max_originals, list[Features]()
        # Unless the table is distinct, each known visit gets the next row.
        known = np.arange(stored.rows.shape[1])[:, None] <= lengths
        rows = len(self._table) - 1 + known.cumsum().reshape(known.shape)
        self._rows = np.where(known, rows, -1).astype(np.int32)

    def add(self, level: int, features: Features, ended: Array) -> tuple[Features, Array]:
        """Returns the observations as the table has them, and their rows in it."""
        known = slice(None) if level <= self._shortest else self._lengths >= level
        if self._n_originals:
            self._originals.append(features[-self._n_originals :].copy())
        features = self._stored.as_rows(self._kernels, features)
        if self._stored.distinct:
            self._rows[level, known] = self._looked_up(level, features[known], ended[known])
        else:
            self._table = extended(self._table, features[known])
        return features, self._rows[level]

    def _looked_up(self, level: int, features: Features, ended: Array) -> Indices:
        if level == 0:
            # A log's type may differ from a live one.
            self._table = self._table.astype(np.result_type(self._table, features), copy=False)
            self._numbers = self._index.numbers(self._kernels, self._table, self._ended)
        features = features.astype(self._table.dtype, copy=False)
        rows, new = self._numbers.add(features, ended, level == len(self._rows) - 1)
        if new:
            with np.errstate(over="ignore"):
                require_finite(features[new].astype(np.float32), level)
            self._table = extended(self._table, features[new])
            self._ended = extended(self._ended, ended[new])
        return rows

    def finished(self, featurizer: Featurizer) -> Observations:
        """The stored observations with this batch."""
        stored, originals = self._stored, self._stored.originals
        if self._n_originals:
            new = np.stack(self._originals, axis=1)
            if len(originals) + len(new) > self._n_originals:
                originals = originals[len(originals) - max(self._n_originals // 2 - len(new), 0) :]
            originals = extended(originals, new)
        self._index.table = self._table if stored.distinct else None
        return replace(
            stored,
            table=self._table,
            rows=extended(stored.rows, self._rows.T),
            featurizer=replace(featurizer, encoder=None, sample=None),
            ended=self._ended,
            originals=originals,
        )
