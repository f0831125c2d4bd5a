"""Brings one codebook, and the labels that came from it, in line with the stored trajectories."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pcid_fast._exploration.codebooks import Codebook
from pcid_fast._exploration.knowledge import Knowledge
from pcid_fast._exploration.store import Store
from pcid_fast._features import not_finite
from pcid_fast._kernels import Kernels
from pcid_fast._model.decoders import Discriminant
from pcid_fast._model.embeddings import Embedding, Linear, finite
from pcid_fast._states import refining
from pcid_fast._states.classes import Classes, fit_classes, relabel
from pcid_fast._states.lessons import Lesson, better_without_regressor, prepare_lesson
from pcid_fast._states.merging import touching_labels
from pcid_fast._states.refining import Search
from pcid_fast._states.transforms import fit_folds, fit_squashing
from pcid_fast._states.visits import Visits, spread_evenly
from pcid_fast._tuning import Context
from pcid_fast._types import Array, Doubles, Features, Indices, Singles

_EMBEDDED_VALUES = 1 << 22


def relearn(
    context: Context,
    known: Knowledge,
    book: Codebook,
    kept: Indices,
    search: Search,
    regressor: Any,
) -> tuple[Codebook, Indices | None, bool]:
    """One pass of splitting and merging, on a sample of the observations in `kept`.

    Returns the codebook, the new labels of `kept` if it was refitted, and whether the states are
    different ones now.
    """
    tuning, store = context.tuning, known.store
    if len(book) == 1 and search.thorough:
        search = replace(search, effort=tuning.single_state_effort)
    places = kept[_sample(context, store, known.labels, kept, search)]
    try:
        view = _view(context, known, book, places, search, regressor)
        before, old = view.classes, view.old
        sizes, tested = np.bincount(old, minlength=len(book)), book.tested.copy()
        due = search.thorough & (
            np.maximum(sizes, tested) >= search.retest_growth * np.minimum(sizes, tested)
        )
        tested[due] = sizes[due]
        proposed, echoed = refining.split(
            context, view.visits, before, search, view.unsure, due[sizes > 0]
        )
        stale = store.episodes > tuning.refit_growth * book.fitted_episodes and len(book) > 1
        rebuilt = type(view.body) is not type(book.decoder.body) or view.lesson is not book.lesson
        if proposed.max() < len(before) and not stale and not rebuilt:
            return replace(book, tested=tested), None, False
        view = replace(view, classes=replace(before, residuals=None))
        del before
        search = replace(search, neighbours_stale=echoed)
        classes = refining.sharpen(
            context, view.table, view.visits, view.classes, old, proposed, search
        )
        sources = refining.majority(classes.labels, old)
        same = np.array_equal(np.sort(sources), np.arange(len(book)))
        order = np.argsort(sources) if same else np.arange(len(classes))
        if same and len(book) > 1 and view.lesson and view.lesson is not book.lesson:
            width = store.table.shape[1]
            if plain := better_without_regressor(context, view.table, width, view.visits, classes):
                classes, view = plain, replace(view, body=None, lesson=view.lesson.set_aside())
        decoder = _decoder(context, classes, view.body, order)
        successors = _successors(old, np.argsort(order)[classes.labels], len(book))
        new = successors[known.labels.ravel()[store.places[kept]]]
        redone = np.flatnonzero((new < 0) | stale | rebuilt)
        new[redone] = _decode_if_sure(context, decoder, store.table, store.rows[kept[redone]])
    except FloatingPointError:
        raise not_finite(store.table[:0], max(1, int(store.levels[kept].min()))) from None
    book = replace(
        book,
        decoder=decoder,
        separations=_separations(context, classes)[order][:, order],
        tested=tested[sources[order]],
        lesson=view.lesson,
        fitted_episodes=store.episodes if stale or rebuilt else book.fitted_episodes,
    )
    return book, new, not same


@dataclass(frozen=True)
class _View:
    """A sample as a codebook's head will read it, with the classes that it has so far."""

    body: Embedding | None
    lesson: Lesson | None
    table: Features
    visits: Visits
    old: Indices
    unsure: Array
    classes: Classes


def _view(
    context: Context,
    known: Knowledge,
    book: Codebook,
    sample: Indices,
    search: Search,
    regressor: Any,
) -> _View:
    kernels, tuning, store = context.kernels, context.tuning, known.store
    body, lesson, visits = (
        book.decoder.body,
        book.lesson,
        store.visits(context, known.labels, sample),
    )
    old = known.labels.ravel()[store.places[sample]].astype(np.int64)
    unsure = old < 0
    old[unsure] = _decode(kernels, book.decoder, store.table, visits.rows[unsure])[0]
    retaught = regressor != "linear" and _needs_teaching(context, store, book, search)
    if retaught and len(visits) >= tuning.fewest_to_teach:
        lesson = prepare_lesson(context, store.table, visits, old, store.episodes)
        body = lesson.teach(kernels, regressor)
    if lesson and (fresh := ~lesson.drew_on(visits.episodes)).any():
        visits, old, unsure = visits[fresh], old[fresh], unsure[fresh]
    if book.folded:
        body = fit_folds(context, store.table[visits.rows])
    table, own = _embedded(kernels, body, store.table, visits)
    classes = fit_classes(context, table, own, old, keep_residuals=True)
    if not body and search.thorough and (body := fit_squashing(context, table, own, classes)):
        table, own = _embedded(kernels, body, table, own)
        classes = fit_classes(context, table, own, old, keep_residuals=True)
    if known.backgrounds.gradual:
        nuisances = known.backgrounds.nuisances(tuning, classes, own.episodes)
        classes = replace(classes, noise=classes.noise.widened(nuisances), nuisances=nuisances)
    return _View(body, lesson, table, own, old, unsure, classes)


