"""Seeks new states for a mixture: cheaply after each batch, and thoroughly as the data grow."""

from typing import Any

import numpy as np

from pcid_fast._adaptive.growth import LastRun
from pcid_fast._adaptive.mdp import CountedMDP
from pcid_fast._adaptive.perception.mixture import refinement, splits, surprises
from pcid_fast._adaptive.perception.mixture.editor import VISITS_PER_TRANSITION, Dataset, Editor
from pcid_fast._adaptive.perception.mixture.features import TrainingSet, fit_absolute_values
from pcid_fast._adaptive.perception.mixture.mixture import Mixture
from pcid_fast._adaptive.perception.mixture.noise import fit_drift, remove_drift
from pcid_fast._adaptive.symbols import SURE_LEAD
from pcid_fast._model.dynamics import TransitionCounts
from pcid_fast._statistics import bayes
from pcid_fast._statistics.visits import Visits
from pcid_fast._types import Array, Indices, Singles

_INFORMATION_GROWTH = 1.2
"""Between thorough searches. Lower finds states after fewer episodes, and takes longer."""
_GROWTH = 2.0
"""Of the data, before any other work on them is repeated, so that all costs twice the last."""
_RETEST_GROWTH = 1.5
"""Of a pair's tries, before what follows it is tested again."""
_FEW_STATES = 12
"""Up to this many, a search that finds a state is repeated at once, since that is cheap."""
_MIN_TRAINING_EPISODES = 100
"""From fewer, a flexible regressor only learns the noise."""
_SHARPER_BORDER = 1.03
"""The factor by which a regressor may seem to say more, only by drawing a sharper border."""


def start(data: Dataset, absolute: bool, labels: Array | None = None) -> Editor:
    """From one state, or from `labels` for some of the kept visits, merged where they touch."""
    editor = Editor.of_labels(data, absolute, labels)
    if absolute:
        _refit_absolute_values(editor)
    else:
        editor.read_through(None)
    if labels is not None:
        editor.fit_noise()
        refinement.merge_touching(editor, np.arange(len(editor)))
        editor.reassign(editor.recorded)
    return editor


def amount_of_data(mdp: CountedMDP, level: int | None = None) -> LastRun:
    """Its size adds up the logarithm of each transition's count, so new ones weigh most."""
    transitions = mdp.transitions
    counts = transitions.counts
    if level is not None:
        counts = counts[slice(*np.searchsorted(transitions.fields[0], [level - 1, level + 1]))]
    elif not mdp.levels_differ:
        counts = TransitionCounts.of([0, *transitions.fields[1:]], *transitions.columns[1:]).counts
    return LastRun(len(mdp.labels), float(np.log2(1 + counts).sum()))


def is_due(mixture: Mixture, amount: LastRun) -> bool:
    return mixture.searched.is_stale(amount, _GROWTH, _INFORMATION_GROWTH)


def at_the_frontier(editor: Editor, n_old_episodes: int, n_old_states: int) -> None:
    """Seeks surprises after each state and action that has few tries, and has gained some."""
    data, gaussians = editor.data, editor.gaussians
    first, n_actions = data.observations.first, data.episodes.n_actions
    pairs: Array = np.full(data.rows.shape, -1)
    pairs[:, 1:] = data.labels[first:, :-1] * np.int64(n_actions) + data.episodes.actions[first:]
    pairs = np.where(data.rows < 0, -1, pairs.clip(-1))
    before, now = (
        np.bincount(each.ravel() + 1, minlength=len(editor) * n_actions + 1)[1:]
        for each in (pairs[: max(n_old_episodes - first, 0)], pairs)
    )
    before[n_old_states * n_actions :] = 0
    due = (_tests_after(now) > _tests_after(before)) & (before < VISITS_PER_TRANSITION)
    pairs = pairs.ravel()
    own = data.context.rng.permutation(
        editor.held_out(np.flatnonzero(np.append(due, False)[pairs]))
    )
    own = np.sort(own[editor.kernels.ranks_within(pairs[own]) < VISITS_PER_TRANSITION])
    if not len(own := own[-editor.max_rows :]):
        return
    visits, (inputs, rows) = editor.visits(own), editor.inputs(own)
    residuals = gaussians.means.astype(np.float32)[visits.states]
    np.subtract(inputs[rows], residuals, out=residuals)
    residuals *= (scales := gaussians.noise.scales.astype(np.float32))
    if (drift := editor.notes.drift) is not None:
        remove_drift(residuals, drift * scales, editor.count_by_level(editor.recorded), visits)
    past = visits.past(editor.kernels, False)
    found = surprises.surprising_visits(editor.kernels, visits, residuals, gaussians, past)
    refinement.try_states(editor, [own[each] for each in found], thorough=False)
    editor.note(settled=editor.notes.settled and not editor.renumbered)


