"""The filter: which state each episode is in, given all that it has seen and done."""

from typing import NamedTuple

import numpy as np

from pcid_fast._kernels import Kernels
from pcid_fast._kernels.filtering import Earlier
from pcid_fast._model.dynamics import Dynamics
from pcid_fast._types import Array, Indices, Singles

CANDIDATES = 3
"""States that are weighed for each observation. More than three are seldom close."""
_CERTAINTY = 0.98
"""A label with less is not counted, or decoding errors would pass for rare transitions."""


class Candidates(NamedTuple):
    """Along the last axis, the states that an observation could be, the likeliest first."""

    states: Array
    scores: Singles
    """Their log likelihoods. Where the first is negative, the observation fits no known state."""

    @classmethod
    def certain(cls, states: Array) -> "Candidates":
        """The trivial case, for observations that show their state. −1 is one that is missing."""
        column = states[..., None]
        return cls(column.astype(np.int32), -(column < 0).astype(np.float32))


class Filter:
    """Follows a batch of episodes forward, and chooses their actions."""

    def __init__(self, kernels: Kernels, dynamics: Dynamics, tasks: Indices) -> None:
        self._kernels, self._prior, self._tasks = kernels, dynamics.prior, tasks
        self._earlier: Earlier | None = None
        self.level = 0

    def step(self, seen: Candidates, advantages: Singles) -> tuple[Indices, Indices]:
        """Each episode's likeliest state, and the action of the best expected advantage.

        That array of actions is taken as played. A caller that plays others must write them in.
        """
        beliefs, states, actions = self._kernels.filter_step(
            self._prior, self._earlier, *seen, advantages, self._tasks
        )
        self._earlier = self.level, seen.states, beliefs, actions
        self.level += 1
        return states, actions


def labels_of(
    kernels: Kernels, dynamics: Dynamics | None, seen: Candidates, actions: Array
) -> Array:
    """(episodes, levels): the states of stored episodes, in hindsight, or −1 where in doubt."""
    none = np.zeros(0, np.int64)
    prior = dynamics.prior if dynamics else (1, 1, np.zeros(1, np.int64), none, none)
    rows = (each.reshape(-1, each.shape[-1]) for each in seen)
    return kernels.label_episodes(prior, next(rows), next(rows), actions, _CERTAINTY)
