"""The verdict on a learner with fixed sample sizes, from the samples that it draws anyway."""

import math
from dataclasses import dataclass, field

import numpy as np

from pcid_fast._model.diagnostics import LevelDiagnostics
from pcid_fast._model.dynamics import Dynamics
from pcid_fast._model.verdict import Verdict
from pcid_fast._statistics import bayes
from pcid_fast._statistics.context import Context
from pcid_fast._statistics.visits import REWARD_VALUES, Cells, reward_ranks
from pcid_fast._types import Array, Doubles, Features, Indices
from pcid_fast._verdict import measurement, neighbours, problems

CHECKED_ROWS = 256
"""Of each level's last steps. Searching them by nearest neighbours takes their number squared."""
_ROUNDING = 1e-11
"""Of a mean of many equal rewards. Anything more is a real difference, however large they are."""
_CHECKED_LEVELS = 8
"""That are searched by nearest neighbours. It is few, since the whole fit is quick."""
_WITHIN_REACH = 0.05
"""The chance of a state that counts toward `smallest_chance`."""
_BLURRED_SHARE = 1 / 3
"""Of the levels. Confusing states at a few costs a plan little, but the losses multiply."""
_MISSED_ODDS = 12.0
"""For one feature to show a missed state. Every fit is tested, and few need a warning."""


@dataclass(frozen=True)
class Step:
    """The last step of a few episodes, with the observations and states on both sides of it."""

    before: Features
    states: Indices
    actions: Indices
    rewards: Doubles
    after: Features
    successors: Indices


@dataclass
class SampleChecks:
    """Gathers evidence level by level. Its random numbers are its own, so it changes no model."""

    context: Context
    horizon: int
    _agreements: dict[int, Doubles] = field(default_factory=dict)
    _missed_level: int | None = None
    _untried_level: int | None = None
    _fewest_visits: float = math.inf

    def check_states(self, level: int, step: Step) -> None:
        """Tests the states at `level` by their past, and those before them by their future."""
        context, known = self.context, np.ones(len(step.states), bool)
        kernels, zeros = context.kernels, np.zeros_like(step.states)
        pairs = step.states * (step.actions.max() + 1) + step.actions
        outcomes = step.successors * REWARD_VALUES + reward_ranks(step.rewards)
        sides = [
            (level - 1, step.before, step.states, pairs, step.actions, outcomes),
            (level, step.after, step.successors, step.successors, zeros, pairs),
        ]
        closely = (level - 1) % math.ceil(self.horizon / _CHECKED_LEVELS) == 0
        for side, (own_level, features, states, peers, groups, keys) in enumerate(sides):
            cells = Cells.of(kernels, peers, keys, known)
            if self._missed_level is None and self._a_feature_tells(features, cells):
                self._missed_level = own_level
            if closely:
                cells = Cells.of(kernels, groups, keys, known)
                table = self._agreements.setdefault(own_level, np.zeros((2, 4)))
                table[side] = neighbours.agreements(context, features, states, [cells])[0]

    def check_visits(self, level: int, visits: Doubles, reach: Doubles, share: float) -> None:
        """Notes the visits to a level's pairs, of which only `share` could show a new state."""
        if self._untried_level is None and not visits[reach >= problems.UNTRIED_CHANCE].all():
            self._untried_level = level
        fewest = visits[reach >= _WITHIN_REACH].min(initial=math.inf)
        self._fewest_visits = min(self._fewest_visits, fewest * share)

    def verdict(
        self, dynamics: Dynamics, figures: list[LevelDiagnostics], episodes: int, sightings: int
    ) -> Verdict:
        remedy, transitions, found = problems.ADAPTIVE_REMEDY, dynamics.transitions, []
        levels = (
            self._missed_level,
            neighbours.first_missed_level(self._agreements),
        )
        if missed := [level for level in levels if level is not None]:
            found.append(problems.too_few_states(min(missed), remedy))
        blurred = [each.level for each in figures if (each.separation or np.inf) < problems.BLURRED]
        if len(blurred) > _BLURRED_SHARE * self.horizon:
            found.append(problems.blurred(blurred, remedy))
        means = transitions.reward_sums / transitions.counts
        moments = [means, transitions.reward_squares / transitions.counts]
        if np.allclose(moments, [[means[0]], [means[0] ** 2]], rtol=_ROUNDING, atol=0):
            found.append(problems.no_reward(episodes, float(means[0]), remedy))
        if self._untried_level is not None:
            found.append(problems.untried(self._untried_level, remedy))
        chance = measurement.smallest_chance(
            self._fewest_visits, sightings, measurement.USUAL_CONFIDENCE
        )
        return Verdict(tuple(found), smallest_chance=chance)

    def _a_feature_tells(self, features: Features, cells: Cells) -> bool:
        """Whether any one feature, cut at its mean, differs between the cells of a group."""
        sides: Array = features
        if features.dtype != np.uint8 or features.max() > 1:
            sides = (features > features.mean(axis=0, dtype=np.float32)).view(np.uint8)
        odds = bayes.log_factors(self.context.kernels, sides.T, cells)
        return bool(odds.max() > _MISSED_ODDS + math.log(len(odds) * self.horizon))
