"""Regression that also says what it would predict for each row had it not seen that row."""

from collections.abc import Iterator

import numpy as np

from pcid_fast._learners.learner import Tools
from pcid_fast._learners.regression import regress
from pcid_fast._model.embeddings import Embedding, finite
from pcid_fast._types import Features, Indices, Singles

_LARGEST_SYSTEM = 640
_LEAST_STRENGTH = 1e-10
"""Only enough to cope with duplicated features."""


def indicators(labels: Indices, n: int | None = None) -> Singles:
    return (labels[:, None] == np.arange(labels.max() + 1 if n is None else n)).astype(np.float32)


def ridge(
    tools: Tools, centred: Singles, targets: Singles, strengths: list[float]
) -> Iterator[tuple[Singles, Singles]]:
    """For each penalty per row: the weights, and the held-out predictions less their mean."""
    kernels, rows = tools.kernels, np.arange(len(centred))
    if min(centred.shape) <= _LARGEST_SYSTEM:
        penalties = len(rows) * np.array(strengths)
        path = kernels.ridge_path(centred, targets - targets.mean(axis=0), penalties)
        yield from zip(*path, strict=True)
        return
    # The cost is cubic. Rows with rare targets are the last to be left out of the fit.
    rarity = targets @ (1 / np.maximum(targets.sum(axis=0), 1)) + 1e-9
    rows = np.argsort(tools.rng.exponential(size=len(rows)) / rarity)[:_LARGEST_SYSTEM]
    centre = centred[rows].mean(axis=0)
    for weights, own in ridge(tools, centred[rows] - centre, targets[rows], strengths):
        held_out = kernels.embed(centred, weights, np.zeros(targets.shape[1], np.float32))
        held_out[rows] = own + centre @ weights
        yield weights, held_out


def _deal(targets: Singles, folds: int) -> Indices:
    """Dealing the rows out by target puts some of a rare target in every fold."""
    fold = np.empty(len(targets), np.int64)
    fold[targets.argmax(axis=1).argsort(kind="stable")] = np.arange(len(fold)) % folds
    return fold


def cross_fitted_linear(
    tools: Tools, standardised: Singles, targets: Singles, folds: int
) -> Singles:
    """Held-out predictions by least squares. It needs several rows for each feature."""
    penalty = _LEAST_STRENGTH * len(targets)
    return finite(tools.kernels.cross_fit(standardised, targets, _deal(targets, folds), penalty))


def cross_fitted(tools: Tools, features: Features, targets: Singles, folds: int) -> Singles:
    """Held-out predictions from the learner's own regressor."""
    fold = _deal(targets, folds)
    predictions = np.empty_like(targets)
    for index in range(folds):
        held = fold == index
        predictions[held] = predict(
            tools, fit(tools, features[~held], targets[~held]), features[held]
        )
    return predictions


def fit(tools: Tools, features: Features, targets: Singles) -> Embedding:
    return regress(tools.kernels, tools.regressor, features, targets, tools.rng)


def predict(tools: Tools, embedding: Embedding, features: Features) -> Singles:
    return finite(embedding(tools.kernels, features))
