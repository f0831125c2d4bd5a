"""The few observations that a model keeps of each state."""

import numpy as np

from pcid_fast._adaptive.state import State
from pcid_fast._kernels import Kernels
from pcid_fast._model.parts import Examples, examples_room
from pcid_fast._types import Features, Indices


def none(numbers: Indices) -> list[Examples]:
    return [Examples(np.zeros((0, 0), np.uint8), own[:0], own[:0]) for own in numbers]


def of_states(kernels: Kernels, state: State, numbers: Indices) -> list[Examples]:
    """For each row of `numbers`, which gives each state its number in the model, or −1."""
    if (prototypes := state.symbols.prototypes) is not None:
        return _of_symbols(state, prototypes, numbers)
    stored, mdp = state.perception.current.observations, state.mdp
    assert stored.featurizer is not None
    labels, width = mdp.labels[stored.first :], stored.featurizer.width
    # The latest come first, since only those are kept at full size.
    places = np.flatnonzero((labels >= 0) & (stored.rows >= 0))[::-1]
    levels, labels = places % (mdp.horizon + 1), labels.take(places).astype(np.int64)
    room = examples_room(width, int((numbers.max(axis=1) + 1).sum()))
    ranks = kernels.ranks_within(levels * mdp.width + labels)
    own = np.flatnonzero(ranks < (room if mdp.same_numbers else max(room, 1)))
    # A level that has none of a state borrows from the others.
    spare_room = max(1, examples_room(width, mdp.width)) if mdp.same_numbers else 0
    spare, chosen = np.flatnonzero(kernels.ranks_within(labels) < spare_room), []
    for level, states in enumerate(numbers):
        here = own[levels[own] == level]
        both = np.append(here, spare[~np.isin(labels[spare], labels[here])])
        chosen.append(both[states[labels[both]] >= 0])
    used = np.unique(np.concatenate(chosen))
    table = stored.unpooled(places[used])
    return [
        Examples(table, np.searchsorted(used, each), states[labels[each]])
        for each, states in zip(chosen, numbers, strict=True)
    ]


def _of_symbols(state: State, prototypes: Features, numbers: Indices) -> list[Examples]:
    shown = [
        state.inference.current.symbols_of(level)[np.flatnonzero(own >= 0)]
        for level, own in enumerate(numbers)
    ]
    used = np.unique(np.concatenate(shown))
    table = prototypes[used]
    return [Examples(table, np.searchsorted(used, each), np.arange(len(each))) for each in shown]
