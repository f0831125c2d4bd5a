"""A background that moves: a window that drifts over one of the user's pictures."""

import os
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from pcid_fast import _checks, _files
from pcid_fast._kernels import Kernels
from pcid_fast._kernels.simulation import Stream
from pcid_fast._types import Array, Indices, Singles

Pictures = _files.PathLike | ArrayLike | Sequence[_files.PathLike | ArrayLike]

_WIDE = 2.0**20
"""A deviation. The remainders of numbers so spread out are as good as uniform."""


class Film:
    def __init__(self, pictures: Pictures, side: int) -> None:
        several = isinstance(pictures, list | tuple) or getattr(pictures, "ndim", 0) == 4
        self._pictures = [_picture(each, side) for each in (pictures if several else [pictures])]  # type: ignore[union-attr]
        if not self._pictures:
            raise _checks.PCIDError("background has no picture.")
        self._room = np.array([each.shape[:2] for each in self._pictures]) - side + 1
        self._span = np.arange(side)

    def moved(self, windows: Indices | None, n: int, kernels: Kernels, stream: Stream) -> Indices:
        """The picture, top row and left column of each episode's window, one step later."""
        nothing = np.zeros(n, np.int64), np.zeros((1, 3), np.float32)
        normals = kernels.emit_gaussian(*nothing, 3, _WIDE if windows is None else 1.0, stream)
        draws = np.rint(normals).astype(np.int64)
        if windows is None:
            which = draws[:, 0] % len(self._room)
            return np.c_[which, draws[:, 1:] % self._room[which]]
        which = windows[:, 0]
        return np.c_[which, np.clip(windows[:, 1:] + draws[:, 1:], 0, self._room[which] - 1)]

    def shown(self, windows: Indices) -> Singles:
        frames = np.empty((len(windows), len(self._span), len(self._span), 3), np.float32)
        for number in np.unique(windows[:, 0]):
            own = windows[:, 0] == number
            rows, columns = (windows[own, axis, None] + self._span for axis in (1, 2))
            frames[own] = self._pictures[number][rows[:, :, None], columns[:, None]]
        return frames


def _picture(source: object, side: int) -> Singles:
    is_file = isinstance(source, str | os.PathLike)
    name = f"The background {os.fspath(source)!r}" if is_file else "A background"  # type: ignore[call-overload]
    array = _read(source) if is_file else _checks.finite_array(name, source)  # type: ignore[arg-type]
    array = array[..., None] if array.ndim == 2 else array
    if array.ndim != 3 or array.shape[2] not in (1, 3, 4):
        raise _checks.PCIDError(f"{name} must have shape (rows, columns, 3), not {array.shape}.")
    if min(array.shape[:2]) < side:
        raise _checks.PCIDError(
            f"{name} has {array.shape[0]} × {array.shape[1]} pixels, and the maze needs "
            f"{side} × {side} or more."
        )
    whole = array.dtype.kind in "iu"
    values = array[..., :3] / np.float32(65535 if array.dtype == np.uint16 else 255 if whole else 1)
    if values.min() < 0 or values.max() > 1:
        raise _checks.PCIDError(f"{name} must hold bytes, or floats from 0 to 1.")
    return np.broadcast_to(values.astype(np.float32), (*array.shape[:2], 3))


def _read(path: _files.PathLike) -> Array:
    from PIL import Image

    with _files.explaining("read", path), Image.open(os.path.expanduser(path)) as image:
        if image.mode.startswith("I;16"):
            return np.asarray(image).astype(np.uint16)
        # Converting would clip 32-bit integers and floats to bytes.
        return np.asarray(image if image.mode in ("I", "F") else image.convert("RGB"))
