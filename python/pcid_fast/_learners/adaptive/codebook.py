"""A classifier of observations that several levels can share."""

from dataclasses import dataclass

import numpy as np

from pcid_fast._learners.adaptive import held_out
from pcid_fast._learners.learner import Tools
from pcid_fast._learners.regression import linear
from pcid_fast._model.decoders import Discriminant
from pcid_fast._model.diagnostics import separations
from pcid_fast._model.embeddings import Embedding, Linear
from pcid_fast._types import Doubles, Features, Indices, Singles

_SURE = 5.0
"""The log likelihood ratio at which a label is worth counting."""
_MOST_UNSURE = 0.3
_FAR = 16.0
_MANY = 10
_TOUCHING = 4.0
"""Neighbouring slices of a uniform cloud are 3.5 deviations apart."""
_STRENGTHS = [10.0, 0.5, 1e-2, 1e-8]
"""The weakest must spare a quiet signal that shares its features with a loud distractor."""


@dataclass(frozen=True, eq=False)
class Codebook:
    """Linear discriminants on a regression of the class labels, calibrated on held-out rows."""

    body: Embedding | None
    whiten: Linear
    """To a space in which every class has unit variance about its centre."""
    centres: Doubles
    margins: Singles
    error_rate: float
    """About the share of labels that are sure and wrong."""
    separations: Doubles
    misfit: tuple[float, float]
    """The mean and deviation of the held-out rows' squared distance to the nearest centre."""
    rows: int

    @property
    def n_classes(self) -> int:
        return len(self.centres)

    @property
    def is_continuum(self) -> bool:
        """Whether there are many classes and most of them touch a neighbour, as slices do."""
        return self.n_classes >= _MANY and bool(np.median(self.separations.min(axis=1)) < _TOUCHING)

    def distances(self, tools: Tools, features: Features) -> Doubles:
        inputs = held_out.predict(tools, self.body, features) if self.body else features
        points = held_out.predict(tools, self.whiten, inputs)
        return tools.kernels.squared_distances(points, self.centres)

    def recognises(self, distances: Doubles) -> bool:
        """Whether new observations lie as close to the centres as the codebook's own did."""
        mean, deviation = self.misfit
        allowance = 0.5 + 0.1 * mean + 3 * deviation / np.sqrt(len(distances))
        return bool(_misfits(distances).mean() <= mean + allowance)

    def decoder(self, classes: Indices) -> Discriminant:
        centres = self.centres[classes]
        bias = self.whiten.bias @ centres.T - np.square(centres).sum(axis=1) / 2
        head = linear(self.whiten.weights @ centres.T, bias)
        return Discriminant(self.body, head, self.margins[classes], np.arange(len(classes)))


def fit_codebook(tools: Tools, features: Features, labels: Indices) -> tuple[Codebook, Doubles]:
    """Also returns each row's held-out squared distance to each centre."""
    targets = held_out.indicators(labels)
    body = None
    if targets.shape[1] == 1:
        weights, bias = np.zeros((features.shape[1], 1)), np.zeros(1)
        points = np.zeros((len(labels), 1))
    elif tools.regressor == "linear":
        weights, bias, points = _best_ridge(tools, features, targets)
    else:
        body = held_out.fit(tools, features, targets)
        weights, bias = np.eye(targets.shape[1]), np.zeros(targets.shape[1])
        points = held_out.cross_fitted(tools, features, targets, folds=3).astype(np.float64)
    means = (targets.T @ points) / targets.sum(axis=0)[:, None]
    whitener = _whitener(tools, points - means[labels], means)
    points, centres = points @ whitener, means @ whitener
    distances = tools.kernels.squared_distances(points, centres)
    margins, error_rate = _margins(distances, labels)
    misfits = _misfits(distances)
    book = Codebook(
        body,
        linear(weights @ whitener, bias @ whitener),
        centres,
        margins,
        error_rate,
        separations(points, labels),
        (float(misfits.mean()), float(misfits.std())),
        len(labels),
    )
    return book, distances


def _best_ridge(
    tools: Tools, features: Features, targets: Singles
) -> tuple[Doubles, Doubles, Doubles]:
    scaled, centre, scales = tools.kernels.standardise(features)
    sizes = targets.sum(axis=0)
    # Measuring a feature by its spread within the classes lets a few clean ones outvote many.
    between = sizes @ np.square((targets.T @ scaled) / sizes[:, None]) / len(scaled)
    boost = 1 / np.sqrt(np.maximum(1 - between, 0) + 0.01)
    strengths = _STRENGTHS if len(scaled) > 1.5 * scaled.shape[1] else _STRENGTHS[:-1]
    scaled *= boost.astype(np.float32)
    path = held_out.ridge(tools, scaled, targets, strengths)
    standard = (targets - targets.mean(axis=0)) / np.sqrt(sizes)

    def explained(fit: tuple[Singles, Singles]) -> float:
        vectors, values, _ = np.linalg.svd(fit[1], full_matrices=False)
        return float(np.square(standard.T @ vectors[:, values > 1e-4 * values[0]]).sum())

    weights, points = max(path, key=explained)
    plain = weights * (boost * scales)[:, None]
    return plain, -centre @ plain, points.astype(np.float64)


def _whitener(tools: Tools, residuals: Doubles, means: Doubles) -> Doubles:
    """To the space that the class means span, once the residuals have unit variance."""
    gaps = tools.kernels.squared_distances(means, means)[np.triu_indices(len(means), 1)]
    # A noiseless feature would otherwise make the slightest drift look like a new state.
    floor = 1e-3 * gaps.min() + 1e-9 * gaps.max() + 1e-30 if len(gaps) else 1.0
    variances, axes = np.linalg.eigh(residuals.T @ residuals / len(residuals))
    sphere = axes / np.sqrt(np.maximum(variances, 0) + floor)
    span = np.linalg.svd((means - means.mean(axis=0)) @ sphere)[2][: max(1, len(means) - 1)]
    return sphere @ span.T


def _misfits(distances: Doubles) -> Doubles:
    # NumPy is slow to reduce short rows.
    return np.minimum(np.asfortranarray(distances).min(axis=1), _FAR + 2 * distances.shape[1])


def _margins(distances: Doubles, labels: Indices) -> tuple[Singles, float]:
    """How far ahead each class must be for a label to count, and how often one is then wrong.

    Every class gives up the same share of its rows, which leaves the transitions unbiased.
    """
    n_classes = distances.shape[1]
    margins = np.zeros(n_classes, np.float32)
    if n_classes == 1:
        return margins, 0.0
    best, lead = distances.argmin(axis=1), np.diff(np.sort(distances, axis=1)[:, :2])[:, 0] / 2
    unsure = min(_MOST_UNSURE, float(np.mean(lead < _SURE)))
    for index in np.unique(best) if unsure else ():
        margins[index] = np.quantile(lead[best == index], unsure)
    return margins, float(np.mean((best != labels) & (lead >= margins[best]))) + unsure / 10
