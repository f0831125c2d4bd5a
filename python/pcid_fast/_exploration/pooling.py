"""Whether one codebook serves all levels as well as a codebook for each."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pcid_fast._exploration.codebooks import Codebook, Codebooks
from pcid_fast._exploration.knowledge import Knowledge
from pcid_fast._exploration.relearning import fused, relearn
from pcid_fast._exploration.review import Reviewer
from pcid_fast._states.classes import fit_classes
from pcid_fast._states.drift import level_drift
from pcid_fast._states.merging import information
from pcid_fast._states.refining import Search
from pcid_fast._tuning import Context, Tuning
from pcid_fast._types import Array, Doubles, Indices


def states_recur(tuning: Tuning, known: Knowledge) -> bool:
    """False if nearly every state belongs to one level, as when each level has its own looks."""
    table = known.state_counts
    shares = table / table.sum(axis=0).clip(1)
    if known.eras.any():
        # Without shared transitions, sharing looks between two or three levels gains little.
        homes = min(tuning.homes_per_state, len(table) / tuning.homes_per_state)
        confined = np.square(shares).sum(axis=0) * max(homes, 1 / tuning.confined_share**2) > 1
    else:
        confined = shares.max(axis=0) > tuning.confined_share
    levels = np.unique(table.argmax(axis=0)[confined])
    return len(levels) < tuning.levels_judged or confined.mean() < tuning.confined_states


def information_apart(reviewer: Reviewer, known: Knowledge, judged: range) -> float:
    """What some levels' states would say of the past and the future, if each learned its own."""
    assert isinstance(known.states, Codebooks)
    folded, context = known.states.books[0].folded, reviewer.context
    return sum(
        information_at(context, known, _learned_apart(reviewer, known, level, folded), level)
        for level in judged
    )


def information_in_folds(reviewer: Reviewer, known: Knowledge, judged: range) -> Doubles:
    """The same with folds, and then if a decoder without them is fitted to the states they found.

    A search with folds is also a second try, and may find by luck what needs none.
    """
    context, store, totals = reviewer.context, known.store, np.zeros(2)
    for level in judged:
        folded = _learned_apart(reviewer, known, level, True)
        kept = np.flatnonzero((store.levels == level) & (folded.ravel()[store.places] >= 0))
        if folded[:, level].max() > 0:
            straight = folded.copy()
            straight.ravel()[store.places] = fused(context, known, folded, kept, False)[1]
            totals += [information_at(context, known, each, level) for each in (folded, straight)]
    return totals


def _learned_apart(reviewer: Reviewer, known: Knowledge, level: int, folded: bool) -> Array:
    """The labels, with those of one level from a codebook of its own."""
    context, store, search = reviewer.context, known.store, Search(True, True, False)
    reviewer.tick()
    kept, labels = np.flatnonzero(store.levels == level), known.labels.copy()
    book = Codebook.single_state(store.table.shape[1], folded)
    labels[:, level] = 0
    for _ in range(context.tuning.passes if len(kept) else 0):
        own = replace(known, labels=labels)
        book, new, renumbered = relearn(context, own, book, kept, search, "linear")
        if new is not None:
            labels.ravel()[store.places[kept]] = new
        if not renumbered:
            break
    return labels


def information_at(context: Context, known: Knowledge, labels: Array, level: int) -> float:
    """What `labels` say, at one level, of the states that are known to come before and after."""
    store = known.store
    kept = np.flatnonzero(store.levels == level)
    if not len(kept):
        return 0.0
    visits, own = store.visits(context, known.labels, kept), labels.ravel()[store.places[kept]]
    cells = visits.past(context.kernels, True), visits.future(context.kernels, True)
    return sum(information(each, own) for each in cells)


def pooled_again(reviewer: Reviewer, known: Knowledge) -> Knowledge:
    """One codebook for all, if the states that the first levels found apart look the same."""
    tuning, counts = reviewer.context.tuning, np.array(known.n_states)
    levels = np.flatnonzero(counts > 1)[: tuning.levels_pooled]
    settled = known.schedule.divisions > tuning.most_divisions
    if settled or len(levels) < 2:
        return known
    fullest = levels[counts[levels] == counts[levels].max()]
    return (
        _pooled(reviewer, known, levels, False) or _pooled(reviewer, known, fullest, True) or known
    )


def _pooled(reviewer: Reviewer, known: Knowledge, levels: Indices, clock: bool) -> Knowledge | None:
    """With `clock`, the levels are taken to have the same states, and only their looks to shift."""
    assert isinstance(known.states, Codebooks)
    context, tuning, store = reviewer.context, reviewer.context.tuning, known.store
    counts, folded = np.array(known.n_states)[levels], known.states.books[0].folded
    if len(levels) < 2 or (clock and folded):
        return None
    labels, own, firsts = (
        np.full_like(known.labels, -1),
        known.labels[:, levels],
        counts.cumsum() - counts,
    )
    labels[:, levels] = np.where(own < 0, -1, own + firsts)
    old = labels.ravel()[store.places].astype(np.int64)
    shifts = None
    if clock:
        sums = context.kernels.group_sums(
            store.table, store.rows.astype(np.int64), old, counts.sum()
        )
        means = sums / np.bincount(old + 1, minlength=len(sums) + 1)[1:, None].clip(1)
        centres = np.add.reduceat(means, firsts) / counts[:, None]
        shifts = tuning.blinding * (centres[1:] - centres[0])
    book, new = fused(context, known, labels, np.flatnonzero(old >= 0), folded, shifts)
    labels[:] = -1
    labels.ravel()[store.places] = new
    alike = len(book) <= tuning.pooled_states_share * counts.sum()
    if not alike or not _says_as_much(context, known, labels, levels.tolist()):
        return None
    # A faint decoder errs at all the later levels, and its errors may blur the states into one.
    pooled = reviewer.adopting(known, (book,), labels)
    kept = pooled.n_states[0] >= min(len(book), counts.max())
    return pooled if kept and states_recur(tuning, pooled) else None


def without_clock(reviewer: Reviewer, known: Knowledge) -> Knowledge | None:
    """With states joined that differ only by what the level adds to every look, if any do."""
    context, tuning, store = reviewer.context, reviewer.context.tuning, known.store
    assert isinstance(known.states, Codebooks)
    if known.states.books[0].decoder.body is not None:
        return None
    levels, old = (
        range(min(store.horizon, tuning.levels_pooled) + 1),
        known.labels.ravel()[store.places],
    )
    early = context.rng.permutation(np.flatnonzero((old >= 0) & (store.levels < len(levels))))
    early = np.sort(early[: tuning.least_sample])
    visits = store.visits(context, known.labels, early)
    classes = fit_classes(
        context, store.table, visits, old[early].astype(np.int64), keep_residuals=True
    )
    assert classes.residuals is not None
    drift = level_drift(context, classes.residuals, visits.levels, classes.labels)[0]
    clock = tuning.blinding * drift / np.where(classes.noise.scales > 0, classes.noise.scales, 1)
    book, new = fused(context, known, known.labels, np.flatnonzero(old >= 0), False, clock)
    labels = np.full_like(known.labels, -1)
    labels.ravel()[store.places] = new
    if len(book) >= known.n_states[0] or not _says_as_much(context, known, labels, levels):
        return None
    return reviewer.adopting(known, (book,), labels)


def _says_as_much(context: Context, known: Knowledge, labels: Array, levels: Sequence[int]) -> bool:
    before, after = (
        sum(information_at(context, known, each, level) for level in levels)
        for each in (known.labels, labels)
    )
    return after >= context.tuning.kept_information * before
