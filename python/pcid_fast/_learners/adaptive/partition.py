"""Finds the states in one level's observations: split, sharpen, merge."""

from dataclasses import dataclass, replace

import numpy as np

from pcid_fast._learners.adaptive import held_out, splitting
from pcid_fast._learners.adaptive.codebook import Codebook, fit_codebook
from pcid_fast._learners.adaptive.visits import Evidence
from pcid_fast._learners.learner import Tools
from pcid_fast._types import Doubles, Indices, Singles

_ROUNDS = 4
_SHARPENINGS = 3
SAME_STATE = 5.0
"""Two clusters are one state unless the log Bayes factor for a difference passes this."""
_INSEPARABLE = 2.9
"""The two halves of one Gaussian are 2.65 deviations apart."""
_CLEARLY_APART = 6.0
_SUSPECTS = 3


@dataclass(frozen=True)
class Partition:
    book: Codebook
    labels: Indices
    distances: Doubles
    blurred: bool
    """Whether clusters that behave differently had to be merged, because they look alike."""


def partition(tools: Tools, sample: Evidence, labels: Indices, limit: int) -> Partition:
    """Improves on `labels`. The result has more than `limit` classes if the level needs them."""
    result = None
    for attempt in range(_ROUNDS):
        labels = _renumbered(labels)
        cut = splitting.split(tools, sample, labels, 2 * limit)
        if result and cut.max() == labels.max():
            return replace(result, blurred=False)
        before, result = labels.max() + 1, _sharpen(tools, sample, cut)
        while (fewer := _pruned(tools, sample, result)) is not None:
            result = _sharpen(tools, sample, fewer)
        labels = result.labels
        if result.book.n_classes > limit or (result.book.n_classes <= before and attempt > 0):
            break
    assert result is not None
    return result


def informed_labels(sample: Evidence, distances: Doubles) -> Indices:
    """Each row's likeliest class, given its looks and how the other rows in its cells look."""
    scores = -distances / 2
    guesses = held_out.indicators(scores.argmax(axis=1), scores.shape[1])
    overall = guesses.mean(axis=0) + 1e-3
    for cells in (sample.past, sample.future):
        others = _others_alike(cells, guesses)
        if cells is sample.future and len(sample.future_actions):
            baseline = _others_alike(np.where(cells < 0, -1, sample.future_actions[cells]), guesses)
            scores += np.log((others + overall) / (baseline + overall)) * (cells >= 0)[:, None]
        else:
            scores += np.log(others + overall)
    return scores.argmax(axis=1)


def _others_alike(cells: Indices, guesses: Singles) -> Doubles:
    """For each row, how many other rows of its cell are in each class."""
    n_classes = guesses.shape[1]
    keys = (cells + 1) * n_classes + guesses.argmax(axis=1)
    counts = np.bincount(keys, minlength=(cells.max() + 2) * n_classes).reshape(-1, n_classes)
    return counts[cells + 1] - guesses


def _sharpen(tools: Tools, sample: Evidence, labels: Indices) -> Partition:
    """Cluster labels are much cleaner than backward ones, so refit on those, and reassign."""
    blurred, refits = False, 0
    while True:
        book, distances = fit_codebook(tools, sample.features, labels)
        if book.n_classes == 1:
            return Partition(book, labels, distances, blurred)
        moved = _without_strays(sample, distances)
        refits += 1
        if moved.max() < labels.max() or (
            refits < _SHARPENINGS and np.mean(moved != labels) > 0.01
        ):
            labels = moved
            continue
        merged, inseparable = _merge(tools, sample, book, distances.argmin(axis=1))
        if merged.max() == labels.max():
            return Partition(book, moved, distances, blurred)
        labels, blurred, refits = merged[moved], blurred or inseparable, _SHARPENINGS - 2


def _pruned(tools: Tools, sample: Evidence, found: Partition) -> Indices | None:
    """Labels without a class that is only the fringe of others, if there is such a class.

    A fringe mixes two states' observations, so it differs from both and never merges with either.
    """
    sizes = np.bincount(found.labels)
    close = np.flatnonzero(found.book.separations.min(axis=1) < _CLEARLY_APART)
    for suspect in close[np.argsort(sizes[close], kind="stable")][:_SUSPECTS]:
        labels = informed_labels(sample, np.delete(found.distances, suspect, axis=1))
        if splitting.all_pure(tools, sample, labels, np.unique(labels[found.labels == suspect])):
            return _renumbered(labels)
    return None


def _without_strays(sample: Evidence, distances: Doubles) -> Indices:
    labels = informed_labels(sample, distances)
    sizes = np.bincount(labels, minlength=distances.shape[1])
    large = sizes >= min(splitting.SMALLEST_STATE, sizes.max())
    return labels if large.all() else _renumbered(informed_labels(sample, distances[:, large]))


def _merge(tools: Tools, sample: Evidence, book: Codebook, looks: Indices) -> tuple[Indices, bool]:
    """The new number of each class, and whether any were merged only for looking alike."""
    pairs = []
    for first, second in zip(*np.triu_indices(book.n_classes, 1), strict=True):
        rows = np.flatnonzero((looks == first) | (looks == second))
        evidence = splitting.difference(tools, sample, rows, looks == first) if len(rows) else 0
        separation = book.separations[first, second]
        if evidence < SAME_STATE or separation < _INSEPARABLE:
            pairs.append((evidence >= SAME_STATE, separation, evidence, first, second))
    target, touched, inseparable = np.arange(book.n_classes), set[int](), False
    # A class takes part in one merge at a time, since its evidence is then out of date.
    for _, _, evidence, first, second in sorted(pairs):
        if not touched & {first, second}:
            target[second] = first
            touched |= {first, second}
            inseparable |= evidence > 4 * SAME_STATE
    return _renumbered(target), inseparable


def _renumbered(labels: Indices) -> Indices:
    return np.unique(labels, return_inverse=True)[1]
