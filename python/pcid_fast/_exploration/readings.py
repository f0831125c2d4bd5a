"""Chooses how observations are read, by trying the other ways on the data now and then.

The ways are a state for each distinct observation, one codebook for all levels, and a codebook for
each level. Codebooks read the features as they are, or with folds added.
"""

import math
from dataclasses import replace

import numpy as np

from pcid_fast._dynamics.dependence import dependence
from pcid_fast._exploration.codebooks import Codebook, Codebooks
from pcid_fast._exploration.knowledge import Knowledge
from pcid_fast._exploration.look_table import LookTable
from pcid_fast._exploration.relearning import fused, relabelled, relearn
from pcid_fast._exploration.review import Reviewer
from pcid_fast._model.dynamics import Tally
from pcid_fast._states import clusters, repeats
from pcid_fast._states.merging import information
from pcid_fast._states.refining import Search
from pcid_fast._states.visits import reward_ranks
from pcid_fast._tuning import Context, Tuning
from pcid_fast._types import Array, Doubles


def reconsidered(reviewer: Reviewer, known: Knowledge, audit: bool) -> Knowledge:
    tuning, episodes = reviewer.context.tuning, known.store.episodes
    if isinstance(known.states, LookTable) and not _looks_repeat(reviewer, known):
        return _afresh(reviewer, known, True, False)
    growth = (
        tuning.final_looks_growth if audit and known.schedule.settled_at else tuning.looks_growth
    )
    due = max(tuning.episodes_to_judge_looks, growth * known.schedule.looks_checked_at)
    if episodes < due and not _stuck(reviewer, known):
        return known
    if isinstance(known.states, LookTable):
        known = _without_distractors(reviewer, known)
    else:
        known = _best_codebooks(reviewer, known)
    return known.scheduling(looks_checked_at=episodes)


def is_sliced(tuning: Tuning, known: Knowledge) -> bool:
    """Whether a codebook has many states that touch, as slices of a continuous state do."""
    books = known.states.books if isinstance(known.states, Codebooks) else ()
    return known.store.episodes >= tuning.episodes_to_judge_slices and any(
        len(book) >= tuning.many_slices and np.median(book.nearest) < tuning.touching
        for book in books
    )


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
    return repeats.looks_recur(tuning, store.rows.reshape(store.episodes, -1))


def _afresh(reviewer: Reviewer, known: Knowledge, pooled: bool, folded: bool) -> Knowledge:
    """With states learned anew, in another way."""
    store = known.store
    known = known.scheduling(divisions=known.schedule.divisions + (not pooled))
    book = Codebook.single_state(store.table.shape[1], folded)
    labels = np.full(known.labels.shape, -1, np.int16)
    labels.ravel()[store.places] = 0
    return _with(reviewer, known, (book,) * (1 if pooled else store.horizon + 1), labels)


def _with(
    reviewer: Reviewer, known: Knowledge, books: tuple[Codebook, ...], labels: Array
) -> Knowledge:
    known = replace(known, states=Codebooks(books), eras=np.zeros_like(known.eras))
    known = known.scheduling(eras_checked_at=0, states_counted=0, settled_at=0, abandoned=())
    return reviewer.review(known.recounted(reviewer.context.kernels, labels), False)


def _without_distractors(reviewer: Reviewer, known: Knowledge) -> Knowledge:
    """Learned states in place of looks, if they are far fewer and lose nothing that matters."""
    context, tuning, looks = reviewer.context, reviewer.context.tuning, known.labels
    certain = repeats.agreement(tuning, known.tally)[0] >= tuning.certain_agreement
    plain = certain and np.ptp(looks[:, 0]) == 0 and _states_recur(tuning, known)
    n_looks, schedule = len(known.store.table), known.schedule
    episodes = known.store.episodes
    due = n_looks > tuning.looks_growth * schedule.looks_counted or (
        schedule.settled_at and episodes > tuning.distractors_growth * schedule.distractors_checked_at
    )
    if plain or not due or n_looks <= tuning.fewest_distracted_looks:
        return known
    known = known.scheduling(looks_counted=n_looks, distractors_checked_at=episodes)
    rival = _afresh(reviewer, known, True, False)
    looks = known.store.rows.reshape(looks.shape)
    hidden = _entropy(looks) - _entropy(rival.labels + 1)
    # Where nearly all is distraction, a few states that are still missing will be found later.
    slack = tuning.negligible_dependence * (hidden > tuning.plainly_hidden_entropy)
    if hidden < tuning.hidden_entropy or _matters(context, rival, looks, slack):
        return known
    return rival


def _with_all_kinds_or_none(reviewer: Reviewer, known: Knowledge) -> Knowledge:
    """Divides every state by the kind of background if that matters anywhere, and else none."""
    context, store, backgrounds = reviewer.context, known.store, known.backgrounds
    if not backgrounds.radius or reviewer.regressor != "linear":
        return known
    everything, tuning = np.arange(len(store.places)), context.tuning

    def refitted(labels: Array, ignored: Doubles | None) -> tuple[Codebook, Array]:
        kept = np.flatnonzero(labels.ravel()[store.places] >= 0)
        book, new = fused(context, known, labels, kept, False, ignored)
        return book, relabelled(context, store, known.labels, everything, new, slice(None), True)

    book, labels = refitted(known.labels, tuning.blinding * backgrounds.directions)
    kinds = np.broadcast_to(backgrounds.kinds(tuning)[:, None], labels.shape)
    count = len(book) * (kinds.max() + 1)
    if not _matters(context, replace(known, labels=labels), kinds, 0):
        better = len(book) < known.n_states[0]
    elif better := count <= reviewer.settings.most_states:
        book, labels = refitted(np.where((labels < 0) | (kinds < 0), -1, kinds * len(book) + labels), None)
        better = len(book) > known.n_states[0]
    return _with(reviewer, known, (book,), labels) if better else known


