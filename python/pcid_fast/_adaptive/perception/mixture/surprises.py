"""Finds a new state from a few visits: one past after which the residuals all point one way."""

import numpy as np

from pcid_fast._adaptive.perception.mixture.gaussians import Gaussians
from pcid_fast._kernels import Kernels
from pcid_fast._statistics.visits import Cells, Visits
from pcid_fast._types import Indices, Singles

FOLDS = 3
"""Two may agree by chance, among thousands of pasts."""
_DEVIATIONS = 5.0
"""That each two folds must agree by. Thousands of pasts are tested in every search."""
_LEAST_SHIFT = 2.0
"""A squared separation. With many visits, a smaller shift is significant and is no state."""
_STRAYS = 0.07
"""The share of a state's visits that may be another's. Without noise, they shift its mean far."""
_MEAN_VALUES = 1 << 21
"""Cells are tested a part at a time, since each takes several rows as wide as an observation."""


def surprising_visits(
    kernels: Kernels, visits: Visits, residuals: Singles, gaussians: Gaussians, past: Cells
) -> list[Indices]:
    """For each cell that shows a state which no known one explains, the visits that are in it.

    A cell's episodes are dealt into three folds, and each two folds must agree. A distractor that
    persists, or one outlier, is confined to a single fold.
    """
    parts = 1 + len(past.groups) * residuals.shape[1] // _MEAN_VALUES
    some_cells = (past.only(past.of_row % parts == part) for part in range(parts))
    return [
        rows for own in some_cells for rows in _among(kernels, visits, residuals, gaussians, own)
    ]


def _among(
    kernels: Kernels, visits: Visits, residuals: Singles, gaussians: Gaussians, past: Cells
) -> list[Indices]:
    noise, n_episodes = gaussians.noise, visits.episodes.max(initial=0) + 1
    keys = np.where(past.of_row < 0, -1, past.of_row * n_episodes + visits.episodes)
    distinct, places = kernels.number_distinct(keys)
    cells, ranks = distinct // n_episodes, kernels.ranks_within(distinct // n_episodes)
    tested, cells = kernels.number_distinct(np.where(np.bincount(cells)[cells] < FOLDS, -1, cells))
    if not len(tested):
        return []
    fold_of_episode = np.where(cells < 0, -1, cells * FOLDS + ranks % FOLDS)
    folds = np.append(fold_of_episode, -1)[places]
    episodes = np.bincount(fold_of_episode + 1)[1:].reshape(-1, FOLDS)
    sums = kernels.group_sums(residuals, np.arange(len(visits)), folds, episodes.size)
    means = np.multiply(sums, 1 / np.bincount(folds + 1)[1:, None], dtype=np.float32)
    whitened = noise.whiten(means).reshape(len(episodes), FOLDS, -1)
    products = [np.einsum("cd,cd->c", whitened[:, k], whitened[:, k - 1]) for k in range(FOLDS)]
    chance = np.sqrt(noise.dimensions / (episodes * np.roll(episodes, 1, axis=1)))
    least = max(_LEAST_SHIFT, _STRAYS**2 * gaussians.spread)
    agreeing = np.transpose(products) > np.maximum(_DEVIATIONS * chance, least)
    proposals = []
    for cell in np.flatnonzero(agreeing.all(axis=1)):
        own = np.flatnonzero(folds // FOLDS == cell)
        along = noise.whiten(residuals[own]) @ whitened[cell].mean(axis=0)
        # The cell may lead to known states too. The third highest is safe from outliers.
        proposals.append(own[along > np.sort(along)[-FOLDS] / 2])
    return proposals
