"""Asks the proposers for new states of one codebook: cheaply at the frontier, or thoroughly."""

from typing import Any

import numpy as np

from pcid_fast._adaptive.draft import VISITS_TO_KNOW, Draft, Scope
from pcid_fast._adaptive.emissions.features import Lesson, fit_folds
from pcid_fast._adaptive.emissions.learned import STALE, SURE_LEAD
from pcid_fast._adaptive.emissions.noise import fit_drift
from pcid_fast._adaptive.proposers import cuts, ladders, surprises
from pcid_fast._adaptive.settling import OVERLAPPING, join_lookalikes, try_states
from pcid_fast._statistics import judge
from pcid_fast._statistics.visits import Visits
from pcid_fast._types import Array, Indices, Singles

_GROWTH = 1.5
"""Of the data, before a test or a fit that they have already had is repeated."""
_SHARPENING = 1.03
"""The factor by which a regressor may seem to say more, only by drawing a sharper border."""
_FEWEST_TO_TEACH = 100, 1000
"""Visits, for one level and for all. From fewer, a flexible regressor only learns the noise."""


def afresh(scope: Scope, folded: bool, states: Array | None = None) -> Draft:
    """From one state, or from `states` for some of the kept visits, joined where they touch."""
    draft = Draft.of_guesses(scope, folded, states)
    if folded:
        _fold(draft)
    else:
        draft.read_through(None)
    if states is not None:
        draft.fit_noise()
        join_lookalikes(draft, np.arange(len(draft)), judged=False)
        draft.reassign(draft.recorded)
    return draft


def at_the_frontier(draft: Draft, n_actions: int) -> None:
    """Looks for surprises after each state and action that is new, and has gained visits."""
    scope, gaussians, examined = draft.scope, draft.gaussians, draft.notes.examined_at
    if examined.min() >= VISITS_TO_KNOW:
        return
    kept, pasts = np.s_[scope.episodes.first_kept :], np.full(scope.looks.shape, -1)
    pasts[:, 1:] = scope.labels[kept, :-1] * np.int64(n_actions) + scope.episodes.actions[kept]
    pairs = np.where(scope.looks < 0, -1, pasts.clip(-1)).ravel()
    tries = np.bincount(pairs + 1, minlength=len(draft) * n_actions + 1)[1:].reshape(-1, n_actions)
    due = (tries >= np.maximum(surprises.FOLDS, _GROWTH * examined)) & (examined < VISITS_TO_KNOW)
    draft.note(examined_at=np.where(due, tries, examined))
    own = scope.context.rng.permutation(
        draft.untaught(np.flatnonzero(np.append(due, False)[pairs]))
    )
    own = np.sort(own[draft.kernels.ranks_within(pairs[own]) < VISITS_TO_KNOW])[-draft.most_rows :]
    if not len(own):
        return
    visits, (inputs, rows) = draft.visits(own), draft.inputs(own)
    residuals = inputs[rows] - gaussians.means.astype(np.float32)[visits.states]
    residuals *= (scales := gaussians.noise.scales.astype(np.float32))
    if (drift := draft.notes.drift) is not None:
        _take_drift(residuals, drift * scales, draft.count_by_level(draft.recorded), visits)
    past = visits.past(draft.kernels, False)
    found = surprises.surprising_visits(draft.kernels, visits, residuals, gaussians, past)
    try_states(draft, [own[each] for each in found], thorough=False)


def thoroughly(draft: Draft, regressor: Any, retest_growth: float) -> None:
    """Fits the features and the noise again, and seeks cuts and surprises in an even sample."""
    scope, body = draft.scope, draft.gaussians.body
    stale = len(scope.episodes) >= STALE * draft.notes.refreshed
    if regressor != "linear":
        _teach(draft, regressor)
    elif draft.notes.folded and stale:
        _fold(draft)
    if not len(sample := draft.sample):
        return
    visits, residuals = draft.visits(sample), draft.fit_noise(keep_residuals=True)
    _fit_drift(draft, visits, residuals)
    groups, any_ladder = _cuts(draft, visits, residuals, retest_growth)
    for by_level in (False, True) if scope.levels_differ and visits.spans_levels else (False,):
        past = visits.past(draft.kernels, by_level)
        groups += surprises.surprising_visits(
            draft.kernels, visits, residuals, draft.gaussians, past
        )
    del residuals
    try_states(draft, [sample[each] for each in groups], thorough=True, on_trust=any_ladder)
    if stale or draft.gaussians.body is not body:
        settled = draft.notes.settled and draft.gaussians.body is body
        draft.reassign(draft.in_doubt() if settled else draft.recorded)
        draft.note(refreshed=len(scope.episodes), settled=not draft.renumbered)


