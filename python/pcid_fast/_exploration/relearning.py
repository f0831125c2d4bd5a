"""Brings one codebook, and the labels that came from it, in line with the stored trajectories."""

from dataclasses import replace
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
from pcid_fast._states.lessons import prepare_lesson
from pcid_fast._states.merging import touching_labels
from pcid_fast._states.refining import Search
from pcid_fast._states.transforms import fit_folds, fit_squashing
from pcid_fast._states.visits import Visits, spread_evenly, transition_keys
from pcid_fast._tuning import Context
from pcid_fast._types import Array, Doubles, Features, Indices, Singles

_EMBEDDED_VALUES = 1 << 22


def relearn(
    context: Context, known: Knowledge, book: Codebook, kept: Indices, search: Search, regressor: Any
) -> tuple[Codebook, Indices | None, bool]:
    """One pass of splitting and merging, on a sample of the observations in `kept`.

    Returns the codebook, the new labels of `kept` if it was refitted, and whether the states are
    different ones now.
    """
    kernels, tuning, body, lesson = context.kernels, context.tuning, book.decoder.body, book.lesson
    store, labels = known.store, known.labels
    if len(book) == 1 and search.thorough:
        search = replace(search, effort=tuning.single_state_effort)
    sample = kept[_sample(context, store, labels, kept, search)]
    visits, old = store.visits(context, labels, sample), labels.ravel()[store.places[sample]]
    old = old.astype(np.int64)
    try:
        unsure = old < 0
        old[unsure] = _decode(kernels, book.decoder, store.table, visits.rows[unsure])[0]
        retaught = regressor != "linear" and _needs_teaching(context, store, book, search)
        if retaught and len(visits) >= tuning.fewest_to_teach:
            lesson = prepare_lesson(context, store.table, visits, old, store.episodes)
            body = lesson.teach(kernels, regressor)
        if lesson:
            fresh = np.flatnonzero(~lesson.drew_on(visits.episodes))
            visits, old, unsure = visits[fresh], old[fresh], unsure[fresh]
        if book.folded:
            body = fit_folds(context, store.table[visits.rows])
        table, own = _embedded(kernels, body, store.table, visits)
        before = fit_classes(context, table, own, old, keep_residuals=True)
        if not body and search.thorough and (body := fit_squashing(context, table, own, before)):
            table, own = _embedded(kernels, body, table, own)
            before = fit_classes(context, table, own, old, keep_residuals=True)
        visits = own
        if known.backgrounds.gradual:
            nuisances = known.backgrounds.nuisances(tuning, before, visits.episodes)
            before = replace(before, noise=before.noise.widened(nuisances), nuisances=nuisances)
        proposed = refining.split(context, visits, before, search, unsure)
        before = replace(before, residuals=None)
        splits = proposed.max() >= len(before)
        stale = store.episodes > tuning.refit_growth * book.fitted_episodes and len(book) > 1
        if not (
            splits
            or stale
            or type(body) is not type(book.decoder.body)
            or lesson is not book.lesson
        ):
            return book, None, False
        classes = refining.sharpen(context, table, visits, before, old, proposed, search)
        sources = refining.majority(classes.labels, old)
        same = np.array_equal(np.sort(sources), np.arange(len(book)))
        decoder = _decoder(context, classes, body, np.argsort(sources) if same else None)
        best, leads = _decode(kernels, decoder, store.table, store.rows[kept].astype(np.int64))
    except FloatingPointError:
        raise not_finite(store.table[:0], max(1, int(visits.levels.min()))) from None
    order = np.argsort(sources) if same else np.arange(len(classes))
    book = replace(
        book,
        decoder=decoder,
        separations=_separations(context, classes)[order][:, order],
        lesson=lesson,
        fitted_episodes=store.episodes,
    )
    return book, np.where(leads < tuning.sure_lead, -1, best), not same


def fused(
    context: Context, known: Knowledge, labels: Array, kept: Indices, folded: bool, ignored: Doubles | None = None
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
    decoder = _decoder(context, classes, body, None)
    best, leads = _decode(kernels, decoder, store.table, store.rows.astype(np.int64))
    book = Codebook(decoder, _separations(context, classes), folded=folded)
    return book, np.where(leads < context.tuning.sure_lead, -1, best)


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


def relabelled(
    context: Context,
    store: Store,
    labels: Array,
    kept: Indices,
    new: Indices,
    levels: slice,
    renumbered: bool,
) -> Array:
    """The labels, with `new` ones for the observations in `kept`, which are those of `levels`.

    A step whose observation is gone follows the kept ones that were like it, if those agree.
    """
    places, result = store.places[kept], labels.copy()
    gone = np.zeros(labels.shape, bool)
    if renumbered and len(places) < gone[:, levels].size:
        gone[:, levels] = labels[:, levels] >= 0
        gone.ravel()[places] = False
        lost, sure, width = np.flatnonzero(gone), places[new >= 0], store.horizon + 1
        arrivals = [store.arrivals(labels, each) for each in (sure, lost)]
        by_past = _agreed(context, *(transition_keys(*each) for each in arrivals), new[new >= 0])
        keys = (
            own[2] * width + each % width for own, each in zip(arrivals, (sure, lost), strict=True)
        )
        by_level = _agreed(context, *keys, new[new >= 0])
        result.ravel()[lost] = np.where(by_level == -1, -1, np.maximum(by_past, -1))
    result.ravel()[places] = new
    return result


def _agreed(context: Context, keys: Indices, asked: Indices, labels: Indices) -> Indices:
    """The label of nearly all rows with each asked key: −1 if they differ, −2 if there are none."""
    if not len(keys):
        return np.full(len(asked), -2)
    distinct, owners = np.unique(keys, return_inverse=True)
    cells, counts = np.unique(owners * (labels.max() + 1) + labels, return_counts=True)
    owner, label = np.divmod(cells, labels.max() + 1)
    agreed = np.full(len(distinct), -1)
    enough = counts >= context.tuning.agreeing_share * np.bincount(owners)[owner]
    agreed[owner[enough]] = label[enough]
    at = np.minimum(np.searchsorted(distinct, asked), len(distinct) - 1)
    return np.where(distinct[at] == asked, agreed[at], -2)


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
    return spread_evenly(context, keys, places % (store.horizon + 1), int(min(wanted, most)))


def _needs_teaching(context: Context, store: Store, book: Codebook, search: Search) -> bool:
    taught_at = book.lesson.episodes if book.lesson else 0
    growth = context.tuning.lesson_growth[0 if search.own_neighbours else 1]
    return search.thorough and store.episodes >= growth * taught_at


def _decoder(
    context: Context, classes: Classes, body: Embedding | None, order: Indices | None
) -> Discriminant:
    """`order` keeps the numbers of states that have not changed."""
    states = np.arange(len(classes))
    head, order = classes.head, states if order is None else order
    head = Linear(np.ascontiguousarray(head.weights[:, order]), head.bias[order])
    margins = np.full(len(classes), context.tuning.sure_lead, np.float32)
    return Discriminant(body, head, margins, states)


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
