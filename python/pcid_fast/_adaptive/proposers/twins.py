"""Joins, for a model, the states that differ only in looks: those whose past and future agree."""

from dataclasses import replace

import numpy as np

from pcid_fast._adaptive.knowledge import Knowledge
from pcid_fast._adaptive.proposers import merges
from pcid_fast._kernels import Kernels
from pcid_fast._statistics.visits import Visits
from pcid_fast._types import Array, Indices

_TRIES = 7
"""Of every action. With fewer, the judge would miss even one action that always leads elsewhere."""
_MOST_STATES = 256
"""That are compared pair by pair. More than this are left as they are."""
_MOST_VISITS = 100_000, 10_000
"""That are read: of all levels together, and of one."""


def at_all_levels(kernels: Kernels, known: Knowledge) -> Indices:
    """A number for each state, which twins share."""
    levels, tries = known.horizon + 1, known.dynamics.visits.sum(axis=0)
    episodes = np.arange(0, len(known.episodes), 1 + known.labels.size // _MOST_VISITS[0])
    visits = known.episodes.visits(
        known.labels, (episodes[:, None] * levels + range(levels)).ravel()
    )
    # States that were met only at the last level are compared by their past alone.
    return _joined(kernels, visits, (tries >= _TRIES).all(axis=1) | ~tries.any(axis=1), True)


def by_level(kernels: Kernels, known: Knowledge) -> Indices:
    """The same for each level apart, with the help of the others in its era."""
    labels, horizon, width = known.labels.copy(), known.horizon, known.dynamics.width
    numbers, eras = np.tile(np.arange(width), (horizon + 1, 1)), np.append(known.eras, -1)
    for level in range(horizon, -1, -1):
        era = np.flatnonzero(eras == eras[level])
        seen = known.state_counts[era].sum(axis=0) >= _TRIES
        tried = level == horizon or (known.dynamics.visits[era].sum(axis=0) >= _TRIES).all(axis=1)
        if np.count_nonzero(tested := seen & tried & (known.state_counts[level] > 0)) > 1:
            episodes = np.arange(0, len(labels), 1 + len(labels) * len(era) // _MOST_VISITS[1])
            visits = known.episodes.visits(
                labels, (episodes[:, None] * (horizon + 1) + era).ravel()
            )
            own = known.labels[visits.episodes, visits.levels].astype(np.int64)
            numbers[level] = _joined(kernels, replace(visits, states=own), tested, False)
            # Going backward compares futures in terms of states that are already joined.
            labels[:, level] = np.append(numbers[level], -1)[labels[:, level]]
    return numbers


def _joined(kernels: Kernels, visits: Visits, tested: Array, own_neighbours: bool) -> Indices:
    numbers = everyone = np.arange(len(tested))
    visits = visits[np.flatnonzero(np.append(tested, False)[visits.states])]
    while 1 < np.count_nonzero(tested) <= _MOST_STATES:
        pairs = merges.similar_pasts(kernels, visits, len(tested))
        names = everyone if own_neighbours else None
        targets = merges.by_behaviour(kernels, visits, pairs, len(tested), False, names)
        if (targets == everyone).all():
            break
        numbers, visits = targets[numbers], replace(visits, states=targets[visits.states])
        visits = visits.renamed(targets) if own_neighbours else visits
    return numbers
