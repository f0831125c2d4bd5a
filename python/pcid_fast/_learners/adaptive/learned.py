"""Explores level by level when states have to be inferred from noisy observations."""

import contextlib
import math

import numpy as np

from pcid_fast._learners.adaptive import needs
from pcid_fast._learners.adaptive.archive import Archive
from pcid_fast._learners.adaptive.explorer import LOOKAHEAD, Explorer, OutOfEpisodesError
from pcid_fast._learners.adaptive.levels import Levels
from pcid_fast._learners.adaptive.search import Finding, GiveUpError, Search
from pcid_fast._learners.adaptive.visits import Visits

_PILOT_EPISODES = 200
_FEWEST_VISITS = 3
_FEWEST_FOR_A_LEVEL = 240
_MOST_ROUNDS = 7
_STEADY = 0.15
"""Among many states, a few rare ones come and go however much is collected."""
_BLURRED_SEPARATION = 3.3


class LearnedSearch(Search):
    def __init__(self, explorer: Explorer, max_states: int) -> None:
        super().__init__(explorer)
        self._archive = Archive(explorer)
        self.levels = Levels(explorer, self._archive, max_states)
        self._visited: set[int] = set()
        self._unsettled: set[int] = set()
        explorer.restart([None] * (explorer.horizon + 1), self._archive.observe)

    def pilot(self) -> list[Visits]:
        """A first look at the first levels, with random actions."""
        explorer, depth = self.explorer, min(self.explorer.horizon, LOOKAHEAD + 1)
        no_policy = explorer.dynamics.cover(explorer.tools.kernels, 0)
        no_preference = np.zeros((depth, 1, explorer.tools.sampler.n_actions))
        with contextlib.suppress(OutOfEpisodesError):  # The search will find that out for itself.
            explorer.run(no_policy, np.zeros(_PILOT_EPISODES, np.int64), no_preference)
        return self._archive.visits[: depth + 1]

    def run(self) -> None:
        explorer, level = self.explorer, 0
        self.levels.examine(0)
        self._require_few_states(0)
        while level < explorer.horizon:
            self._settle(level)
            self.advance(level + 1)
            level = self.levels.audit(level + 1)
            self._archive.free_memory(level)
            if level == explorer.horizon:
                needs.polish(explorer)
                level = self.levels.audit(level)

    def findings(self) -> list[Finding]:
        levels = self.levels
        return [
            Finding(
                levels[h].decoder,
                self._archive.examples(h),
                levels[h].separation,
                levels.is_reusing(h),
            )
            for h in range(self.explorer.horizon + 1)
        ]

    def faults(self) -> dict[int, str]:
        blurred = {
            level: "states that behave differently look too much alike"
            for level, own in enumerate(self.levels)
            if own.blurred or (own.separation or math.inf) < _BLURRED_SEPARATION
        }
        crowded = {
            level: f"there are more than max_states={self.levels.max_states} states"
            for level, own in enumerate(self.levels)
            if own.crowded
        }
        unsettled = dict.fromkeys(self._unsettled, "new states kept appearing as the data grew")
        continuous = {
            level: "the state seems to be continuous"
            for level, own in enumerate(self.levels)
            if own.is_continuum
        }
        return blurred | unsettled | continuous | crowded

    def _settle(self, level: int) -> None:
        """Tries a level's pairs until both its states and the next level's stop changing."""
        levels, visits = self.levels, self._visits_if_reusing(level)
        self._unsettled.discard(level + 1)
        for _ in range(_MOST_ROUNDS):
            spent = self.explorer.fill(level, visits, LOOKAHEAD)
            if not spent and level in self._visited:
                break
            self._visited.discard(level)
            before = len(levels[level + 1].classes)
            levels.examine(level + 1)
            drift = abs(len(levels[level + 1].classes) - before)
            changed = drift > _STEADY * before and not levels.is_reusing(level + 1)
            # Only now that the next states are known can this level be tested against its future.
            changed |= levels.examine(level)
            self._require_few_states(level)
            self._require_few_states(level + 1)
            enough = self._visits_to_trust(level)
            if not changed and visits >= enough:
                break
            growth = 1 if levels.is_reusing(level + 1) else 1.4
            visits = max(min(enough, 3 * visits), growth * visits)
        else:
            self._unsettled.add(level + 1)
            if level in self._unsettled:
                raise GiveUpError
        self._visited.add(level)

    def _require_few_states(self, level: int) -> None:
        if self.levels[level].crowded or self.levels[level].is_continuum:
            raise GiveUpError

    def _visits_if_reusing(self, level: int) -> float:
        """The more levels a codebook has served, the less it takes to believe in it again."""
        epsilon, shared = self.explorer.epsilon, self.levels[level].shared
        surprise = needs.visits_against_surprise(self.explorer.dynamics, epsilon)
        floor = max(_FEWEST_VISITS, 0.5 / epsilon) + surprise
        return round(max(floor, 2 / epsilon / math.sqrt(len(shared.members) if shared else 1)))

    def _visits_to_trust(self, level: int) -> float:
        """How many visits to each pair it takes to believe that no state has been missed."""
        levels, dynamics = self.levels, self.explorer.dynamics
        before, after = dynamics.n_states[level : level + 2]
        # A missed split is silent and fatal, and a drop in the number of states is its symptom.
        dropped = after < (1 - _STEADY) * before
        if levels.is_reusing(level + 1):
            return self._visits_if_reusing(level) * (4 if dropped else 1)
        pairs = before * dynamics.n_actions
        visits = max(2.5 / self.explorer.epsilon, _FEWEST_FOR_A_LEVEL / pairs)
        if after > 1 and not dropped and not levels[level + 1].blurred:
            return visits
        width = self.explorer.tools.sampler.featurizer.width
        thorough = max(3 * visits, min(10 * width, 4000) / pairs)
        single_before = dynamics.n_states[1 : level + 1].count(1) if after == 1 else 0
        return max(visits, thorough / math.sqrt(1 + single_before))