def _successors(old: Indices, new: Indices, count: int) -> Indices:
    """For each old label, the new one of all its rows, or −1 if they differ. The last is for −1."""
    result = np.full(count + 1, -1)
    result[old] = new
    result[old[result[old] != new]] = -1
    return result


def fused(
    context: Context,
    known: Knowledge,
    labels: Array,
    kept: Indices,
    folded: bool,
    ignored: Doubles | None = None,
) -> tuple[Codebook, Indices]:
    """A codebook in which labels that look the same are one, and its labels for all the store.

    Args:
        kept: The observations whose labels it is made from.
        ignored: Directions in which looks are not to count as different.
    """
    kernels, store = context.kernels, known.store
    sample = kept[_sample(context, store, labels, kept, Search(True, True, True))]
    visits, old = store.visits(context, labels, sample), labels.ravel()[store.places[sample]]
    body = fit_folds(context, store.table[visits.rows]) if folded else None
    table, visits = _embedded(kernels, body, store.table, visits)
    classes = fit_classes(context, table, visits, old.astype(np.int64), ignored)
    while (target := touching_labels(context.tuning, classes)) is not None:
        classes = relabel(context, table, visits, classes, target[classes.labels])
    decoder, tested = (
        _decoder(context, classes, body, np.arange(len(classes))),
        np.zeros(len(classes), np.int64),
    )
    book = Codebook(decoder, _separations(context, classes), tested=tested, folded=folded)
    return book, _decode_if_sure(context, decoder, store.table, store.rows)


def _embedded(
    kernels: Kernels, body: Embedding | None, table: Features, visits: Visits
) -> tuple[Features, Visits]:
    """A table of what the decoder's head reads, and the visits with their rows in it."""
    if body is None:
        return table, visits
    return finite(body(kernels, table[visits.rows])), replace(visits, rows=np.arange(len(visits)))


def _separations(context: Context, classes: Classes) -> Singles:
    squares = np.clip(classes.squared_separations, 0, context.tuning.perfect_separation**2)
    return np.sqrt(squares).astype(np.float32)


def _sample(
    context: Context, store: Store, labels: Array, kept: Indices, search: Search
) -> Indices:
    """A bounded number of visits for each transition, so a pass costs no more as data pile up."""
    tuning, places = context.tuning, store.places[kept]
    keys = store.kinds(context, labels, places, search.by_level)
    least = tuning.least_sample if search.own_neighbours else tuning.least_level_sample
    wanted = search.effort * max(least, tuning.sample_per_transition * (keys[0].max() + 1))
    if not search.thorough:
        wanted *= tuning.quick_sample_share
    most = min(tuning.sample_rows, tuning.sample_values // store.table.shape[1])
    return spread_evenly(context, keys, store.levels[kept], int(min(wanted, most)))


def _needs_teaching(context: Context, store: Store, book: Codebook, search: Search) -> bool:
    taught_at = book.lesson.episodes if book.lesson else 0
    growth = context.tuning.lesson_growth[0 if search.own_neighbours else 1]
    return search.thorough and store.episodes >= growth * taught_at


def _decoder(
    context: Context, classes: Classes, body: Embedding | None, order: Indices
) -> Discriminant:
    """`order` keeps the numbers of states that have not changed."""
    states = np.arange(len(classes))
    head = Linear(np.ascontiguousarray(classes.head.weights[:, order]), classes.head.bias[order])
    margins = np.full(len(classes), context.tuning.sure_lead, np.float32)
    return Discriminant(body, head, margins, states)


def _decode_if_sure(
    context: Context, decoder: Discriminant, table: Features, rows: Array
) -> Indices:
    best, leads = _decode(context.kernels, decoder, table, rows.astype(np.int64))
    return np.where(leads < context.tuning.sure_lead, -1, best)


def _decode(
    kernels: Kernels, decoder: Discriminant, table: Features, rows: Indices
) -> tuple[Indices, Singles]:
    """The likeliest state of some rows, and its lead over the next."""
    head = decoder.head
    if decoder.n_states == 1 or not len(rows):
        return np.zeros(len(rows), np.int64), np.full(len(rows), np.inf, np.float32)
    if decoder.body is None:
        return kernels.best_two(table, rows, head.weights, head.bias)[::2]
    parts = []
    for part in np.array_split(rows, 1 + len(rows) * table.shape[1] // _EMBEDDED_VALUES):
        inputs = decoder.body(kernels, table[part])
        parts.append(kernels.best_two(inputs, np.arange(len(part)), head.weights, head.bias)[::2])
    best, leads = map(np.concatenate, zip(*parts, strict=True))
    return best, leads
