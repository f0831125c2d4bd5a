"""From observations of any dtype, shape and strides to contiguous rows, and back."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pcid_fast import _checks
from pcid_fast._checks import PCIDError
from pcid_fast._encoder import Encoder, EncoderSample, encode
from pcid_fast._types import Array, Doubles, Features

_FAR_FROM_ZERO = 512
_TOO_FAR = 1 << 14
"""Less an origin this large, a float32 would keep only three decimals of a small value."""


@dataclass(frozen=True)
class Featurizer:
    shape: tuple[int, ...]
    dtype: str
    origin: Doubles | None
    """Subtracted first, so that a large offset does not use up the precision of a float32."""
    spares_small: bool = False
    """Whether a row that is near zero, where the origin is huge, is shifted by only a little."""
    encoder: Encoder | None = None
    """Is applied before all else. The other fields describe what it returns."""
    sample: EncoderSample | None = None
    lossless: bool = False
    """Whether rows keep the observations' own values, so that distinct ones stay distinct. They
    must then go through `narrowed` before any kernel reads them."""

    @classmethod
    def with_features(
        cls, observations: object, encoder: Encoder | None, n: int, lossless: bool = False
    ) -> tuple["Featurizer", Features]:
        """For the first batch of all, which is encoded only once."""
        if encoder is not None:
            observations = encode(encoder, observations, _at(0), None)
        plain = replace(cls.like(observations), lossless=lossless)
        return replace(plain, encoder=encoder), plain(observations, 0, n)

    @classmethod
    def like(cls, observations: object) -> "Featurizer":
        array = _checks.real_array("The observations at level 0", observations)
        if array.ndim == 0 or len(array) == 0:
            raise PCIDError(f"reset must return one observation for each episode, not {array!r}.")
        _checks.integer("The observation width", array[0].size, 1, _checks.MAX_WIDTH)
        first = array[0].astype(np.float64).ravel()
        far = np.isfinite(first) & (np.abs(first) > _FAR_FROM_ZERO)
        origin, huge = np.where(far, first, 0), (far & (np.abs(first) > _TOO_FAR)).any()
        return cls(array.shape[1:], array.dtype.str, origin if far.any() else None, bool(huge))

    @functools.cached_property
    def width(self) -> int:
        return math.prod(self.shape)

    @property
    def raw_form(self) -> tuple[tuple[int, ...], np.dtype[Any]] | None:
        """The shape and type of an observation as it comes, unless an encoder has hidden them."""
        if self.encoder is None:
            return self.shape, np.dtype(self.dtype)
        sample = self.sample
        return (tuple(sample.shape[1:]), np.dtype(sample.dtype)) if sample else None

    @property
    def changes_nothing(self) -> bool:
        """Whether the features have just the observations' values."""
        return self.encoder is None and self.origin is None

    @property
    def narrowing_rounds(self) -> bool:
        """Whether `narrowed` may lose anything."""
        return self.lossless and not (self.origin is None and np.can_cast(self.dtype, np.float32))

    @property
    def row_bytes(self) -> int:
        size = np.dtype(self.dtype).itemsize
        return self.width * (1 if self._is_bytes else max(size, 4) if self.lossless else 4)

    @functools.cached_property
    def _is_bytes(self) -> bool:
        return np.dtype(self.dtype).char in "B?"

    def __call__(self, observations: object, level: int | None, n: int | None = None) -> Features:
        """The result may share memory with `observations`, and may not be finite."""
        if self.encoder is not None:
            observations = encode(self.encoder, observations, _at(level), self.shape)
        if type(observations) is np.ndarray and observations.dtype.kind in "fu":
            array = observations
        else:
            array = _checks.real_array(f"The observations{_at(level)}", observations)
        if array.ndim == 0 or array.shape != (len(array) if n is None else n, *self.shape):
            expected = ", ".join(map(str, ("n" if n is None else n, *self.shape)))
            raise PCIDError(
                f"The observations{_at(level)} must have shape "
                f"({expected}{'' if self.shape else ','}), not {array.shape}."
            )
        rows = array if array.ndim == 2 else array.reshape(len(array), self.width)
        if not self.lossless:
            return self._narrowed(rows)
        if np.can_cast(rows.dtype, np.float32):
            return self._cast(rows)
        return np.ascontiguousarray(rows, rows.dtype.newbyteorder("="))

    def narrowed(self, features: Features) -> Features:
        """What it would have given, were it not lossless."""
        return self._narrowed(features) if self.lossless else features

    def _narrowed(self, rows: Array) -> Features:
        return self._cast(rows if self.origin is None else rows - self._origins(rows, 0))

    def _cast(self, rows: Array) -> Features:
        if rows.dtype.char in "B?" and self._is_bytes:
            return np.ascontiguousarray(rows, np.uint8)
        if rows.dtype.itemsize > 4:
            with np.errstate(over="ignore"):
                return rows.astype(np.float32, order="C")
        return np.ascontiguousarray(rows, np.float32)

    def restore(self, features: Features) -> Array:
        shifted = self.origin is not None and not self.lossless
        rows = features + self._origins(features, -1) if shifted else features
        return rows.astype(self.dtype).reshape(len(rows), *self.shape)

    def _origins(self, rows: Array, shifted: int) -> Doubles:
        """For each row, which with `shifted` at −1 has had its own subtracted already."""
        assert self.origin is not None
        if not self.spares_small:
            return self.origin
        # The first observation may be the odd one, such as a mark for "no reading yet".
        huge = np.abs(self.origin) > _TOO_FAR
        near = np.where(huge, 2 * _FAR_FROM_ZERO * np.sign(self.origin), self.origin)
        small = (np.abs(rows - shifted * near)[:, huge] < _FAR_FROM_ZERO).all(axis=1)
        return np.where(small[:, None], near, self.origin)


def require_finite(features: Features, level: int | None) -> None:
    if features.dtype != np.uint8 and not np.isfinite(features).all():
        raise PCIDError(f"An observation{_at(level)} is NaN, infinite, or too large for a float32.")


def not_finite(features: Features, level: int | None) -> PCIDError:
    """Finds out why decoding `features` gave something that is not finite."""
    require_finite(features, level)
    return PCIDError(f"The regressor's output{_at(level)} is NaN or infinite.")


def _at(level: int | None) -> str:
    return "" if level is None else f" at level {level}"