def _cuts(
    draft: Draft, visits: Visits, residuals: Singles, retest_growth: float
) -> tuple[list[Indices], bool]:
    """Through each state whose sample has changed enough. Also says whether any is a ladder."""
    # A sample that has stopped growing still changes as new visits come.
    sizes = np.sqrt(np.bincount(visits.states, minlength=len(draft)) * draft.gaussians.counts)
    sizes, before = sizes.astype(np.int64), draft.notes.cut_at
    due = (np.maximum(sizes, before) >= retest_growth * np.minimum(sizes, before)) & (sizes > 0)
    scope, noise, groups = draft.scope, draft.gaussians.noise, []
    by_level = scope.levels_differ
    chosen = cuts.worth_cutting(draft.kernels, visits, residuals, noise, due, by_level)
    draft.note(cut_at=np.where(np.isin(np.arange(len(draft)), chosen), sizes, before))
    # Mistakes on the border of two states would pass for a third.
    clear = draft.leads(draft.sample) >= SURE_LEAD
    any_ladder = False
    for state in np.sort(chosen):
        if len(own := np.flatnonzero((visits.states == state) & clear)):
            centred, some = residuals[own], visits[own]
            centred -= centred.mean(axis=0)
            found = cuts.find_cuts(scope.context, some, centred, noise, by_level)
            rungs = found and ladders.rungs(draft.kernels, some, centred, found[0], by_level)
            # Folds are far from Gaussian, and a second cut through them drifts toward a sector.
            groups += [own[each] for each in rungs or found[: 1 if draft.notes.folded else None]]
            any_ladder |= bool(rungs)
    return groups, any_ladder


def _fit_drift(draft: Draft, visits: Visits, residuals: Singles) -> None:
    """Also takes it from the sample's residuals."""
    table, scales = draft.count_by_level(draft.sample), draft.gaussians.noise.scales
    drift = fit_drift(draft.kernels, residuals, table, visits) if visits.spans_levels else None
    if drift is not None:
        _take_drift(residuals, drift, table, visits)
        drift *= np.divide(1, scales, out=0 * scales, where=scales > 0)
    draft.note(drift=drift)


def _take_drift(residuals: Singles, drift: Singles, table: Indices, visits: Visits) -> None:
    """From each state as far as it shows that drift, which may be only the mix in another state."""
    drifting, states = drift.any(axis=0), visits.states
    own = slice(None) if drifting.all() else np.flatnonzero(drifting)
    # Each state's mean already holds the drift of the levels that it was seen at.
    shares = (table / table.sum(axis=1, keepdims=True).clip(1)).astype(np.float32)
    shifts = drift[:, own][visits.levels] - (shares @ drift[:, own])[states]
    shown, whole = (
        np.bincount(states, np.einsum("ij,ij->i", shifts, each))
        for each in (residuals[:, own], shifts)
    )
    shifts *= np.clip(shown / whole.clip(1e-30), 0, 1).astype(np.float32)[states, None]
    residuals[:, own] -= shifts


def _fold(draft: Draft) -> None:
    features = draft.scope.episodes.table[draft.rows(draft.sample)]
    draft.read_through(fit_folds(draft.scope.context, features) if len(features) else None)


def _teach(draft: Draft, regressor: Any) -> None:
    """Adds a regressor's predictions to the features, unless they only sharpen borders.

    One that is taught overlapping states draws a line between them, and its mistakes then look
    certain.
    """
    scope, old = draft.scope, draft.notes.lesson
    table, episodes, kernels = scope.episodes.table, len(scope.episodes), draft.kernels
    growth = _GROWTH if scope.level is None else _GROWTH**3
    fewest = _FEWEST_TO_TEACH[scope.level is None]
    if len(draft.recorded) < fewest or (old and episodes < growth * old.episodes):
        return
    # The new lesson may reuse the old one's episodes, which the sample leaves out.
    draft.note(lesson=None)
    sample = draft.sample
    lesson = Lesson.of(scope.context, table, draft.rows(sample), draft.visits(sample), episodes)
    draft.note(lesson=lesson)
    del draft.sample
    rows, visits, fits = draft.rows(draft.sample), draft.visits(draft.sample), []
    for body in (None, lesson.teach(kernels, regressor)):
        draft.read_through(body)
        draft.fit_noise()
        states = draft.gaussians.candidates(kernels, table, rows).states[:, 0]
        fits.append((draft.gaussians, judge.from_neighbours(kernels, states, visits, True)))
    (plain, plain_gain), (_, gain) = fits
    overlap = len(plain) > 1 and plain.separations.min() < OVERLAPPING
    if overlap and not judge.accepts("use the regressor", gain, to_beat=_SHARPENING * plain_gain):
        draft.gaussians = plain
        draft.note(lesson=lesson.set_aside())
