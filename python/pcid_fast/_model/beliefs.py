"""Beliefs over hidden states, each of which shows one symbol."""

import numpy as np

from pcid_fast._kernels import Kernels
from pcid_fast._model.dynamics import Dynamics
from pcid_fast._model.filtering import Candidates, Divert, Filter
from pcid_fast._types import Array, Doubles, Indices, Singles

_SURPRISE = 1e-5
"""The chance that a step goes anywhere, so that a belief survives one that was never counted."""
_NEGLIGIBLE = 1e-6
_OUT_OF_REACH = 20.0
"""Nats by which a symbol may trail. It still wins if no state shows a likelier one."""


class BeliefFilter(Filter):
    """The exact Bayes filter. Its candidates are symbols, and not states.

    A plan's table may have several value vectors for each action, side by side. With one, as an
    MDP's advantages have, it acts as QMDP does.
    """

    def __init__(
        self, kernels: Kernels, dynamics: Dynamics, tasks: Indices, shown: Indices
    ) -> None:
        """`shown` has the symbol of each state. Every level has them all."""
        super().__init__(kernels, dynamics, tasks)
        self._shown, self._beliefs = shown, np.zeros((len(tasks), 0))
        self._last: tuple[int, Indices] | None = None
        """The level before, and the actions taken there."""

    @property
    def beliefs(self) -> Doubles:
        return self._beliefs

    def predicted(self) -> Doubles:
        """(episodes, states): the belief before the next observation."""
        n, size = len(self._tasks), len(self._shown)
        if self._last is None:
            return np.tile(self._dynamics.start, (n, 1)) + _SURPRISE / size
        (level, actions), (episodes, states) = self._last, np.nonzero(self._beliefs > _NEGLIGIBLE)
        starts, successors, chances = self._dynamics.rows(level)
        rows = states * self._dynamics.n_actions + actions[episodes]
        sizes = starts[rows + 1] - starts[rows]
        entries = np.arange(sizes.sum()) + np.repeat(starts[rows + 1] - sizes.cumsum(), sizes)
        masses = self._beliefs[episodes, states].repeat(sizes) * chances[entries]
        cells = episodes.repeat(sizes) * size + successors[entries]
        sums: Array = np.bincount(cells, masses, n * size)
        return sums.reshape(n, size) + _SURPRISE / size

    def step(
        self, seen: Candidates, advantages: Singles, divert: Divert | None = None
    ) -> tuple[Indices, Indices]:
        shown, gaps = self._shown, seen.scores - seen.scores[:, :1]
        matches = seen.states[:, :, None] == shown
        likelihoods = (matches * np.exp(gaps.clip(-_OUT_OF_REACH))[..., None]).max(axis=1)
        # A symbol that no state shows says nothing.
        likelihoods[~likelihoods.any(axis=1)] = 1
        beliefs = self.predicted() * likelihoods
        self._beliefs = beliefs / beliefs.sum(axis=1, keepdims=True)
        states, actions = beliefs.argmax(axis=1), np.zeros(len(beliefs), np.int64)
        if advantages.shape[1]:
            actions = self._best_actions(shown == shown[states, None], advantages)
        if divert:
            actions = divert(self.level, states, actions)
        self._last, self.level = (self.level, actions), self.level + 1
        return states, actions

    def replace_actions(self, actions: Indices) -> None:
        assert self._last
        self._last = self._last[0], actions

    def _best_actions(self, clones: Array, advantages: Singles) -> Indices:
        """By the likeliest symbol's states, since each symbol has vectors of its own."""
        beliefs = (self._beliefs * clones).astype(np.float32)
        columns = np.zeros(len(beliefs), np.int64)
        for task in np.unique(self._tasks):
            own = self._tasks == task
            columns[own] = (beliefs[own] @ advantages[task]).argmax(axis=1)
        return columns // (advantages.shape[2] // self._dynamics.n_actions)
