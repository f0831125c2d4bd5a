"""All that a fit holds between two rounds. It is replaced, never changed."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pcid_fast._adaptive.exploration.protocol import Situation
from pcid_fast._adaptive.history import History
from pcid_fast._adaptive.inference.choosing import InferenceChoice
from pcid_fast._adaptive.mdp import CountedMDP
from pcid_fast._adaptive.observations import Observations
from pcid_fast._adaptive.perception.choosing import PerceptionChoice
from pcid_fast._adaptive.settings import Settings, Tools
from pcid_fast._adaptive.symbols import Symbols

_TARGET_ODDS = 4
"""It gives the first try 1.7 standard errors, which chance passes one time in twenty."""
_DISCOVERY = 1.03
"""The growth that counts as a discovery. Less may be a few wrong labels."""
_RETRIES = 2
"""How often the verdict may double the episodes, before the fit warns instead."""
_MAX_RETRIED = 200.0
"""Over ε². If so many episodes have not mended a fault, twice as many seldom do."""


@dataclass(frozen=True)
class Progress:
    """A field that ends in `_at` counts stored episodes."""

    rounds: int = 0
    level: int = 0
    """The levels before this one have had the visits that they first needed."""
    discoveries: int = 0
    discovered_at: int = 0
    retries: int = 0
    """How often the verdict has sent it back to work."""
    retried_at: int = 0
    matched_by_blind_play: bool = False
    target_tries: int = 0
    target_missed_at: int = 0
    """When a plan last fell short of `target_return`, plus the episodes that showed it."""

    def having_found(self, discoveries: int, episodes: int) -> "Progress":
        # A count that has halved is of other states, which were learned anew.
        if self.discoveries / 2 <= discoveries <= _DISCOVERY * self.discoveries:
            return self
        return replace(self, discoveries=discoveries, discovered_at=episodes)


@dataclass(frozen=True)
class Ending:
    reason: str
    """done, logged, budget, time, target, crowded or continuous."""
    checked: bool = False
    """Whether the slow tests, whose findings follow, were made."""
    missed_level: int | None = None
    past_predicts: str = ""


@dataclass(frozen=True, eq=False)
class State:
    history: History
    perception: PerceptionChoice
    inference: InferenceChoice
    progress: Progress = field(default_factory=Progress)
    ending: Ending | None = None

    @classmethod
    def start(cls, tools: Tools, history: History, stored: Observations | None = None) -> "State":
        stored = stored or Observations.none(history.episodes.horizon)
        perception = PerceptionChoice.start(tools, history.episodes, stored)
        inference = InferenceChoice.start(tools, perception.current.symbols, history.episodes)
        return cls(history, perception, inference)

    @property
    def symbols(self) -> Symbols:
        return self.perception.current.symbols

    @property
    def mdp(self) -> CountedMDP:
        return self.inference.current.mdp

    @property
    def best_episodes_value(self) -> float:
        """Of repeating the best episode from each start, if the world is deterministic."""
        episodes, labels = self.history.episodes, self.mdp.labels
        best = episodes.best_by_start(labels)
        return float(np.dot(self.mdp.own.start[labels[best, 0]], episodes.returns[best]))

    def inferred(self, tools: Tools, final: bool) -> "State":
        """With the states brought up to date with the symbols."""
        episodes, perception = self.history.episodes, self.perception.current

        def is_complete() -> bool:
            return perception.missed_level(tools, episodes) is None

        flags = final, self.progress.retries > 0 or self.progress.matched_by_blind_play
        inference = self.inference.updated(tools, self.symbols, episodes, *flags, is_complete)
        progress = self.progress.having_found(inference.discoveries, len(episodes))
        return replace(self, inference=inference, progress=progress)

    def meets_target(self, settings: Settings) -> bool:
        """Whether the measured plan does. Each try needs a wider margin, against luck."""
        returns, tries = self.history.measured, max(self.progress.target_tries, 1)
        deviations = math.sqrt(2 * math.log(_TARGET_ODDS * tries))
        return settings.is_met_by(returns.mean() - deviations * returns.std() / len(returns) ** 0.5)

    def may_retry(self, settings: Settings) -> bool:
        affordable = len(self.history.episodes) < _MAX_RETRIED / settings.epsilon**2
        return affordable and self.progress.retries < _RETRIES

    def situation(self, settings: Settings) -> Situation:
        """What exploration is given. A retry doubles the episodes."""
        inference, progress = self.inference.current, self.progress
        return Situation(
            inference.mdp,
            self.history.episodes.actions,
            settings.epsilon,
            settings.confidence,
            self.symbols.min_support,
            inference.graph,
            progress.discovered_at,
            2 * progress.retried_at,
            progress.matched_by_blind_play,
            inference.emissions,
        )

    def noting(self, **changes: Any) -> "State":
        return replace(self, progress=replace(self.progress, **changes))