def _entropy(labels: Array) -> float:
    shares = np.bincount(labels.ravel()) / labels.size
    return float(-shares @ np.log(np.where(shares > 0, shares, 1)))


def _matters(context: Context, rival: Knowledge, details: Array, slack: float) -> bool:
    """Whether, within one of the rival's states, an action changes a detail or that what follows.

    Args:
        details: A number for each episode and level, or −1.
        slack: A dependence of transitions that is ignored, in nats for each step.
    """
    kernels, steps = context.kernels, rival.steps(context.tuning)
    now, then = (details[steps.episodes, steps.levels + ahead].astype(np.int64) for ahead in (0, 1))
    rewards = reward_ranks(context, rival.store.rewards[steps.episodes, steps.levels])
    tests = [
        (Tally.keys_of(now + 1, steps.states, steps.successors), steps.actions, then, slack),
        (steps.triples, now, steps.successors, slack),
        (steps.triples, now, rewards, 0),
    ]
    return any(
        dependence(kernels, cells, [cause], effect, 0) > context.tuning.split_odds + share * len(now)
        for cells, cause, effect, share in tests
    )


def _best_codebooks(reviewer: Reviewer, known: Knowledge) -> Knowledge:
    assert isinstance(known.states, Codebooks)
    tuning, pooled = reviewer.context.tuning, known.states.same_numbers
    folded, may_divide = known.states.books[0].folded, not reviewer.settings.stationary
    sliced = is_sliced(tuning, known)
    may_fold = not folded and reviewer.regressor == "linear"
    if sliced and may_fold:
        return _afresh(reviewer, known, True, True)
    if pooled and not folded:
        known = _with_all_kinds_or_none(reviewer, known)
    if pooled and may_divide and not _states_recur(tuning, known):
        return _afresh(reviewer, known, False, folded)
    if pooled and not known.eras.any() and (clustered := _by_clusters(reviewer, known)):
        return clustered
    context, levels = reviewer.context, range(min(known.store.horizon, tuning.levels_judged) + 1)
    present = sum(_information(context, known, known.labels, level) for level in levels)
    rows = np.count_nonzero(known.store.levels < len(levels))
    own = present
    if sliced or present < tuning.ample_information * rows:
        own = _information_apart(reviewer, known, levels, folded) if pooled else present
        if may_fold:
            with_folds = _information_apart(reviewer, known, levels, True)
            if _beats(tuning, with_folds, max(own, present)):
                return _afresh(reviewer, known, True, True)
    if not pooled:
        return _pooled_again(reviewer, known)
    if may_divide and (sliced or _beats(tuning, own, present)):
        return _pooled_again(reviewer, _afresh(reviewer, known, False, folded))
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
    rows = np.sort(context.rng.permutation(store.rows[even])[:most]).astype(np.int64)
    held, count = np.flatnonzero(~even)[: 2 * most], len(rows) // tuning.rows_per_cluster
    if count < 2 or not len(held):
        return None
    reviewer.tick()
    head, labels = clusters.cluster_looks(context, store.table, rows, count), np.full_like(known.labels, -1)
    found = context.kernels.best_two(store.table, store.rows[held].astype(np.int64), head.weights, head.bias)
    labels.ravel()[store.places[held]] = found[0]
    if clusters.control(labels, store.actions) < tuning.least_control:
        return None
    book, new = fused(context, known, labels, held, False)
    labels.ravel()[store.places] = new
    if clusters.control(labels, store.actions) < tuning.least_control:
        return None
    return _with(reviewer, known, (book,), labels)


def _beats(tuning: Tuning, rival: float, present: float) -> bool:
    return rival > tuning.own_looks_gain * present + tuning.own_looks_odds


def _information_apart(reviewer: Reviewer, known: Knowledge, judged: range, folded: bool) -> float:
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
            book, new, renumbered = relearn(context, replace(known, labels=labels), book, kept, search, "linear")
            if new is not None:
                labels.ravel()[store.places[kept]] = new
            if not renumbered:
                break
        total += _information(context, known, labels, level)
    return total


def _information(context: Context, known: Knowledge, labels: Array, level: int) -> float:
    """What `labels` say, at one level, of the states that are known to come before and after."""
    store = known.store
    kept = np.flatnonzero(store.levels == level)
    if not len(kept):
        return 0.0
    visits, own = store.visits(context, known.labels, kept), labels.ravel()[store.places[kept]]
    cells = visits.past(context.kernels, True), visits.future(context.kernels, True)
    return sum(information(each, own) for each in cells)


def _pooled_again(reviewer: Reviewer, known: Knowledge) -> Knowledge:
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
        sum(_information(context, known, each, level) for level in levels)
        for each in (known.labels, labels)
    )
    if (
        len(book) > tuning.pooled_states_share * sum(counts)
        or pooled < tuning.kept_information * apart
    ):
        return known
    return _with(reviewer, known, (book,), labels)


def _states_recur(tuning: Tuning, known: Knowledge) -> bool:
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
