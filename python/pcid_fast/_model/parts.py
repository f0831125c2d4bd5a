"""Everything that a fitted model consists of."""

from dataclasses import dataclass, replace

import numpy as np

from pcid_fast import _checks
from pcid_fast._features import Featurizer
from pcid_fast._model.decoders import Decoder
from pcid_fast._model.diagnostics import LevelDiagnostics
from pcid_fast._model.dynamics import Dynamics, Plan, TransitionCounts
from pcid_fast._model.verdict import Verdict
from pcid_fast._terms import Terms
from pcid_fast._types import Array, Doubles, Features, Indices

EXAMPLES_PER_STATE = 16
_EXAMPLE_VALUES = 1 << 23


def examples_room(width: int, n_states: int) -> int:
    """How many observations can be kept of each of so many states. It may be none."""
    return min(_EXAMPLE_VALUES // (width * max(1, n_states)), EXAMPLES_PER_STATE)


@dataclass(frozen=True, eq=False)
class Examples:
    """A few observations of each state at one level."""

    table: Features
    """Several levels may share one."""
    rows: Indices
    states: Indices

    @property
    def features(self) -> Features:
        return self.table[self.rows]

    @classmethod
    def pick(cls, features: Features, states: Indices, horizon: int) -> "Examples":
        order = np.argsort(states, kind="stable")
        order = order[states[order] >= 0]
        rank = np.arange(len(order)) - np.searchsorted(states[order], states[order])
        room = examples_room(features.shape[1], (horizon + 1) * int((rank == 0).sum()))
        chosen = order[rank < max(room, 1)]
        return cls(features[chosen], np.arange(len(chosen)), states[chosen])


@dataclass(frozen=True, eq=False)
class SharedStates:
    """One set of states and one table of transitions, which serve every level."""

    decoder: Decoder
    examples: Examples
    of_level: tuple[Indices, ...]
    """For each level, the shared number of each of its own states."""
    transitions: TransitionCounts
    """All levels' counts together, as those of level 0."""
    rewards: Doubles
    """The mean for each level, state and action. These may still depend on the level."""

    def dynamics(self, start: Doubles, horizon: int) -> Dynamics:
        """`start` is in level 0's own numbers."""
        _, count, n_actions = self.rewards.shape
        _checks.within_memory(
            "The transition tables", horizon * len(self.transitions.keys), "Lower the horizon."
        )
        transitions = self.transitions.spread(np.zeros(horizon, np.int64))
        chances: Array = np.bincount(self.of_level[0], start, count)
        return Dynamics(transitions, chances, [count] * (horizon + 1), n_actions)

    def rewards_over(self, horizon: int) -> Doubles:
        """The last step pays as the last step did, and any added one as the step before that."""
        levels = np.minimum(np.arange(horizon), max(len(self.rewards) - 2, 0))
        levels[-1] = len(self.rewards) - 1
        return self.rewards[levels]


@dataclass(frozen=True, eq=False)
class BestEpisodes:
    """One for each start of a deterministic world. A plan that follows them earns what they did."""

    states: Indices
    """(starts, horizon), in each level's own numbers."""
    actions: Indices
    value: float

    def laid_over(self, plan: Plan, shared: SharedStates | None) -> Plan:
        """Off these episodes' states it stays as it was."""
        assert plan.advantages is not None
        actions, advantages = plan.actions.copy(), plan.advantages.copy()
        for level, (states, played) in enumerate(zip(self.states.T, self.actions.T, strict=True)):
            states = shared.of_level[level][states] if shared else states
            actions[level, 0, states] = played
            chosen = actions[level, 0, states, None] == np.arange(advantages.shape[3])
            advantages[level, 0, states] = chosen - 1
        return Plan(plan.values, actions, advantages)


@dataclass(frozen=True, eq=False)
class Parts:
    algorithm: str
    featurizer: Featurizer
    decoders: tuple[Decoder, ...]
    dynamics: Dynamics
    examples: tuple[Examples, ...]
    diagnostics: tuple[LevelDiagnostics, ...]
    returns: Doubles
    """The reward that each training episode collected, in the order in which they started."""
    steps: int
    verdict: Verdict
    shared: SharedStates | None = None
    prefers_sooner: bool = True
    """How `plan` breaks ties. Files before version 3 take the lowest action, as they always did."""
    best_episodes: BestEpisodes | None = None
    """What `plan` follows, where the model's own shortcuts cannot be trusted."""
    pessimistic: bool = False
    """Whether `plan` discounts what was seldom tried, since no episode has tested it."""
    terms: Terms | None = None

    def named_by(self, source: object) -> "Parts":
        """With the terms of an environment or a log, unless an encoder or a wrapper hides them."""
        terms, own = getattr(source, "_terms", None), self.featurizer
        fits = isinstance(terms, Terms) and terms.fits(own.width, self.dynamics.n_actions)
        return replace(self, terms=terms) if fits and own.encoder is None else self
