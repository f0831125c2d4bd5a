"""What an explorer is given, and what it asks for."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pcid_fast._adaptive.graph import TransitionGraph
from pcid_fast._adaptive.mdp import CountedMDP
from pcid_fast._model.dynamics import Dynamics, Plan, TransitionCounts
from pcid_fast._model.filtering import Divert
from pcid_fast._types import Array, Indices


@dataclass(frozen=True, eq=False)
class Situation:
    mdp: CountedMDP
    actions: Array
    """Of the episodes so far."""
    epsilon: float
    confidence: float | None = None
    min_support: int = 1
    """How often a new state must turn up to be noticed."""
    graph: TransitionGraph | None = None
    discovered_at: int = 0
    """The episodes when something new was last found."""
    min_episodes: float = 0
    """That others ask for, whatever exploration itself needs."""
    matched_by_blind_play: bool = False
    """Whether the plan, when last measured, was no better."""
    emissions: Indices | None = None
    """The symbol of each state, if the states are hidden."""


@dataclass(frozen=True, eq=False)
class Request:
    """Episodes follow the plan's tasks in turn."""

    episodes: int
    plan: Plan
    prior: Dynamics
    """The counts by which the filter follows them."""
    divert: Divert | None = None
    """May play other actions than the plan's."""
    level: int | None = None
    """The first level that is short of visits, if that is what the batch is for."""

    @classmethod
    def scripted(cls, episodes: int, horizon: int, n_actions: int, script: Divert) -> "Request":
        """The script chooses every action."""
        advantages = np.zeros((horizon, 1, 0, n_actions), np.float32)
        plan = Plan(np.zeros((1, 0)), np.zeros((horizon, 1, 0)), advantages)
        prior = Dynamics(TransitionCounts(), np.ones(1), [1] * (horizon + 1), n_actions)
        return cls(episodes, plan, prior, script)


class Explorer(Protocol):
    @property
    def satisfied(self) -> bool:
        """Whether it lacks nothing. It can still make good use of spare episodes."""

    def request(self, fewest: int, most: int) -> Request:
        """For a number of episodes within these bounds."""
