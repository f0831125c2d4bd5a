"""Tries proposed states: a few steps of hard EM, and then merges of whatever proves the same."""

import functools
from dataclasses import replace

import numpy as np

from pcid_fast._adaptive.perception.mixture import merges
from pcid_fast._adaptive.perception.mixture.editor import Editor
from pcid_fast._checks import logger
from pcid_fast._statistics.visits import Visits
from pcid_fast._types import Array, Indices

OVERLAPPING = 7.0
"""A separation. States that are further apart are so rarely confused that any fit will do."""
_PART_OF_A_STATE = 1.5
"""A separation. A split this near its parent took only part of a state, such as its later levels,
and the parent's greater prior would take that back."""
_EM_STEPS = 4
"""Labels that take longer to settle are slices of one state."""
_SETTLED = 0.01
"""The share of the new states' visits that may still move, as those on a border always do."""
_REFIT_NOISE = 0.03
"""The share of all visits that must move before the noise is fitted again, which is slow."""

_Members = tuple[int, int]
"""Names a state through changes of numbers: the first state that joined it, and how many have."""


def try_states(editor: Editor, groups: list[Indices], thorough: bool) -> None:
    """Each group of visits becomes a state. Only a thorough try also merges the old states."""
    taken, parents, members = np.zeros(len(editor.states), bool), [], []
    for own in groups:
        if len(free := own[~taken[own]]) >= max(merges.MIN_VISITS, len(own) / 2):
            taken[free] = True
            members.append(free)
            parent = np.bincount(editor.states[free, 0]).argmax()
            parents.append(int((editor.numbers == parent).argmax()))
    first_new, kept_apart = len(editor.numbers), set[tuple[_Members, _Members]]()
    if members:
        logger.debug("Trying %d new states beside %d", len(members), len(editor))
        # A new state's other visits went where its members did, unless they fit no state.
        states = editor.states[:, 0].astype(np.int64) + 1
        sources = np.bincount(states[taken], minlength=len(editor) + 1) > 0
        suspects = sources[states] | (editor.scores[:, 0] < 0)
        editor.add(members)
        claimed = _hard_em(editor, taken, suspects, first_new, thorough)
    while _merge_once(editor, first_new, parents, kept_apart, thorough):
        pass
    if members:
        editor.reassign(claimed)


def merge_touching(editor: Editor, states: Indices) -> bool:
    """Merges whatever touches one of `states`. Returns whether anything did."""
    count = len(editor)
    while (numbers := editor.merge(merges.by_distance(editor.gaussians, states))) is not None:
        states = np.unique(numbers[states])
    return len(editor) < count


def _hard_em(
    editor: Editor, taken: Array, suspects: Array, first_new: int, thorough: bool
) -> Indices:
    """Moves visits to and from the new states. Returns those that any of them could claim."""
    own, new, table = editor.recorded, editor.numbers[first_new:], editor.data.observations.table
    if not thorough:
        own = own[suspects[own]]
    elif _overlap(editor, new):
        # Until now their difference from their parents was counted as noise.
        editor.fit_noise()
    claimed = own[
        taken[own] | editor.gaussians.fit_any(editor.kernels, table, editor.rows(own), new)
    ]
    if thorough and _overlap(editor, new, _PART_OF_A_STATE):
        editor.assign_to_nearest(claimed)
        editor.fit_noise()
    contexts = functools.cache(lambda: editor.visits(claimed))
    for _ in range(_EM_STEPS):
        moved, new = editor.reassign(claimed, contexts), _new_states(editor, first_new)
        if moved <= _SETTLED * editor.gaussians.counts[new].sum() or not _overlap(editor, new):
            break
        if thorough and moved > _REFIT_NOISE * len(own):
            editor.fit_noise()
    return claimed


def _overlap(editor: Editor, states: Indices, within: float = OVERLAPPING) -> bool:
    return bool(editor.gaussians.squared_separations(states).min(initial=np.inf) < within**2)


def _merge_once(
    editor: Editor,
    first_new: int,
    parents: list[int],
    kept_apart: set[tuple[_Members, _Members]],
    thorough: bool,
) -> bool:
    """Merges the states that touch, or else those that behave alike. Returns whether any did."""
    numbers, new, data = editor.numbers, _new_states(editor, first_new), editor.data
    if len(editor) == 1 or not (thorough or len(new)):
        return False
    if merge_touching(editor, np.arange(len(editor)) if thorough else new):
        return True
    pairs = [
        (int(numbers[parent]), int(child))
        for parent, child in zip(parents, numbers[first_new:], strict=True)
        if child in new and numbers[parent] >= 0
    ]
    own = editor.sample if thorough else editor.some_of(np.unique(np.array(pairs, np.int64)))
    visits = editor.visits(own)
    if thorough:
        pairs += merges.similar_pasts(editor.kernels, visits, len(editor))
    if thorough and data.observations.first and editor.made_the_labels:
        # The latest episodes may only pass through a state, and show nothing of how it differs.
        visits = Visits.joined(visits, replace(old := editor.dropped, states=numbers[old.states]))
    # Two states that were kept apart are tried again only once either has grown.
    firsts, sizes = np.unique(np.append(numbers, -1), return_index=True, return_counts=True)[1:]
    members = list(zip(firsts[1:].tolist(), sizes[1:].tolist(), strict=True))
    untried = {
        pair: key
        for pair in pairs
        if (key := (members[pair[0]], members[pair[1]])) not in kept_apart
    }
    kept_apart.update(untried.values())
    old_labels, cluttered = _old_labels(editor, own), data.occluded is not None
    traits = len(editor), data.levels_differ, old_labels, cluttered
    targets = merges.by_behaviour(editor.kernels, visits, untried, *traits)
    if thorough and len(joining := np.flatnonzero(targets != np.arange(len(editor)))):
        # An even sample flattens differences in odds, so a plain one must agree.
        plain = editor.visits(editor.some_of(np.append(joining, targets[joining])))
        agreed = zip(targets[joining].tolist(), joining.tolist(), strict=True)
        targets = merges.by_behaviour(editor.kernels, plain, agreed, *traits)
    if (merged := editor.merge(targets) is not None) and thorough:
        editor.fit_noise()
    return merged


def _new_states(editor: Editor, first_new: int) -> Indices:
    return np.setdiff1d(editor.numbers[first_new:], np.append(editor.numbers[:first_new], -1))


def _old_labels(editor: Editor, own: Indices) -> Indices | None:
    """For each state, the commonest label that its visits had, if their neighbours share labels.

    The neighbours keep their old labels, or each merge would weaken the case against the next.
    """
    data = editor.data
    if data.level is not None:
        return None
    labels = data.labels[data.observations.first :].take(own).astype(np.int64)
    width = int(labels.max(initial=0)) + 1
    keys = np.where(labels < 0, -1, editor.states[own, 0].astype(np.int64) * width + labels)
    keys, places = editor.kernels.number_distinct(keys)
    keys = keys[np.argsort(np.bincount(places + 1)[1:], kind="stable")]
    commonest = np.full(len(editor), width)
    commonest[keys // width] = keys % width
    return commonest
