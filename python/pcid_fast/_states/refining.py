"""One pass over some labelled visits: split, sharpen, merge."""

import itertools
from dataclasses import dataclass

import numpy as np

from pcid_fast._states.classes import Classes, fit_classes, reassign, relabel
from pcid_fast._states.cuts import find_cuts
from pcid_fast._states.drift import level_drift
from pcid_fast._states.factors import first_echo
from pcid_fast._states.merging import merged_labels, touching_labels
from pcid_fast._states.surprises import surprising_visits
from pcid_fast._states.visits import Visits
from pcid_fast._tuning import Context
from pcid_fast._types import Array, Features, Indices


@dataclass(frozen=True)
class Search:
    """How to look for states."""

    thorough: bool
    """Whether to try cuts through every class, besides the cheap test of each past."""
    by_level: bool
    """Whether the same state and action may lead elsewhere at another level."""
    own_neighbours: bool
    """Whether the previous and next states are numbered as the labels are."""
    effort: float = 1
    """How many times the usual sample to take."""
    retest_growth: float = 1
    """A class is cut again once its sample has grown or shrunk by this factor."""
    neighbours_stale: bool = False
    """Whether all classes were just cut alike, so their past and future cannot show it yet."""


def split(
    context: Context, visits: Visits, classes: Classes, search: Search, unsure: Array, due: Array
) -> tuple[Indices, bool]:
    """The labels, with a new one for each group of visits that seems to be a state of its own.

    Also returns whether one cut was made through many classes.

    Args:
        unsure: Visits on the border of two classes. Their mistakes would pass for a third.
        due: For each class, whether to try cuts through it.
    """
    kernels, labels, residuals = context.kernels, classes.labels, classes.residuals
    assert residuals is not None
    drift = level_drift(context, residuals, visits.levels, labels) if visits.spans_levels else None
    cuts = []
    members = np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1])
    for own in itertools.compress(members, due):
        own, clock = own[~unsure[own]], drift[0] if drift else None
        if len(own) > (most := context.tuning.cut_values // residuals.shape[1]):
            own = np.sort(context.rng.choice(own, most, replace=False))
        found = find_cuts(
            context, visits[own], residuals[own], classes.noise, clock, search.by_level
        )
        cuts += [(own, own[rows]) for rows in found]
    echo = first_echo(context, visits, classes, members, cuts)
    groups = echo + [group for _, group in cuts]
    for by_level in (False, True) if search.by_level and drift else (False,):
        groups += surprising_visits(context, visits, classes, visits.past(kernels, by_level), drift)
    proposed = labels.copy()
    for number, rows in enumerate(groups, len(classes)):
        free = rows[proposed[rows] < len(classes)]
        if len(free) >= max(context.tuning.smallest_state, len(rows) / 2):
            proposed[free] = number
    return proposed, bool(echo)


def sharpen(
    context: Context,
    table: Features,
    visits: Visits,
    before: Classes,
    old: Indices,
    labels: Indices,
    search: Search,
) -> Classes:
    """Refits and reassigns until the labels settle, and merges what turns out to be the same."""
    kernels, tuning = context.kernels, context.tuning
    past, future = visits.past(kernels, search.by_level), visits.future(kernels, search.by_level)
    unchanged = np.array_equal(labels, before.labels)
    classes = before if unchanged else fit_classes(context, table, visits, labels, before.nuisances)
    steps = 0
    while len(classes) > 1:
        labels = reassign(context, table, visits, classes, past, future)
        moved = np.mean(labels != classes.labels)
        emptied = np.bincount(labels, minlength=len(classes)).min() == 0
        steps += 1
        if moved > tuning.refit_noise_share:
            classes = fit_classes(context, table, visits, labels, classes.nuisances)
        elif moved:
            classes = relabel(context, table, visits, classes, labels)
        if emptied or (steps < tuning.sharpenings and moved > tuning.settled_share):
            continue
        count = len(classes)
        classes = _merged(context, table, visits, classes, old, search)
        if len(classes) == count:
            break
        classes = fit_classes(context, table, visits, classes.labels, classes.nuisances)
    return classes


def _merged(
    context: Context,
    table: Features,
    visits: Visits,
    classes: Classes,
    old: Indices,
    search: Search,
) -> Classes:
    while len(classes) > 1:
        renamed = majority(classes.labels, old) if search.own_neighbours else None
        if search.neighbours_stale:
            target = touching_labels(context.tuning, classes)
        else:
            target = merged_labels(context, visits, classes, renamed, search.by_level)
        if target is None or (target == np.arange(len(classes))).all():
            break
        classes = relabel(context, table, visits, classes, target[classes.labels])
    return classes


def majority(labels: Indices, others: Indices) -> Indices:
    """For each label, the commonest of `others` among its rows."""
    width = others.max() + 1
    table = np.bincount(labels * width + others, minlength=(labels.max() + 1) * width)
    return table.reshape(-1, width).argmax(axis=1)
