"""Whether one codebook serves all levels as well as a codebook for each."""

from dataclasses import replace

import numpy as np

from pcid_fast._exploration.codebooks import Codebook, Codebooks
from pcid_fast._exploration.knowledge import Knowledge
from pcid_fast._exploration.relearning import fused, relearn
from pcid_fast._exploration.review import Reviewer
from pcid_fast._states.merging import information
from pcid_fast._states.refining import Search
from pcid_fast._tuning import Context, Tuning
from pcid_fast._types import Array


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


def information_apart(reviewer: Reviewer, known: Knowledge, judged: range, folded: bool) -> float:
    """What some levels' states would say of the past and the future, if each learned its own."""
    context, store, levels, total = reviewer.context, known.store, known.store.levels, 0.0
    for level in judged:
        reviewer.tick()
        kept, labels = np.flatnonzero(levels == level), known.labels.copy()
        book, search = (
            Codebook.single_state(store.table.shape[1], folded),
            Search(True, True, False),
        )
        labels[:, level] = 0
        for _ in range(context.tuning.passes if len(kept) else 0):
            book, new, renumbered = relearn(
                context, replace(known, labels=labels), book, kept, search, "linear"
            )
            if new is not None:
                labels.ravel()[store.places[kept]] = new
            if not renumbered:
                break
        total += information_at(context, known, labels, level)
    return total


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
    assert isinstance(known.states, Codebooks)
    context, tuning, store = reviewer.context, reviewer.context.tuning, known.store
    levels = [level for level, count in enumerate(known.n_states) if count > 1]
    levels = levels[: tuning.levels_pooled]
    counts = [known.n_states[level] for level in levels]
    settled = known.schedule.divisions > tuning.most_divisions
    if settled or len(levels) < 2 or reviewer.regressor != "linear":
        return known
    labels = np.full(known.labels.shape, -1, np.int16)
    own = known.labels[:, levels]
    labels[:, levels] = np.where(own < 0, -1, own + np.cumsum(counts) - counts)
    kept = np.flatnonzero(labels.ravel()[store.places] >= 0)
    book, new = fused(context, known, labels, kept, known.states.books[0].folded)
    labels[:] = -1
    labels.ravel()[store.places] = new
    apart, pooled = (
        sum(information_at(context, known, each, level) for level in levels)
        for each in (known.labels, labels)
    )
    if (
        len(book) > tuning.pooled_states_share * sum(counts)
        or pooled < tuning.kept_information * apart
    ):
        return known
    return reviewer.adopting(known, (book,), labels)
