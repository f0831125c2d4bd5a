"""The best chance of each level's hardest state, in a time that a user can wait for."""

import numpy as np

from pcid_fast._kernels import Kernels
from pcid_fast._model.dynamics import Dynamics
from pcid_fast._model.parts import SharedStates
from pcid_fast._types import Doubles

_WORK = 5e7
"""States that are planned for, times the transitions that each plan reads: a fifth of a second."""


def hardest_reaches(kernels: Kernels, dynamics: Dynamics, shared: SharedStates | None) -> Doubles:
    """Exact, unless the model is large. Then only the states with the unlikeliest paths count."""
    starts = np.zeros((len(dynamics.n_states), dynamics.width))
    starts[0, : len(dynamics.start)] = dynamics.start
    paths = dynamics.likeliest_paths(kernels, starts, dynamics.probabilities)
    suspects = [
        own[:n].argsort(kind="stable") for own, n in zip(paths, dynamics.n_states, strict=True)
    ]
    entries = len(dynamics.transitions.keys) + dynamics.visits.size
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
        reaches = np.full(step.width, np.inf)
        reaches[targets] = chances @ step.start
        lowest.append(reaches[numbers].min())
        chances = step.one_step_back(kernels, chances)
    return np.array(lowest)
