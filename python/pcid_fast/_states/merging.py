"""Undoes splits that the data do not bear out."""

import numpy as np

from pcid_fast._states.classes import Classes
from pcid_fast._states.cuts import evidence
from pcid_fast._states.visits import Cells, Visits
from pcid_fast._tuning import Context, Tuning
from pcid_fast._types import Array, Indices


def merged_labels(
    context: Context, visits: Visits, classes: Classes, renamed: Indices | None, levels_differ: bool
) -> Indices:
    """The class that each class joins: itself, or one that looks or behaves the same.

    Args:
        renamed: The number that each class has in the visits' previous and next states, unless
            those are another level's.
    """
    tuning = context.tuning
    if (target := touching_labels(tuning, classes)) is not None:
        return target
    target = np.arange(len(classes))
    touched = set[int]()
    for first, second in _similar_pasts(context, visits, classes.labels):
        if touched.isdisjoint((first, second)):
            rows = np.flatnonzero((classes.labels == first) | (classes.labels == second))
            both = visits[rows]
            if renamed is not None:
                # Otherwise a distractor that persists would be its own past and future.
                both = both.joining(renamed[first], renamed[second])
            if (
                difference(context, both, classes.labels[rows] == first, levels_differ)
                < tuning.merge_odds
            ):
                target[second] = first
                touched |= {first, second}
    return target


def touching_labels(tuning: Tuning, classes: Classes) -> Indices | None:
    """The class that each joins for its looks alone, or None if all can be told apart."""
    errors, squares = classes.errors, classes.squared_separations
    doubt = (errors[:, None] + errors) * np.sqrt(2 / classes.noise.dimensions)
    touching = squares < tuning.inseparable**2 + tuning.separation_deviations * doubt
    # The less certain mean joins the other, or one wild class would swallow all that it touches.
    ranks = np.argsort(np.argsort(errors, kind="stable"))
    pairs = np.argwhere(touching & (ranks[:, None] < ranks))
    target = np.arange(len(classes))
    # A class that has joined another is out of date, and one that was joined may only grow.
    for first, second in pairs[np.argsort(squares[tuple(pairs.T)], kind="stable")].tolist():
        if target[first] == first and np.count_nonzero(target == second) == 1:
            target[second] = first
    return target if len(pairs) else None


def difference(context: Context, visits: Visits, side: Indices, levels_differ: bool) -> float:
    """The log Bayes factor for two groups of visits differing in their past or their future."""
    kernels, odds = context.kernels, 0.0
    for by_level in (True, False) if visits.spans_levels and not levels_differ else (True,):
        contexts = [visits.past(kernels, by_level), visits.future(kernels, by_level)]
        odds = max(odds, evidence(context, side[:, None], contexts, visits.episodes)[0])
    return odds


def _similar_pasts(context: Context, visits: Visits, labels: Indices) -> list[tuple[int, int]]:
    """Pairs of classes that mostly follow the same states and actions, the most alike first."""
    tuning, past, count = context.tuning, visits.past(context.kernels, False), labels.max() + 1
    # Starting an episode is a past too.
    cells = np.where(visits.levels == 0, len(past.groups), past.of_row)
    known, n_cells = cells >= 0, len(past.groups) + 1
    table = np.bincount(labels[known] * n_cells + cells[known], minlength=count * n_cells)
    table = table.reshape(count, n_cells).astype(np.float32)
    shares = table / np.maximum(table.sum(axis=1, keepdims=True), 1)
    shared = np.count_nonzero(table, axis=0) > 1
    table, shares = table[:, shared], shares[:, shared]
    likeness = np.sqrt(shares) @ np.sqrt(shares).T
    # A small class may come from only some of the pasts of the one that it belongs to.
    within = shares @ (table >= table.sum(axis=0) / 2).T.astype(np.float32)
    likeness = np.maximum(likeness, within)
    np.fill_diagonal(likeness, 0)
    # One with hardly any past of its own may be an odd look of several.
    scattered = within.sum(axis=1) - within.diagonal() > tuning.similar_pasts
    partners = np.argsort(-likeness, axis=1, kind="stable")[:, : tuning.merge_partners]
    pairs = {
        (min(first, second), max(first, second)): likeness[first, second]
        for first, row in enumerate(partners.tolist())
        for second in row
        if likeness[first, second] > tuning.similar_pasts * (not scattered[first])
    }
    return sorted(pairs, key=pairs.__getitem__, reverse=True)


def information(cells: Cells, labels: Array) -> float:
    """How much better, in nats, each row's label is predicted by its cell than by its group."""
    known = (cells.of_row >= 0) & (labels >= 0)
    if not known.any():
        return 0.0
    own, labels = cells.of_row[known], labels[known].astype(np.int64)

    def from_the_others(keys: Indices, prior: Array) -> Array:
        _, pairs, counts = np.unique(keys * (labels.max() + 1) + labels, False, True, True)
        return (counts[pairs] - 1 + prior) / np.bincount(keys)[keys]

    by_group = from_the_others(cells.groups[own], np.bincount(labels)[labels] / len(labels))
    return max(0.0, float(np.log(from_the_others(own, by_group) / by_group).sum()))
