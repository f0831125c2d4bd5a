"""Fitted maps from features to a few numbers."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pcid_fast import _checks
from pcid_fast._kernels import Kernels
from pcid_fast._types import Features, Singles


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

    regressor: Any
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
class Folds:
    """The size of each of some coordinates, the length of the first two, three and so on, and the
    bearing in the first two. With that, a linear head can correct a centre that is a little off."""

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


Embedding = Linear | Network | Foreign | Joined | Folds | Squashed
