"""The twin of the numbers for observations that repeat exactly."""

from collections import defaultdict

import numpy as np

from pcid_fast._types import Array, Indices

_ENDED = b"!"


def row_keys(features: Array) -> list[bytes]:
    # Adding zero turns −0.0 into 0.0.
    rows = np.add(features, features.dtype.type(0), order="C")
    return rows.view(f"V{rows.shape[1] * rows.itemsize}").ravel().tolist()


class RowNumbers:
    def __init__(self) -> None:
        self._numbers = defaultdict[bytes, int]()
        # A key that is new gets the next number when it is looked up.
        self._numbers.default_factory = self._numbers.__len__

    def __len__(self) -> int:
        return len(self._numbers)

    def add(self, rows: Array, ended: Array, last: bool, /) -> tuple[Indices, list[int]]:
        index, before, keys = self._numbers, len(self), row_keys(rows)
        for each in ended.nonzero()[0].tolist():
            if not last or keys[each] not in index or keys[each] + _ENDED in index:
                keys[each] += _ENDED
        numbers = np.fromiter(map(index.__getitem__, keys), np.int64, len(keys))
        if len(index) == before:
            return numbers, []
        distinct, firsts = np.unique(numbers, return_index=True)
        return numbers, firsts[distinct >= before].tolist()
