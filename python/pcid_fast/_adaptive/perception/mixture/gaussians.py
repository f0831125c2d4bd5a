"""States as Gaussians that share one noise, with their means kept as running sums."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pcid_fast._adaptive.perception.mixture.noise import Noise
from pcid_fast._kernels import Kernels
from pcid_fast._model.embeddings import Embedding, Linear, finite
from pcid_fast._model.filtering import CANDIDATES, Candidates, Classifier
from pcid_fast._types import Array, Doubles, Features, Indices, Singles

NEVER = -1e30
"""The log likelihood of a state that is not there."""
_MISFIT_DEVIATIONS = 5.0
"""A score this far below those of a state's own visits is of a state that is not yet known."""
_CLAIM_DEVIATIONS = 2.5
"""The same for the visits that are offered to a new state. It misses under 1% of its own."""
_PROOF_DEVIATIONS = 4.5
"""Above another state's scores, for a guess to be right. Three wrong ones in a million pass."""
_MANY_STATES = 48
"""With fewer, comparing a row with all of them takes no longer than making a guess."""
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
        means = self.sums[::2] + self.sums[1::2]
        means /= self.counts.clip(1)[:, None]
        return means

    @functools.cached_property
    def errors(self) -> Doubles:
        """The squared distance from each mean to the true one, in deviations of the noise."""
        even, odd = self.sizes[::2], self.sizes[1::2]
        gaps = self.sums[::2] * (1 / even.clip(1))[:, None]
        gaps -= self.means
        seen = self.noise.squared_lengths(self.noise.scaled(gaps)) * even / odd.clip(1)
        return np.where(even * odd > 0, seen, self.noise.dimensions / self.counts.clip(1))

    @functools.cached_property
    def _centre(self) -> Doubles:
        return self.means.mean(axis=0)

    @functools.cached_property
    def _centres(self) -> Array:
        return self.noise.scaled(self.means - self._centre)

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
    def _log_likelihoods(self) -> tuple[Singles, Doubles]:
        """A row of weights and a bias for each state, up to a term that is the same for all."""
        weights = self._directions * self.noise.scales.astype(self._directions.dtype)
        bias = -np.einsum("ij,j->i", weights, self._centre) - self._lengths / 2
        return weights.astype(np.float32, copy=False), bias

    @functools.cached_property
    def head(self) -> Linear:
        weights, bias = self._log_likelihoods
        return Linear(np.ascontiguousarray(weights.T), bias.astype(np.float32))

    @property
    def _deviations(self) -> Doubles:
        """Of each state's log likelihood."""
        return np.sqrt((self._lengths + self.errors).clip(0))

    def _floors(self, deviations: float) -> Doubles:
        """An observation that is nearer to a state than to the centre fits it in any case."""
        return np.minimum(self._lengths / 2 - deviations * self._deviations, 0) - 1

    @property
    def _log_shares(self) -> Doubles:
        return np.log(self.counts.clip(1) / self.counts.max(initial=1))

    @functools.cached_property
    def _classifier(self) -> Classifier:
        """With enough states that are never there to fill a row of candidates."""
        floors = self._floors(_MISFIT_DEVIATIONS)
        own = Classifier.of(*self._log_likelihoods, self._log_shares, floors)
        if (spare := CANDIDATES - len(self)) <= 0:
            return own
        absent = Classifier.of(np.zeros((spare, self.sums.shape[1])), np.full(spare, NEVER))
        return Classifier(*map(np.concatenate, zip(own, absent, strict=True), (0, 1)))

    @functools.cached_property
    def _checker(self) -> Classifier:
        """Also knows the log likelihood of each state that no other's observations reach."""
        products = self._directions @ self._centres.T
        np.fill_diagonal(products, -np.inf)
        margins = _PROOF_DEVIATIONS * self._deviations
        proofs = products.max(axis=1) - self._lengths / 2 + margins
        weights, (bias, priors, floors, _) = self._classifier
        return Classifier.of(weights, bias, priors, floors, proofs)

    @property
    def likes_guesses(self) -> bool:
        return len(self) >= _MANY_STATES

    def candidates(
        self, kernels: Kernels, table: Features, rows: Indices, guesses: Indices | None = None
    ) -> Candidates:
        """In order of their chances, or the tail of a common state would swamp a rare one.

        A right guess spares a row the comparison with every state.
        """
        guesses = guesses if self.likes_guesses else None
        classifier = self._classifier if guesses is None else self._checker
        return self._best(kernels, classifier, table, rows, CANDIDATES, guesses)

    def fit_any(self, kernels: Kernels, table: Features, rows: Indices, states: Indices) -> Array:
        """Whether each row could be one of a few states. That is far cheaper than `candidates`."""
        weights, bias = self._log_likelihoods
        few = Classifier.of(weights[states], (bias - self._floors(_CLAIM_DEVIATIONS))[states])
        return self._best(kernels, few, table, rows, 1, None).scores[:, 0] >= 0

    def _best(
        self,
        kernels: Kernels,
        classifier: Classifier,
        table: Features,
        rows: Indices,
        count: int,
        guesses: Indices | None,
    ) -> Candidates:
        if self.body is None:
            return classifier.best(kernels, table, rows, count, guesses)
        parts = [
            classifier.best(kernels, inputs, own, count, None if guesses is None else guesses[part])
            for inputs, own, part in self._read(kernels, table, rows)
        ]
        return Candidates(*map(np.concatenate, zip(*parts, strict=True)))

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
        # Not the even and the odd ones, since a regressor's training set divides them so.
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
