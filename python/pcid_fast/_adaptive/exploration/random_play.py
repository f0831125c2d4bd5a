"""Uniformly random actions, which no false model can mislead."""

from dataclasses import dataclass

from pcid_fast._adaptive.exploration.protocol import Request, Situation
from pcid_fast._statistics.context import Context
from pcid_fast._types import Indices


@dataclass(frozen=True, eq=False)
class RandomPlay:
    context: Context
    situation: Situation

    @property
    def satisfied(self) -> bool:
        return True

    def request(self, fewest: int, most: int) -> Request:
        mdp = self.situation.mdp

        def act(level: int, states: Indices, planned: Indices) -> Indices:
            return self.context.rng.integers(mdp.n_actions, size=len(states))

        return Request.scripted(fewest, mdp.horizon, mdp.n_actions, act)
