"""Finds the states in one level's observations: split, sharpen, merge."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from pcid_fast._learners.adaptive import splitting
from pcid_fast._learners.adaptive.codebook import Codebook, fit_codebook
from pcid_fast._learners.adaptive.visits import Evidence
from pcid_fast._learners.learner import Tools
from pcid_fast._types import Doubles, Indices

TRAINING_TRUST = 3.0
"""Lets a clear past or future overrule the looks, or a codebook would learn its own mistakes."""

_ROUNDS = 4
_SHARPENINGS = 3
_PATIENCE = 8
"""By this many fits, the fragments of real states have merged."""
SAME_STATE = 5.0
"""Two clusters are one state unless the log Bayes factor for a difference passes this."""
_INSEPARABLE = 2.9
"""The two halves of one Gaussian are 2.65 deviations apart."""
_CLEARLY_APART = 6.0
_SUSPECTS = 3
_PLAIN = 2.5
"""How many times the usual evidence a cut needs, to be reported although it came to nothing."""


@dataclass(frozen=True)
class Partition:
    book: Codebook
    labels: Indices
    distances: Doubles
    blurred: bool = False
    """Whether some class plainly holds several states, which the regressor cannot tell apart."""


def partition(tools: Tools, sample: Evidence, labels: Indices, limit: int) -> Partition:
    """Improves on `labels`. The result has more than `limit` classes if the level needs them."""
    result = None
    for attempt in range(_ROUNDS):
        labels = _renumbered(labels)
        cut = splitting.split(tools, sample, labels, 2 * limit)
        if result and cut.max() == labels.max():
            return result
        before, result = labels.max() + 1, _sharpen(tools, sample, cut)
        if result.book.is_continuum:
            return result
        while (fewer := _pruned(tools, sample, result)) is not None:
            result = _sharpen(tools, sample, fewer)
        labels = result.labels
        if result.book.n_classes > limit or (result.book.n_classes <= before and attempt > 0):
            break
    assert result is not None
    classes = range(result.book.n_classes)
    return replace(result, blurred=not splitting.all_pure(tools, sample, labels, classes, _PLAIN))


def informed_labels(
    tools: Tools, sample: Evidence, distances: Doubles, trust: float = math.inf
) -> Indices:
    """Each row's likeliest class, given its looks and how the other rows in its cells look.

    Args:
        trust: The most that a row's own looks can count for, as a log likelihood ratio.
    """
    return tools.kernels.informed_labels(distances, *sample.cells, trust)


def _sharpen(tools: Tools, sample: Evidence, labels: Indices) -> Partition:
    """Cluster labels are much cleaner than backward ones, so refit on those, and reassign."""
    refits = fits = 0
    while True:
        book, distances = fit_codebook(tools, sample.features, labels)
        fits += 1
        if book.n_classes == 1 or (fits >= _PATIENCE and book.is_continuum):
            return Partition(book, labels, distances)
        moved = _without_strays(tools, sample, distances)
        refits += 1
        if moved.max() < labels.max() or (
            refits < _SHARPENINGS and np.mean(moved != labels) > 0.01
        ):
            labels = moved
            continue
        merged = _merge(tools, sample, book, distances.argmin(axis=1))
        if merged.max() == labels.max():
            return Partition(book, moved, distances)
        labels, refits = merged[moved], _SHARPENINGS - 2


def _pruned(tools: Tools, sample: Evidence, found: Partition) -> Indices | None:
    """Labels without a class that is only the fringe of others, if there is such a class.

    A fringe mixes two states' observations, so it differs from both and never merges with either.
    """
    sizes = np.bincount(found.labels)
    close = np.flatnonzero(found.book.separations.min(axis=1) < _CLEARLY_APART)
    for suspect in close[np.argsort(sizes[close], kind="stable")][:_SUSPECTS]:
        labels = informed_labels(tools, sample, np.delete(found.distances, suspect, axis=1))
        if splitting.all_pure(tools, sample, labels, np.unique(labels[found.labels == suspect])):
            return _renumbered(labels)
    return None


def _without_strays(tools: Tools, sample: Evidence, distances: Doubles) -> Indices:
    labels = informed_labels(tools, sample, distances, TRAINING_TRUST)
    sizes = np.bincount(labels, minlength=distances.shape[1])
    large = sizes >= min(splitting.SMALLEST_STATE, sizes.max())
    return (
        labels
        if large.all()
        else _renumbered(informed_labels(tools, sample, distances[:, large], TRAINING_TRUST))
    )


def _merge(tools: Tools, sample: Evidence, book: Codebook, looks: Indices) -> Indices:
    """The new number of each class."""
    pairs = []
    for first, second in itertools.combinations(range(book.n_classes), 2):
        rows = np.flatnonzero((looks == first) | (looks == second))
        evidence = splitting.difference(tools, sample, rows, looks == first) if len(rows) else 0
        separation = book.separations[first, second]
        if evidence < SAME_STATE or separation < _INSEPARABLE:
            pairs.append((evidence >= SAME_STATE, separation, first, second))
    target, touched = np.arange(book.n_classes), set[int]()
    # A class takes part in one merge at a time, since its evidence is then out of date.
    for _, _, first, second in sorted(pairs):
        if not touched & {first, second}:
            target[second] = first
            touched |= {first, second}
    return _renumbered(target)


def _renumbered(labels: Indices) -> Indices:
    return np.unique(labels, return_inverse=True)[1]
