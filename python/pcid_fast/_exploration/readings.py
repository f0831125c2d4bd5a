"""Chooses how observations are read, by trying the other ways on the data now and then.

The ways are a state for each distinct observation, one codebook for all levels, and a codebook for
each level. Codebooks read the features as they are, or with folds added.
"""

import math

import numpy as np

from pcid_fast._exploration.codebooks import Codebook, Codebooks
from pcid_fast._exploration.distractors import (
    with_all_kinds_or_none,
    without_chance,
    without_distractors,
)
from pcid_fast._exploration.knowledge import Knowledge
from pcid_fast._exploration.look_table import LookTable
from pcid_fast._exploration.pooling import (
    information_apart,
    information_at,
    information_in_folds,
    pooled_again,
    states_recur,
    without_clock,
)
from pcid_fast._exploration.relearning import fused
from pcid_fast._exploration.review import Reviewer
from pcid_fast._states import clusters, repeats
from pcid_fast._tuning import Tuning


def reconsidered(reviewer: Reviewer, known: Knowledge, audit: bool) -> Knowledge:
    tuning, episodes = reviewer.context.tuning, known.store.episodes
    if isinstance(known.states, LookTable) and not _looks_repeat(reviewer, known):
        return reviewer.afresh(known, pooled=True, folded=False)
    # Levels that have only just been given a codebook each are often pooled again.
    newly_apart = not known.states.same_numbers and known.schedule.level < tuning.levels_pooled
    newly_apart &= isinstance(known.states, Codebooks)
    soon = newly_apart or (audit and known.schedule.settled_at)
    growth = tuning.final_looks_growth if soon else tuning.looks_growth
    due = max(tuning.episodes_to_judge_looks, growth * known.schedule.looks_checked_at)
    if episodes < due and not _stuck(reviewer, known):
        return known
    if known.states.same_numbers and (simpler := without_chance(reviewer, known)):
        known = simpler
    elif isinstance(known.states, LookTable):
        known = without_distractors(reviewer, known)
    else:
        known = _best_codebooks(reviewer, known)
    return known.scheduling(looks_checked_at=episodes)


def is_sliced(tuning: Tuning, known: Knowledge) -> bool:
    """Whether a codebook has many states that touch, as slices of a continuous state do."""
    books = known.states.books if isinstance(known.states, Codebooks) else ()
    if known.store.episodes < tuning.episodes_to_judge_slices:
        return False

    def sliced(book: Codebook) -> bool:
        if book.folded and len(book) > tuning.most_folded_states:
            return True
        packed = len(book) > tuning.packed_states * known.store.table.shape[1]
        least = tuning.touching_when_packed if packed else tuning.touching
        return len(book) >= tuning.many_slices and bool(np.median(book.nearest) < least)

    return any(map(sliced, books))


def _stuck(reviewer: Reviewer, known: Knowledge) -> bool:
    """Whether the exploration would end here, unless another reading does better."""
    crowded = known.crowded_level(reviewer.settings.most_states) is not None
    return crowded or is_sliced(reviewer.context.tuning, known)


def _looks_repeat(reviewer: Reviewer, known: Knowledge) -> bool:
    tuning, store = reviewer.context.tuning, known.store
    if store.table.nbytes > tuning.kept_bytes or len(store.table) > tuning.most_looks:
        return False
    mean, least = repeats.agreement(tuning, known.tally)
    bar = tuning.certain_agreement if _stuck(reviewer, known) else tuning.least_agreement
    if mean < bar or least < tuning.least_level_agreement:
        return False
    return repeats.looks_recur(tuning, store.looks)


def _best_codebooks(reviewer: Reviewer, known: Knowledge) -> Knowledge:
    assert isinstance(known.states, Codebooks)
    tuning, pooled = reviewer.context.tuning, known.states.same_numbers
    folded, may_divide = known.states.books[0].folded, not reviewer.settings.stationary
    sliced = is_sliced(tuning, known)
    may_fold = not folded and reviewer.regressor == "linear"
    if sliced and may_fold:
        return reviewer.afresh(known, pooled=True, folded=True)
    if pooled and not folded:
        known = with_all_kinds_or_none(reviewer, known)
    if pooled and known.eras.any() and not known.levels_differ:
        known = without_clock(reviewer, known) or known
    if pooled and may_divide and not states_recur(tuning, known):
        return without_clock(reviewer, known) or reviewer.afresh(known, pooled=False, folded=folded)
    if pooled and not known.eras.any() and (clustered := _by_clusters(reviewer, known)):
        return clustered
    context, levels = reviewer.context, range(min(known.store.horizon, tuning.levels_judged) + 1)
    present = sum(information_at(context, known, known.labels, level) for level in levels)
    rows = np.count_nonzero(known.store.levels < len(levels))
    own = present
    if sliced or present < tuning.ample_information * rows:
        own = information_apart(reviewer, known, levels) if pooled else present
        if may_fold:
            with_folds, straightened = information_in_folds(reviewer, known, levels)
            if _beats(tuning, with_folds, max(own, present, straightened)):
                return reviewer.afresh(known, pooled=True, folded=True)
    if not pooled:
        return pooled_again(reviewer, known)
    if may_divide and (sliced or _beats(tuning, own, present)):
        return pooled_again(reviewer, reviewer.afresh(known, pooled=False, folded=folded))
    return known


def _by_clusters(reviewer: Reviewer, known: Knowledge) -> Knowledge | None:
    """With clusters of looks as states, if the actions move those and not the present ones."""
    context, tuning, store = reviewer.context, reviewer.context.tuning, known.store
    if clusters.control(known.labels, store.actions) > tuning.least_control / 2:
        return None
    # The states' means come from other episodes than the clusters, or noise would pass for a gap.
    even = store.places // (store.horizon + 1) % 2 == 0
    affordable = math.sqrt(tuning.clustering_work * tuning.rows_per_cluster / store.table.shape[1])
    most = int(min(affordable, tuning.most_clusters * tuning.rows_per_cluster))
    if known.schedule.looks_checked_at * (store.horizon + 1) > tuning.clustering_patience * most:
        return None
    rows = np.sort(context.rng.permutation(store.rows[even])[:most]).astype(np.int64)
    held, count = np.flatnonzero(~even)[: 2 * most], len(rows) // tuning.rows_per_cluster
    if count < 2 or not len(held):
        return None
    reviewer.tick()
    head, labels = (
        clusters.cluster_looks(context, store.table, rows, count),
        np.full_like(known.labels, -1),
    )
    found = context.kernels.best_two(
        store.table, store.rows[held].astype(np.int64), head.weights, head.bias
    )
    labels.ravel()[store.places[held]] = found[0]
    if clusters.control(labels, store.actions) < tuning.least_control:
        return None
    book, new = fused(context, known, labels, held, False)
    labels.ravel()[store.places] = new
    if clusters.control(labels, store.actions) < tuning.least_control:
        return None
    return reviewer.adopting(known, (book,), labels)


def _beats(tuning: Tuning, rival: float, present: float) -> bool:
    return rival > tuning.own_looks_gain * present + tuning.own_looks_odds
