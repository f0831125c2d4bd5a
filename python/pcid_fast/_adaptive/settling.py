"""Tries proposed states: lets the visits settle among them, and joins what proves the same."""

import functools
from dataclasses import replace

import numpy as np

from pcid_fast._adaptive.draft import Draft
from pcid_fast._adaptive.proposers import merges
from pcid_fast._checks import logger
from pcid_fast._statistics.visits import Visits
from pcid_fast._types import Array, Indices

OVERLAPPING = 7.0
"""A separation. States that are further apart are so rarely confused that any fit will do."""
_PART_OF_A_STATE = 1.5
"""A separation. A cut this near to its parent took only some of a state, such as its later levels,
and the parent's greater share would take those back."""
_STEPS = 4
"""Of reassigning visits. Labels that take longer to settle are slices of one state."""
_SETTLED = 0.01
"""The share of the new states' visits that may still move, as those on a border always do."""
_UNSETTLED = 0.03
"""Of all visits. When fewer move, the noise is not fitted again, since that is slow."""

_Mark = tuple[int, int]
"""Names a state through changes of numbers: the first state that joined it, and how many have."""


def try_states(draft: Draft, groups: list[Indices], thorough: bool, on_trust: bool = False) -> None:
    """Each group of visits becomes a state. Only a thorough try also joins the old states.

    Args:
        on_trust: For groups that were judged as a whole. Two of them need not differ in behaviour
            yet, since their neighbours still have the old labels.
    """
    taken, parents, members = np.zeros(len(draft.states), bool), [], []
    for own in groups:
        if len(free := own[~taken[own]]) >= max(merges.SMALLEST_STATE, len(own) / 2):
            taken[free] = True
            members.append(free)
            parent = np.bincount(draft.states[free, 0]).argmax()
            parents.append(int((draft.successors == parent).argmax()))
    first_new, apart = len(draft.successors), set[tuple[_Mark, _Mark]]()
    if members:
        logger.debug("Trying %d new states beside %d", len(members), len(draft))
        # A new state's other visits went where its members did, unless they fit no state.
        states = draft.states[:, 0].astype(np.int64) + 1
        sources = np.bincount(states[taken], minlength=len(draft) + 1) > 0
        suspects = sources[states] | (draft.scores[:, 0] < 0)
        draft.add(members)
        in_play = _settle(draft, taken, suspects, first_new, thorough)
    if on_trust:
        join_lookalikes(draft, np.arange(len(draft)), judged=False)
    while not on_trust and _join_alike(draft, first_new, parents, apart, thorough):
        pass
    if members:
        draft.reassign(in_play)


def join_lookalikes(draft: Draft, states: Indices, judged: bool) -> bool:
    """Joins whatever touches one of `states`. If that is `judged`, plain differences prevent it."""

    @functools.cache
    def differ(first: int, second: int) -> bool:
        own = draft.sample[np.isin(draft.states[draft.sample, 0], (first, second))]
        visits, origins = draft.visits(own), _origins(draft, own)
        by_level = draft.scope.levels_differ
        return merges.differ_plainly(draft.kernels, visits, by_level, origins, first, second)

    count, spare = len(draft), differ if judged else None
    while (numbers := draft.join(merges.by_looks(draft.gaussians, states, spare))) is not None:
        states = np.unique(numbers[states])
        differ.cache_clear()
    return len(draft) < count


def _settle(draft: Draft, taken: Array, suspects: Array, first_new: int, thorough: bool) -> Indices:
    """Moves visits to and from the new states. Returns those that any of them could claim."""
    own, new, table = draft.recorded, draft.successors[first_new:], draft.scope.episodes.table
    if not thorough:
        own = own[suspects[own]]
    elif _overlap(draft, new):
        # Until now their difference from their parents was counted as noise.
        draft.fit_noise()
    in_play = own[taken[own] | draft.gaussians.fit_any(draft.kernels, table, draft.rows(own), new)]
    if thorough and _overlap(draft, new, _PART_OF_A_STATE):
        draft.give_to_nearest(in_play)
        draft.fit_noise()
    neighbours = functools.cache(lambda: draft.visits(in_play))
    for _ in range(_STEPS):
        moved, new = draft.reassign(in_play, neighbours), _new_states(draft, first_new)
        if moved <= _SETTLED * draft.gaussians.counts[new].sum() or not _overlap(draft, new):
            break
        if thorough and moved > _UNSETTLED * len(own):
            draft.fit_noise()
    return in_play


def _overlap(draft: Draft, states: Indices, within: float = OVERLAPPING) -> bool:
    squares = draft.gaussians.squared_separations(states)
    return bool(squares.min(initial=np.inf) < within**2)


def _join_alike(
    draft: Draft,
    first_new: int,
    parents: list[int],
    apart: set[tuple[_Mark, _Mark]],
    thorough: bool,
) -> bool:
    """One round of merges: those of lookalikes, or else those that the judge allows."""
    names, new = draft.successors, _new_states(draft, first_new)
    if len(draft) == 1 or not (thorough or len(new)):
        return False
    # Folds put states in a row, where those that are still missing swell the noise between them.
    judged = thorough and draft.notes.folded
    if join_lookalikes(draft, np.arange(len(draft)) if thorough else new, judged):
        return True
    pairs = [
        (int(names[parent]), int(child))
        for parent, child in zip(parents, names[first_new:], strict=True)
        if child in new and names[parent] >= 0
    ]
    own = draft.sample if thorough else draft.latest_of(np.unique(np.array(pairs, np.int64)))
    visits = draft.visits(own)
    if thorough:
        pairs += merges.similar_pasts(draft.kernels, visits, len(draft))
    if thorough and draft.scope.episodes.first_kept and draft.gave_the_labels:
        # The latest episodes may only pass through a state, and show nothing of how it differs.
        visits = Visits.joined(visits, replace(old := draft.forgotten, states=names[old.states]))
    # Two states that were kept apart are tried again only once either has grown.
    firsts, sizes = np.unique(np.append(names, -1), return_index=True, return_counts=True)[1:]
    marks = list(zip(firsts[1:].tolist(), sizes[1:].tolist(), strict=True))
    untried = {
        pair: key for pair in pairs if (key := (marks[pair[0]], marks[pair[1]])) not in apart
    }
    apart.update(untried.values())
    targets = merges.by_behaviour(
        draft.kernels,
        visits,
        untried,
        len(draft),
        draft.scope.levels_differ,
        _origins(draft, own),
        draft.notes.bounded,
    )
    if (joined := draft.join(targets) is not None) and thorough:
        draft.fit_noise()
    return joined


def _new_states(draft: Draft, first_new: int) -> Indices:
    names = draft.successors
    return np.setdiff1d(names[first_new:], np.append(names[:first_new], -1))


def _origins(draft: Draft, own: Indices) -> Indices | None:
    """For each state, the commonest label that its visits had, unless the neighbours have others.

    The neighbours keep their old labels, or each merge would weaken the case against the next.
    """
    scope = draft.scope
    if scope.level is not None:
        return None
    labels = scope.labels[scope.episodes.first_kept :].take(own).astype(np.int64)
    width = int(labels.max(initial=0)) + 1
    keys = np.where(labels < 0, -1, draft.states[own, 0].astype(np.int64) * width + labels)
    keys, places = draft.kernels.number_distinct(keys)
    keys = keys[np.argsort(np.bincount(places + 1)[1:], kind="stable")]
    origins = np.full(len(draft), width)
    origins[keys // width] = keys % width
    return origins
