"""States as Gaussians that share one noise, and the labels that follow from that."""

import functools
from dataclasses import dataclass

import numpy as np

from pcid_fast._kernels import Kernels
from pcid_fast._model.embeddings import Linear
from pcid_fast._states.noise import Noise, fit_noise
from pcid_fast._states.visits import Cells, Visits
from pcid_fast._tuning import Context
from pcid_fast._types import Array, Doubles, Features, Indices, Singles


@dataclass(frozen=True)
class Classes:
    """What some labelled visits say of their classes."""

    labels: Indices
    means: Doubles
    half_gaps: Doubles
    """Half the difference between the means of a class's two halves: a draw of its mean's error."""
    noise: Noise
    nuisances: Doubles
    """Directions that are known to say nothing of the state. The noise includes them."""
    residuals: Singles | None
    """In the noise's scales, if they were asked for."""

    def __len__(self) -> int:
        return len(self.means)

    @functools.cached_property
    def _centres(self) -> Doubles:
        return (self.means - self.means.mean(axis=0)) * self.noise.scales

    @functools.cached_property
    def _directions(self) -> Doubles:
        return self.noise.solve(self._centres)

    @functools.cached_property
    def errors(self) -> Doubles:
        """The squared distance from each mean to the true one, in deviations of the noise."""
        return np.square(self.noise.whiten(self.half_gaps * self.noise.scales)).sum(axis=1)

    @functools.cached_property
    def squared_separations(self) -> Doubles:
        """Between each two true means, in deviations of the noise. The diagonal is infinite."""
        products = self._centres @ self._directions.T
        lengths = products.diagonal() - self.errors
        squares = lengths[:, None] + lengths - 2 * products
        np.fill_diagonal(squares, np.inf)
        return squares

    @property
    def typical_squared_separation(self) -> float:
        """From a visit's class to the nearest other one."""
        return float(np.median(self.squared_separations.min(axis=1)[self.labels]))

    @functools.cached_property
    def head(self) -> Linear:
        """Each class's log likelihood. A mean's error is allowed for, or few rows would repel."""
        weights = self._directions * self.noise.scales
        lengths = (self._centres * self._directions).sum(axis=1) - self.errors
        bias = -weights @ self.means.mean(axis=0) - lengths / 2
        return Linear(np.ascontiguousarray(weights.T, np.float32), bias.astype(np.float32))


def fit_classes(
    context: Context,
    table: Features,
    visits: Visits,
    labels: Indices,
    nuisances: Doubles | None = None,
    keep_residuals: bool = False,
) -> Classes:
    """Numbers the labels from 0 without gaps, and fits their means and the noise."""
    labels, means, half_gaps = _means(context, table, visits, labels)
    nuisances = means[:0] if nuisances is None else nuisances
    noise, residuals = fit_noise(
        context, table, visits.rows, labels, means, visits.episodes, keep_residuals
    )
    return Classes(labels, means, half_gaps, noise.widened(nuisances), nuisances, residuals)


def relabel(
    context: Context, table: Features, visits: Visits, classes: Classes, labels: Indices
) -> Classes:
    """With new labels and means, and the same noise."""
    return Classes(*_means(context, table, visits, labels), classes.noise, classes.nuisances, None)


def _means(
    context: Context, table: Features, visits: Visits, labels: Indices
) -> tuple[Indices, Doubles, Doubles]:
    labels = context.kernels.number_distinct(labels)[1]
    count, halves = int(labels.max()) + 1, 2 * labels + context.kernels.ranks_within(labels) % 2
    sums = context.kernels.group_sums(table, visits.rows, halves, 2 * count)
    sizes = np.bincount(halves, minlength=2 * count)[:, None]
    means = (sums[::2] + sums[1::2]) / (sizes[::2] + sizes[1::2])
    return labels, means, sums[::2] / sizes[::2] - means


def reassign(
    context: Context, table: Features, visits: Visits, classes: Classes, past: Cells, future: Cells
) -> Indices:
    """Each visit's likeliest class, given its looks and the others that share its past or future.

    A class that is left with too few visits is given up.
    """
    if len(classes) == 1:
        return classes.labels
    kernels, tuning, head = context.kernels, context.tuning, classes.head
    best, second, leads = kernels.best_two(table, visits.rows, head.weights, head.bias)
    # A row has pulled its own class's mean toward itself.
    pulls = classes.errors[classes.labels]
    leads = leads - pulls * (best == classes.labels) + pulls * (second == classes.labels)
    doubtful = np.flatnonzero(leads < tuning.decisive_lead)
    if len(doubtful):
        likelier = np.where(leads < 0, second, best)
        groups = np.append(future.groups, -1)[future.of_row]
        for cells, sign in ((past.of_row, 1), (future.of_row, 1), (groups, -1)):
            odds = _log_odds(kernels, cells, likelier, doubtful, best[doubtful], second[doubtful])
            leads[doubtful] += sign * odds
    labels = np.where(leads < 0, second, best)
    sizes = np.bincount(labels, minlength=len(classes))
    large = sizes >= min(tuning.smallest_state, sizes.max())
    other = np.where(leads < 0, best, second)
    return np.where(large[labels], labels, np.where(large[other], other, sizes.argmax()))


def _log_odds(
    kernels: Kernels, cells: Indices, labels: Indices, rows: Indices, first: Array, second: Array
) -> Doubles:
    """Of `first` against `second`, from the labels of the other rows in each one's cell."""
    count, n = max(labels.max(), first.max(), second.max()) + 1, len(labels)
    overall = np.bincount(labels, minlength=count) / n + 1 / n
    keys, asked = (cells + 1) * count, np.stack([first, second])
    distinct, places = kernels.number_distinct(np.append(keys + labels, keys[rows] + asked))
    tallies = np.bincount(places[:n], minlength=len(distinct))[places[n:]].reshape(asked.shape)
    weights = tallies - (asked == labels[rows]) + overall[asked]
    return np.log(weights[0] / weights[1])
