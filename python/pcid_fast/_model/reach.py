"""The best chance of each level's hardest state, in a time that a user can wait for."""

import numpy as np

from pcid_fast._kernels import Kernels
from pcid_fast._model.dynamics import Dynamics
from pcid_fast._model.parts import SharedStates
from pcid_fast._types import Doubles, Indices

_WORK = 5e7
"""States that are planned for, times the transitions that each plan reads: a fifth of a second."""


def hardest_reaches(kernels: Kernels, dynamics: Dynamics, shared: SharedStates | None) -> Doubles:
    """Exact, unless the model is large. Then only the states with the unlikeliest paths count."""
    suspects, entries = (
        _hardest_first(dynamics),
        len(dynamics.transitions.keys) + dynamics.visits.size,
    )
    if shared is None:
        most = max(1, int(2 * _WORK / (entries * len(suspects))))
        covers = (
            dynamics.covers(kernels, level, own[:most], False) for level, own in enumerate(suspects)
        )
        return np.array([min(dynamics.reach(plan).min() for _, plan in each) for each in covers])
    # One backward pass serves every level, and each level's worst suspect is always in it.
    ranks, step = np.full(shared.decoder.n_states, np.inf), shared.dynamics(dynamics.start, 1)
    for numbers, own in zip(shared.of_level, suspects, strict=True):
        np.minimum.at(ranks, numbers[own], np.arange(len(own)))
    targets = np.argsort(ranks, kind="stable")[: max(int(_WORK / entries), np.sum(ranks == 0))]
    chances, lowest = (targets[:, None] == np.arange(step.width)) * 1.0, []
    for numbers in shared.of_level:
        lowest.append((chances @ step.start)[np.isin(targets, numbers)].min())
        chances = step.one_step_back(kernels, chances)
    return np.array(lowest)


def _hardest_first(dynamics: Dynamics) -> list[Indices]:
    """Each level's states, by the chance of the likeliest single path to them."""
    levels, states, _, successors = dynamics.transitions.fields
    bounds = np.searchsorted(levels, np.arange(len(dynamics.n_states))).tolist()
    chances = [dynamics.start]
    for count, own in zip(dynamics.n_states[1:], map(slice, bounds, bounds[1:]), strict=True):
        arriving = chances[-1][states[own]] * dynamics.probabilities[own]
        chances.append(np.zeros(count))
        np.maximum.at(chances[-1], successors[own], arriving)
    return [np.argsort(each, kind="stable") for each in chances]
