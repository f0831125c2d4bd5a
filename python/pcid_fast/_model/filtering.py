"""The filter: which state each episode is in, given all that it has seen and done."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pcid_fast._kernels import Kernels
from pcid_fast._kernels.filtering import Earlier
from pcid_fast._model.automaton import START, Automaton
from pcid_fast._model.dynamics import Dynamics
from pcid_fast._types import Array, Doubles, Features, Indices, Singles

CANDIDATES = 3
"""States that are weighed for each observation. More than three are seldom close."""
_CERTAINTY = 0.98
"""A label with less is not counted, or decoding errors would pass for rare transitions."""
_MOST_GAP = 60.0
"""The most nats that tempering starts from. Without noise a gap has no limit."""
_UNSEEN_START = 1e-3
"""The chance that it gives a start which was never counted."""
_NO_GUESSES = np.zeros(0, np.int64)

Divert = Callable[[int, Indices, Indices], Indices]
"""From a level, the states and the planned actions, to those that are played."""


class Candidates(NamedTuple):
    """Along the last axis, the states that an observation could be, the likeliest first."""

    states: Array
    scores: Singles
    """Their log likelihoods. Where the first is negative, the observation fits no known state."""

    @classmethod
    def certain(cls, states: Array) -> "Candidates":
        """The trivial case, for observations that show their state. −1 is one that is missing."""
        column = states[..., None]
        return cls(column.astype(np.int32), np.minimum(column, 0).astype(np.float32))


class Classifier(NamedTuple):
    """Linear log likelihoods, as `likeliest.hpp` describes them."""

    weights: Singles
    """(classes, features)."""
    terms: Singles

    @classmethod
    def of(
        cls,
        weights: Array,
        bias: Array,
        priors: Array | float = 0,
        floors: Array | float = 0,
        proofs: Array | float = np.inf,
    ) -> "Classifier":
        terms = np.array(np.broadcast_arrays(bias, priors, floors, proofs), np.float32)
        return cls(np.ascontiguousarray(weights, np.float32), terms)

    def best(
        self,
        kernels: Kernels,
        table: Features,
        rows: Indices,
        count: int,
        guesses: Indices | None = None,
    ) -> Candidates:
        guesses = _NO_GUESSES if guesses is None else guesses
        return Candidates(*kernels.likeliest(table, rows, self.weights, self.terms, guesses, count))


class Filter:
    """Follows a batch of episodes forward, and chooses their actions."""

    def __init__(self, kernels: Kernels, dynamics: Dynamics, tasks: Indices) -> None:
        self.kernels, self._dynamics, self._tasks = kernels, dynamics, tasks
        self._prior = dynamics.prior
        self._earlier: Earlier | None = None
        self._likeliest = tasks[:0]
        self._recalled: Indices | None = None
        self.level = 0

    @property
    def beliefs(self) -> Doubles:
        """(episodes, states), at the last step."""
        assert self._earlier
        (_, states, weights, _), width = self._earlier, self._dynamics.width
        beliefs = np.zeros((len(states), width + 1))
        np.add.at(beliefs, (np.arange(len(states))[:, None], states.clip(-1, width)), weights)
        return beliefs[:, :-1]

    def expected(self) -> Indices | None:
        """The state that each episode's last state and action usually lead to, or −1."""
        # An automaton's states are not numbered as its symbols are.
        if self._earlier is None or self._recalled is not None:
            return None
        level, _, _, actions = self._earlier
        # A scripted batch has no counts, so its states may be beyond them.
        counted = (self._likeliest >= 0) & (self._likeliest < self._dynamics.width)
        usual = self._dynamics.usual_successors[level, self._likeliest * counted, actions]
        return np.where(counted, usual, -1)

    def tempered(self, seen: Candidates, tail_dof: float) -> Candidates:
        """For observations that may hide their state. The expected one is always a candidate, and
        one that trails the best by Δ nats has (1 + Δ / tail_dof) ** -tail_dof of its likelihood."""
        start, expected, states = self._dynamics.start, self.expected(), seen.states.copy()
        usual = np.full(len(states), start.argmax()) if expected is None else expected
        absent = (usual >= 0) & (states != usual[:, None]).all(axis=1)
        states[absent, -1] = usual[absent]
        gaps = np.minimum(seen.scores.max(axis=1, keepdims=True) - seen.scores, _MOST_GAP)
        # One that fits no state says nothing, unless it may show where a new action leads.
        misfit = seen.scores[:, :1] < 0
        hidden = misfit & (usual >= 0)[:, None] & (seen.states[:, :1] >= 0)
        scores = -tail_dof * np.log1p(gaps / tail_dof) * ~hidden
        if expected is None:
            scores += np.log(np.append(start, 0)[np.minimum(states, len(start))] + _UNSEEN_START)
        # The first score's sign still says whether the observation fits.
        return Candidates(states, scores - scores[:, :1] - (misfit & ~hidden))

    def recall(self, symbols: Array, automaton: Automaton) -> Indices:
        """For each candidate symbol, the automaton's state that follows the likeliest one."""
        if self._earlier is None or self._recalled is None:
            states, actions = np.full(len(symbols), START), np.zeros(len(symbols), np.int64)
        else:
            _, _, beliefs, actions = self._earlier
            states = self._recalled[np.arange(len(symbols)), beliefs.argmax(axis=1)]
        self._recalled = automaton.after(states[:, None], actions[:, None], symbols)
        return self._recalled

    def step(
        self, seen: Candidates, advantages: Singles, divert: Divert | None = None
    ) -> tuple[Indices, Indices]:
        """Each episode's likeliest state, and the action that is taken as played.

        That is the one of the best expected advantage, unless it is diverted.
        """
        beliefs, states, actions = self.kernels.filter_step(
            self._prior, self._earlier, *seen, advantages, self._tasks
        )
        if divert:
            actions = divert(self.level, states, actions)
        self._earlier, self._likeliest = (self.level, seen.states, beliefs, actions), states
        self.level += 1
        return states, actions

    def watch(self, seen: Candidates) -> Indices:
        """A step with no plan, in which each episode is taken to play action 0."""
        return self.step(seen, np.zeros((1, 0, self._dynamics.n_actions), np.float32))[0]

    def replace_actions(self, actions: Indices) -> None:
        """Of the last step, by those that were really played."""
        assert self._earlier
        self._earlier = (*self._earlier[:3], actions)


def labels_of(
    kernels: Kernels, dynamics: Dynamics | None, seen: Candidates, actions: Array
) -> Array:
    """(episodes, levels): the states of stored episodes, in hindsight, or −1 where in doubt."""
    none = np.zeros(0, np.int64)
    prior = dynamics.prior if dynamics else (1, 1, np.zeros(1, np.int64), none, none)
    rows = (each.reshape(-1, each.shape[-1]) for each in seen)
    return kernels.label_episodes(prior, next(rows), next(rows), actions, _CERTAINTY)


def tempered(
    kernels: Kernels, dynamics: Dynamics, seen: Candidates, actions: Array, tail_dof: float
) -> Candidates:
    """What `Filter.tempered` makes of the candidates of stored episodes."""
    tracker = Filter(kernels, dynamics, np.zeros(len(actions), np.int64))
    played = actions.T.astype(np.int64, order="C")
    states, scores = map(np.empty_like, seen)
    for level in range(len(played) + 1):
        now = tracker.tempered(Candidates(seen.states[:, level], seen.scores[:, level]), tail_dof)
        states[:, level], scores[:, level] = now
        if level < len(played):
            tracker.watch(now)
            tracker.replace_actions(played[level])
    return Candidates(states, scores)
