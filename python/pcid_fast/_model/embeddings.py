"""Fitted maps from features to a few numbers."""

import math
from dataclasses import dataclass

import numpy as np

from pcid_fast import _checks
from pcid_fast._kernels import Kernels
from pcid_fast._types import Features, Indices, Pickled, Singles


def finite(values: Singles) -> Singles:
    """Raises as the kernels do. The caller that knows the level turns that into a message."""
    if not np.isfinite(values).all():
        raise FloatingPointError
    return values


@dataclass(frozen=True, eq=False)
class Linear:
    weights: Singles
    bias: Singles

    @classmethod
    def constant(cls, width: int) -> "Linear":
        return cls(np.zeros((width, 1), np.float32), np.ones(1, np.float32))

    def __call__(self, kernels: Kernels, features: Features) -> Singles:
        return kernels.embed(features, self.weights, self.bias)


@dataclass(frozen=True, eq=False)
class Network:
    """One hidden layer of rectified or logistic units."""

    hidden: Linear
    output: Linear
    logistic: bool

    def __call__(self, kernels: Kernels, features: Features) -> Singles:
        units = finite(self.hidden(kernels, features))
        units = 0.5 + 0.5 * np.tanh(0.5 * units) if self.logistic else np.maximum(units, 0)
        return self.output(kernels, units)


@dataclass(frozen=True, eq=False)
class Foreign:
    """A user's fitted regressor."""

    regressor: Pickled
    outputs: int

    def __call__(self, kernels: Kernels, features: Features) -> Singles:
        finite(features)
        expected = (len(features), self.outputs)
        if len(features) == 0:
            return np.zeros(expected, np.float32)
        # A copy, because a regressor may work in place.
        output = _checks.real_array(
            "The regressor's output", self.regressor.predict(features.astype(np.float32))
        )
        if output.shape != expected and (output.shape, self.outputs) != (expected[:1], 1):
            raise _checks.PCIDError(
                f"The regressor's output must have shape {expected}, not {output.shape}."
            )
        with np.errstate(over="ignore"):
            return output.astype(np.float32).reshape(expected)


@dataclass(frozen=True, eq=False)
class AbsoluteValues:
    """Of some coordinates; then the norms of the first two, three and so on; then the direction in
    the first two, by which a linear head can correct a centre that is a little off."""

    coordinates: Linear

    def __call__(self, kernels: Kernels, features: Features) -> Singles:
        coordinates = finite(self.coordinates(kernels, features))
        lengths = np.sqrt(np.square(coordinates, dtype=np.float64).cumsum(axis=1), dtype=np.float64)
        lengths = lengths.astype(np.float32)
        bearing = coordinates[:, :2] / lengths[:, :2][:, -1:].clip(np.finfo(np.float32).tiny)
        return np.hstack([np.abs(coordinates), lengths[:, 1:], bearing])


@dataclass(frozen=True, eq=False)
class Squashed:
    """Each feature, with its distance from a centre growing only as a logarithm."""

    centres: Singles
    scales: Singles

    def __call__(self, kernels: Kernels, features: Features) -> Singles:
        return np.arcsinh((features - self.centres) * self.scales, dtype=np.float32)


@dataclass(frozen=True, eq=False)
class Joined:
    """The features, and beside them what another embedding makes of them."""

    extra: "Embedding"

    def __call__(self, kernels: Kernels, features: Features) -> Singles:
        return np.hstack([features, self.extra(kernels, features)], dtype=np.float32)


@dataclass(frozen=True, eq=False)
class OutlierImputation:
    """Each feature, or its centre in place of a value that is further from that than its limit."""

    centres: Singles
    limits: Singles

    def __call__(self, kernels: Kernels, features: Features) -> Singles:
        return np.where(
            np.abs(finite(features) - self.centres) > self.limits, self.centres, features
        )


@dataclass(frozen=True, eq=False)
class AveragePooling:
    """A picture with the mean of each square of pixels. Bytes stay bytes."""

    LARGEST_SIDE = 256
    """So many bytes add up within 16 bits."""

    layout: tuple[int, ...]
    """The features as frames, rows, columns and channels."""
    side: int
    then: "Embedding | None" = None
    """Is applied to those means."""

    @property
    def width(self) -> int:
        frames, rows, columns, channels = self.layout
        return frames * -(-rows // self.side) * -(-columns // self.side) * channels

    def __call__(self, kernels: Kernels, features: Features) -> Features:
        sums, in_bytes = features.reshape(-1, *self.layout), features.dtype == np.uint8
        for axis, total in ((2, np.uint16), (3, np.uint32)):
            lines = sums.swapaxes(0, axis)
            sums = lines[:: self.side].astype(total if in_bytes else np.float32)
            for offset in range(1, self.side):
                part = lines[offset :: self.side]
                sums[: len(part)] += part
            sums = sums.swapaxes(0, axis)
        sizes = np.outer(*map(np.bincount, self._squares))[..., None].astype(np.float32)
        means = np.divide(sums, sizes, dtype=np.float32, order="C").reshape(-1, self.width)
        means = np.rint(means).astype(np.uint8) if in_bytes else means
        return self.then(kernels, means) if self.then else means

    def enlarged(self, means: Features) -> Features:
        """Features that have those means."""
        (frames, *_, channels), (rows, columns) = self.layout, self._squares
        pictures = means.reshape(-1, frames, rows[-1] + 1, columns[-1] + 1, channels)
        return pictures.take(rows, 2).take(columns, 3).reshape(-1, math.prod(self.layout))

    @property
    def _squares(self) -> list[Indices]:
        return [np.arange(length) // self.side for length in self.layout[1:3]]


Embedding = (
    Linear
    | Network
    | Foreign
    | Joined
    | AbsoluteValues
    | Squashed
    | OutlierImputation
    | AveragePooling
)
