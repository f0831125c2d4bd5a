"""States as Gaussians that share one noise, with their means kept as running sums."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pcid_fast._adaptive.emissions.noise import Noise
from pcid_fast._kernels import Kernels
from pcid_fast._model.embeddings import Embedding, Linear, finite
from pcid_fast._model.filtering import CANDIDATES, Candidates
from pcid_fast._types import Array, Doubles, Features, Indices, Singles

NEVER = -1e30
"""The log likelihood of a state that is not there."""
_MISFIT_DEVIATIONS = 5.0
"""A score this far below those of a state's own visits is of a state that is not yet known."""
_CLAIM_DEVIATIONS = 2.5
"""The same for the visits that are offered to a new state. It misses under 1% of its own."""
_PERFECT_SEPARATION = 1000.0
"""Stands for anything larger, so that a file holds no infinity."""
_EMBEDDED_VALUES = 1 << 22


@dataclass(frozen=True, eq=False)
class Gaussians:
    sums: Doubles
    """Two rows for each state, each of half the episodes. Their gap shows the mean's error."""
    sizes: Indices
    noise: Noise
    body: Embedding | None = None
    """Makes the features in which the states are Gaussian, unless that is the observations' own."""

    @classmethod
    def empty(cls, count: int, width: int, body: Embedding | None = None) -> "Gaussians":
        sums, sizes = np.zeros((2 * count, width)), np.zeros(2 * count, np.int64)
        return cls(sums, sizes, Noise.unknown(width), body)

    def __len__(self) -> int:
        return len(self.sizes) // 2

    @property
    def counts(self) -> Indices:
        return self.sizes[::2] + self.sizes[1::2]

    @functools.cached_property
    def means(self) -> Doubles:
        return (self.sums[::2] + self.sums[1::2]) / self.counts.clip(1)[:, None]

    @functools.cached_property
    def errors(self) -> Doubles:
        """The squared distance from each mean to the true one, in deviations of the noise."""
        even, odd = self.sizes[::2], self.sizes[1::2]
        gaps = (self.sums[::2] / even.clip(1)[:, None] - self.means) * self.noise.scales
        whitened = self.noise.whiten(gaps.astype(self.noise.precision))
        seen = np.einsum("ij,ij->i", whitened, whitened) * even / odd.clip(1)
        return np.where(even * odd > 0, seen, self.noise.dimensions / self.counts.clip(1))

    @functools.cached_property
    def _centres(self) -> Array:
        centres = (self.means - self.means.mean(axis=0)) * self.noise.scales
        return centres.astype(self.noise.precision, copy=False)

    @functools.cached_property
    def _directions(self) -> Array:
        return self.noise.solve(self._centres)

    @functools.cached_property
    def _lengths(self) -> Doubles:
        """From the centre to each true mean, squared. Few rows would otherwise seem far away."""
        return np.einsum("ij,ij->i", self._centres, self._directions) - self.errors

    @property
    def spread(self) -> float:
        """The squared distance from the centre to a typical mean."""
        return float(np.median(self._lengths))

    def squared_separations(self, states: Indices) -> Doubles:
        """From some true means to all, in deviations of the noise. To itself it is infinite."""
        products = self._centres[states] @ self._directions.T
        squares = self._lengths[states, None] + self._lengths - 2 * products
        squares[np.arange(len(states)), states] = np.inf
        return squares

    @functools.cached_property
    def separations(self) -> Singles:
        squares = self.squared_separations(np.arange(len(self)))
        return np.sqrt(squares.clip(0, _PERFECT_SEPARATION**2)).astype(np.float32)

    @functools.cached_property
    def head(self) -> Linear:
        """Each state's log likelihood, up to a term that is the same for all."""
        weights = self._directions * self.noise.scales
        bias = -weights @ self.means.mean(axis=0) - self._lengths / 2
        return Linear(np.ascontiguousarray(weights.T, np.float32), bias.astype(np.float32))

    def _floors(self, deviations: float) -> Singles:
        """An observation that is nearer to a state than to the centre fits it in any case."""
        spread = np.sqrt((self._lengths + self.errors).clip(0))
        return (np.minimum(self._lengths / 2 - deviations * spread, 0) - 1).astype(np.float32)

    @functools.cached_property
    def _scoring(self) -> tuple[Singles, Singles, Singles]:
        """The head with its floors, and with enough states that are never there to fill a row."""
        parts = self.head.weights, self.head.bias, self._floors(_MISFIT_DEVIATIONS)
        if (spare := CANDIDATES - len(self)) <= 0:
            return parts
        zeros = np.zeros((len(parts[0]), spare), np.float32)
        never = zeros[0] + np.float32(NEVER)
        return np.hstack([parts[0], zeros]), np.append(parts[1], never), np.append(parts[2], never)

    @functools.cached_property
    def _log_shares(self) -> Singles:
        counts = np.append(self.counts, [1] * (CANDIDATES - len(self))).clip(1)
        return np.log(counts / counts.max()).astype(np.float32)

    def candidates(self, kernels: Kernels, table: Features, rows: Indices) -> Candidates:
        """In order of their chances, or the tail of a common state would swamp a rare one."""
        (weights, bias, floors), shares = self._scoring, self._log_shares
        parts = [
            kernels.likeliest(inputs, own, weights, bias + shares, floors, CANDIDATES)
            for inputs, own, _ in self._read(kernels, table, rows)
        ]
        states, scores = (
            parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        )
        return Candidates(states, scores - shares[states])

    def fit_any(self, kernels: Kernels, table: Features, rows: Indices, states: Indices) -> Array:
        """Whether each row could be one of a few states. That is far cheaper than `candidates`."""
        weights, bias = self.head.weights[:, states], self.head.bias[states]
        floors = self._floors(_CLAIM_DEVIATIONS)[states]
        parts = (
            kernels.likeliest(inputs, own, weights, bias - floors, 0 * floors, 1)[1][:, 0] >= 0
            for inputs, own, _ in self._read(kernels, table, rows)
        )
        return np.concatenate(list(parts))

    def inputs(self, kernels: Kernels, table: Features, rows: Indices) -> tuple[Features, Indices]:
        """A table of the features in which states are Gaussian, and those rows' places in it."""
        if self.body is None:
            return table, rows
        return finite(self.body(kernels, table[rows])), np.arange(len(rows))

    def moved(
        self,
        kernels: Kernels,
        table: Features,
        rows: Indices,
        episodes: Indices,
        sources: Array,
        targets: Array,
    ) -> "Gaussians":
        """With some rows taken from one state and given to another. Either may be −1, for none."""
        # Not the even and the odd ones, since a regressor's lesson divides them so.
        halves = episodes // 2 % 2
        sources, targets = (2 * each.astype(np.int64) + halves for each in (sources, targets))
        sums, n = self.sums, len(self.sizes)
        for inputs, own, part in self._read(kernels, table, rows):
            sums = kernels.move_sums(sums, inputs, own, sources[part], targets[part])
        taken, added = (np.bincount(each + 2, minlength=n + 2)[2:] for each in (sources, targets))
        return replace(self, sums=sums, sizes=self.sizes + added - taken)

    def regrouped(self, targets: Indices, count: int) -> "Gaussians":
        """With `count` states, each the sum of the old ones that have it as their target."""
        halves: Indices = (2 * targets[:, None] + np.arange(2)).ravel()
        sums, kept = np.zeros((2 * count, self.sums.shape[1])), np.flatnonzero(halves >= 0)
        firsts = kept[np.unique(halves[kept], return_index=True)[1]]
        sums[halves[firsts]] = self.sums[firsts]
        for half in np.setdiff1d(kept, firsts).tolist():
            sums[halves[half]] += self.sums[half]
        sizes = np.bincount(halves[kept], self.sizes[kept], 2 * count).astype(np.int64)
        return replace(self, sums=sums, sizes=sizes)

    def _read(
        self, kernels: Kernels, table: Features, rows: Indices
    ) -> Iterator[tuple[Features, Indices, slice]]:
        size = max(1, len(rows) if self.body is None else _EMBEDDED_VALUES // table.shape[1])
        for part in (slice(first, first + size) for first in range(0, max(len(rows), 1), size)):
            yield *self.inputs(kernels, table, rows[part]), part
