"""Finds a new state from a few visits: one past after which the residuals all point one way."""

import numpy as np

from pcid_fast._states.classes import Classes
from pcid_fast._states.visits import Cells, Visits
from pcid_fast._tuning import Context
from pcid_fast._types import Indices, Singles

_FOLDS = 3
_MEAN_VALUES = 1 << 21
"""Cells are tested a part at a time, since each takes several rows as wide as an observation."""


def surprising_visits(
    context: Context,
    visits: Visits,
    classes: Classes,
    past: Cells,
    drift: tuple[Singles, Singles] | None,
) -> list[Indices]:
    """For each cell that shows a state which no class explains, the visits that are in it.

    A cell's episodes are dealt into three folds, and each two folds must agree. A distractor that
    persists, or one wild value, is confined to a single fold.
    """
    parts = 1 + len(past.groups) * classes.means.shape[1] // _MEAN_VALUES
    some_cells = (past.only(past.of_row % parts == part) for part in range(parts))
    return [rows for own in some_cells for rows in _among(context, visits, classes, own, drift)]


def _among(
    context: Context,
    visits: Visits,
    classes: Classes,
    past: Cells,
    drift: tuple[Singles, Singles] | None,
) -> list[Indices]:
    kernels, tuning = context.kernels, context.tuning
    noise, residuals = classes.noise, classes.residuals
    assert residuals is not None
    n_episodes = visits.episodes.max() + 1
    keys = np.where(past.of_row < 0, -1, past.of_row * n_episodes + visits.episodes)
    distinct, places = kernels.number_distinct(keys)
    cells, ranks = distinct // n_episodes, kernels.ranks_within(distinct // n_episodes)
    tested, cells = kernels.number_distinct(np.where(np.bincount(cells)[cells] < _FOLDS, -1, cells))
    if not len(tested):
        return []
    fold_of_episode = np.where(cells < 0, -1, cells * _FOLDS + ranks % _FOLDS)
    folds, n_folds = np.append(fold_of_episode, -1)[places], _FOLDS * len(tested)
    episodes = np.bincount(fold_of_episode + 1)[1:].reshape(-1, _FOLDS)
    sizes = np.bincount(folds + 1)[1:, None]

    def agree(means: Singles, episodes: Indices) -> tuple[Singles, Indices]:
        whitened = noise.whiten(means).reshape(len(episodes), _FOLDS, means.shape[1])
        products = np.stack(
            [np.einsum("cd,cd->c", whitened[:, k], whitened[:, k - 1]) for k in range(_FOLDS)], 1
        )
        chance = np.sqrt(noise.dimensions / (episodes * np.roll(episodes, 1, axis=1)))
        least = np.maximum(tuning.surprise_deviations * chance, tuning.least_surprise)
        return whitened, np.flatnonzero((products > least).all(axis=1))

    sums = kernels.group_sums(residuals, np.arange(len(visits)), folds, n_folds)
    means = np.multiply(sums, 1 / sizes, dtype=np.float32)
    whitened, found = agree(means, episodes)
    if drift is not None and len(found):
        again = (found[:, None] * _FOLDS + np.arange(_FOLDS)).ravel()
        own = np.flatnonzero(np.isin(folds, again))
        means, places = means[again], np.searchsorted(again, folds[own])
        for table, rows, sign in ((drift[0], visits.levels, -1), (drift[1], classes.labels, 1)):
            means += sign * kernels.group_sums(table, rows[own], places, len(again)) / sizes[again]
        found = found[agree(means, episodes[found])[1]]
    proposals = []
    for cell in found:
        own = np.flatnonzero(folds // _FOLDS == cell)
        along = noise.whiten(residuals[own]) @ whitened[cell].mean(axis=0)
        # The cell may lead to known states too. The third highest is safe from wild values.
        proposals.append(own[along > np.sort(along)[-_FOLDS] / 2])
    return proposals
