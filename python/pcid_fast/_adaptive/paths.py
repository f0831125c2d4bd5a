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

_TRIES = 9, 64
"""Of a state and action: the fewest that decide its outcome, and ample ones. Waiting for more costs
more episodes than a wrong decision does, which the next fresh start undoes."""
_KEPT_TRIES = 64
"""Of each pair on average, for a fresh start to be better informed than the decisions it undoes."""
_DEVIATIONS = 2.0
"""Standard errors by which a new state differs from all others. They err on the high side, so
chance gives about one in 300."""
_FAINTEST = 1.0
"""A squared separation. With many visits, a smaller one is significant and is no state."""


def trace(draft: Draft, n_actions: int, afresh: bool) -> Array:
    """Returns the labels of all episodes, also of those whose observations are no longer kept.

    Args:
        afresh: Starts from one state again, which undoes what was decided from fewer visits.
    """
    episodes, outcomes = draft.scope.episodes, np.full((1, n_actions), -1)
    kept = np.s_[episodes.first_kept :]
    if afresh:
        if not draft.notes.traced:
            draft.note(bounded=True, outcomes=outcomes)
        draft.fit_noise()
    # Once too many observations have been dropped, the states could not all be found again.
    dropped = len(draft.recorded) < len(episodes) + episodes.lengths.sum()
    if afresh and not (dropped and len(draft.recorded) < _KEPT_TRIES * draft.notes.outcomes.size):
        draft.start_again()
    else:
        outcomes = draft.notes.outcomes
    while True:
        labels = _followed(outcomes, episodes.actions, episodes.lengths)
        draft.assign(draft.recorded, labels[kept].ravel()[draft.recorded])
        pairs = labels[kept, :-1] * np.int64(n_actions) + episodes.actions[kept]
        unknown = (labels[kept, 1:] < 0) & (episodes.looks[:, 1:] >= 0) & (pairs >= 0)
        edges = np.insert(np.where(unknown, pairs, -1), 0, -1, axis=1).ravel()
        tries = np.bincount(edges + 1, minlength=2)
        # The surest go first, and lead more visits to the others.
        edges[tries[edges + 1] < np.clip(tries[1:].max() / 2, *_TRIES)] = -1
        ripe, groups = draft.kernels.number_distinct(edges)
        if not len(ripe):
            break
        found = _outcomes(draft, groups)
        outcomes = np.pad(outcomes, ((0, len(draft) - len(outcomes)), (0, 0)), constant_values=-1)
        outcomes.ravel()[ripe] = found
    draft.note(outcomes=outcomes)
    logger.debug("The paths show %d states", len(draft))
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
    """The state that each group of visits shows. Those that are new are added."""
    own, old = np.flatnonzero(groups >= 0), len(draft)
    squares, errors, tries = compared(
        draft.kernels, draft.gaussians, *draft.inputs(own), groups[own]
    )
    numbers = np.append(np.arange(old), np.full(len(tries), -1))
    found, members = np.empty_like(tries), list[Indices]()
    for each in np.argsort(-tries, kind="stable").tolist():
        alike = (numbers >= 0) & (squares[each] - _DEVIATIONS * errors[each] < _FAINTEST)
        if alike.any():
            found[each] = numbers[np.where(alike, squares[each], np.inf).argmin()]
        else:
            found[each] = numbers[old + each] = old + len(members)
            members.append(own[groups[own] == each])
    if members:
        draft.add(members)
    return found