def thoroughly(editor: Editor, regressor: Any, amount: LastRun) -> None:
    """Fits the features and the noise again, and seeks splits and surprises in an even sample."""
    data, body, count = editor.data, editor.gaussians.body, len(editor)
    stale = len(data.episodes) >= _GROWTH * editor.notes.refreshed_at
    if regressor != "linear":
        _refit_regressor(editor, regressor)
    elif editor.notes.absolute and stale:
        _refit_absolute_values(editor)
    if not len(sample := editor.sample):
        return
    visits, residuals = editor.visits(sample), editor.fit_noise(keep_residuals=True)
    _refit_drift(editor, visits, residuals)
    groups = _splits(editor, visits, residuals)
    for by_level in (False, True) if data.levels_differ and visits.spans_levels else (False,):
        past = visits.past(editor.kernels, by_level)
        groups += surprises.surprising_visits(
            editor.kernels, visits, residuals, editor.gaussians, past
        )
    del residuals
    refinement.try_states(editor, [sample[each] for each in groups], thorough=True)
    if stale or editor.gaussians.body is not body:
        editor.reassign(editor.recorded)
        editor.note(refreshed_at=len(data.episodes))
    again = len(editor) > count and (len(editor) <= _FEW_STATES or data.effort > 1)
    editor.note(searched=LastRun() if again else amount, settled=not editor.renumbered)


def _tests_after(tries: Indices) -> Array:
    """How many of the growing thresholds each count has reached."""
    steps = np.floor(np.log(tries.clip(1) / surprises.FOLDS) / np.log(_RETEST_GROWTH))
    return (steps + 1).clip(0)


def _splits(editor: Editor, visits: Visits, residuals: Singles) -> list[Indices]:
    data, noise, groups = editor.data, editor.gaussians.noise, []
    # Mistakes on the border of two states would pass for a third.
    clear = editor.leads(editor.sample) >= SURE_LEAD
    for state in splits.most_mixed(editor.kernels, visits, residuals, noise, data.levels_differ):
        if len(own := np.flatnonzero((visits.states == state) & clear)):
            centred = residuals.take(own, axis=0)
            centred -= np.full(len(own), 1 / len(own), np.float32) @ centred
            found = splits.find_splits(
                data.context, visits[own], centred, noise, data.levels_differ
            )
            # Absolute values are far from Gaussian, and a second split of them finds a sector.
            groups += [own[each] for each in (found[:1] if editor.notes.absolute else found)]
    return groups


def _refit_drift(editor: Editor, visits: Visits, residuals: Singles) -> None:
    """Also takes it from the sample's residuals."""
    table, scales = editor.count_by_level(editor.sample), editor.gaussians.noise.scales
    drift = fit_drift(editor.kernels, residuals, table, visits) if visits.spans_levels else None
    if drift is not None:
        remove_drift(residuals, drift, table, visits)
        drift *= np.divide(1, scales, out=0 * scales, where=scales > 0)
    editor.note(drift=drift)


def _refit_absolute_values(editor: Editor) -> None:
    features = editor.data.observations.table[editor.rows(editor.sample)]
    editor.read_through(
        fit_absolute_values(editor.data.context, features) if len(features) else None
    )


def _refit_regressor(editor: Editor, regressor: Any) -> None:
    """Adds a regressor's predictions to the features, unless they only sharpen borders.

    One that is trained on overlapping states draws a line between them, and its mistakes then seem
    certain.
    """
    data, kernels, old = editor.data, editor.kernels, editor.notes.training_set
    table, episodes = data.observations.table, len(data.episodes)
    if episodes < (_GROWTH * old.episodes if old else _MIN_TRAINING_EPISODES):
        return
    # The new training set may reuse the old one's episodes, which the sample leaves out.
    editor.note(training_set=None)
    rows, visits = editor.rows(editor.sample), editor.visits(editor.sample)
    editor.note(training_set=(new := TrainingSet.of(data.context, table, rows, visits, episodes)))
    del editor.sample
    rows, visits, fits = editor.rows(editor.sample), editor.visits(editor.sample), []
    for body in (None, new.fit(kernels, regressor)):
        editor.read_through(body)
        editor.fit_noise()
        states = editor.gaussians.candidates(kernels, table, rows).states[:, 0]
        fits.append((editor.gaussians, bayes.from_neighbours(kernels, states, visits, True)))
    (plain, plain_gain), (_, gain) = fits
    overlap = len(plain) > 1 and plain.separations.min() < refinement.OVERLAPPING
    if overlap and not bayes.accepts(
        "use the regressor", gain, to_beat=_SHARPER_BORDER * plain_gain
    ):
        editor.gaussians = plain
        editor.note(training_set=new.emptied())
