"""Keeps the cost of a fit in proportion to its data, though the data come in many batches."""

import functools
import weakref
from dataclasses import dataclass

import numpy as np

from pcid_fast._types import Array

_filled: dict[int, tuple[int, object]] = {}
"""By each buffer's id: how far it has been written, and the weak reference that removes it."""


@dataclass(frozen=True)
class LastRun:
    """The data that some costly work last had. It is run again once they change by a factor."""

    episodes: int = 0
    size: float = 0

    def is_stale(self, now: "LastRun", episode_factor: float, size_factor: float) -> bool:
        smaller, larger = sorted((self.size, now.size))
        return now.episodes >= episode_factor * self.episodes or larger > size_factor * smaller


def extended(array: Array, extra: Array) -> Array:
    """Both, end to end, in time that grows only with `extra`. No other array is changed."""
    extra = extra.astype(np.result_type(array, extra), copy=False) if len(array) else extra
    size, buffer = len(array) + len(extra), array.base
    filled, reference = _filled.get(id(buffer), (-1, None))
    is_last = filled == len(array) and array.dtype == extra.dtype
    if is_last and buffer is not None and len(buffer) >= size:
        _filled[id(buffer)], both = (size, reference), buffer[:size]
    else:
        both = with_room(extra, size, 3 * size)
        both[: len(array)] = array if len(array) else 0
    both[len(array) :] = extra
    return both


def with_room(like: Array, size: int, room: int) -> Array:
    """An empty array that `extended` can grow in place. Pages never written cost no memory."""
    buffer = np.empty((room, *like.shape[1:]), like.dtype)
    # A callback that ran Python code, as `weakref.finalize` does, could swallow a Ctrl-C.
    _filled[id(buffer)] = size, weakref.ref(buffer, functools.partial(_filled.pop, id(buffer)))
    return buffer[:size]
