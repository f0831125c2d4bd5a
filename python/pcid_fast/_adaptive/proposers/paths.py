"""Grows states outward from the start, for observations that often hide their state.

Each state and action is given one outcome, so the actions alone label an episode, and clutter adds
only variance to the means. Whatever lies behind an outcome that is not yet known has no label.
"""

import numpy as np

from pcid_fast._adaptive.draft import Draft
from pcid_fast._adaptive.emissions.groups import compared
from pcid_fast._adaptive.episodes import Episodes
from pcid_fast._checks import logger
from pcid_fast._kernels import Kernels
from pcid_fast._statistics.visits import packed
from pcid_fast._types import Array, Indices

_TRIES = 9, 48
"""Of a state and action: the fewest that can show its outcome, and the most that are waited for."""
_DEVIATIONS = 3.0
"""Standard errors by which a new state differs from all others. Chance gives one in 2,000."""
_SAME = 1.0, 9.0
"""Squared separations. A new state is surely beyond the first, and a known one within the second.
An outcome that is neither waits for more tries."""


def trace(draft: Draft, n_actions: int, afresh: bool) -> Array:
    """Returns the labels of all episodes, also of those whose observations are no longer kept.

    Args:
        afresh: Starts from one state again, which undoes what was decided from fewer visits.
    """
    episodes, outcomes = draft.scope.episodes, np.full((1, n_actions), -1)
    kept = np.s_[episodes.first_kept :]
    if afresh:
        draft.note(outcomes=outcomes)
        draft.fit_noise()
        draft.start_again()
    else:
        outcomes = draft.notes.outcomes
    while True:
        labels = _followed(outcomes, episodes.actions, episodes.lengths)
        draft.assign(draft.recorded, labels[kept].ravel()[draft.recorded])
        pairs = labels[kept, :-1] * np.int64(n_actions) + episodes.actions[kept]
        edges = np.full(episodes.looks.shape, -1)
        edges[:, 1:] = np.where((labels[kept, 1:] < 0) & (episodes.looks[:, 1:] >= 0), pairs, -1)
        edges = edges.clip(-1).ravel()
        edges[np.bincount(edges + 1)[edges + 1] < _TRIES[0]] = -1
        ripe, groups = draft.kernels.number_distinct(edges)
        if not len(ripe) or (found := _outcomes(draft, groups)).max() < 0:
            break
        outcomes = np.pad(outcomes, ((0, len(draft) - len(outcomes)), (0, 0)), constant_values=-1)
        outcomes.ravel()[ripe] = found
    draft.note(outcomes=outcomes)
    logger.debug("The paths show %d states, and %d wait", len(draft), len(ripe))
    return labels


def ranks(kernels: Kernels, episodes: Episodes, labels: Array) -> Array:
    """For each kept observation, how many later ones followed the same state and action."""
    kept, pasts = np.s_[episodes.first_kept :], np.zeros(episodes.looks.shape, np.int64)
    pasts[:, 1:] = packed(labels[kept, :-1], episodes.actions[kept])
    pasts = np.where(episodes.looks < 0, -1, pasts).ravel()[::-1]
    later = kernels.ranks_within(pasts + 1)
    return np.where(pasts < 0, len(pasts), later)[::-1]


def _followed(outcomes: Indices, actions: Array, lengths: Array) -> Array:
    table = np.vstack([outcomes, np.full(outcomes.shape[1], -1)]).astype(np.int16)
    labels = np.zeros((actions.shape[1] + 1, len(actions)), np.int16)
    for level, played in enumerate(actions.T):
        labels[level + 1] = np.where(level < lengths, table[labels[level], played], -1)
    return np.ascontiguousarray(labels.T)


def _outcomes(draft: Draft, groups: Indices) -> Indices:
    """The state that each group of visits shows, or −1. Those that are new are added."""
    own, old = np.flatnonzero(groups >= 0), len(draft)
    inputs, rows = draft.inputs(own)
    squares, errors, tries = compared(draft.kernels, draft.gaussians, inputs, rows, groups[own])
    numbers = np.append(np.arange(old), np.full(len(tries), -1))
    found, members = np.full(len(tries), -1), []
    for each in np.argsort(-tries, kind="stable").tolist():
        alike = (numbers >= 0) & (squares[each] - _DEVIATIONS * errors[each] < _SAME[0])
        nearest = np.where(alike, squares[each], np.inf).argmin()
        at_most = squares[each, nearest] + (_DEVIATIONS - 1) * errors[each, nearest]
        if not alike.any():
            found[each] = numbers[old + each] = old + len(members)
            members.append(own[groups[own] == each])
        elif at_most < _SAME[1] or tries[each] >= _TRIES[1]:
            found[each] = numbers[nearest]
    if members:
        draft.add(members)
    return found
