"""Compares ways of learning symbols, by what the past and the future say of their labels.

Likelihood would not do, since it prefers whatever models the distractors.
"""

import functools
from dataclasses import dataclass, replace

import numpy as np

from pcid_fast._adaptive.episodes import Episodes
from pcid_fast._adaptive.growth import LastRun
from pcid_fast._adaptive.mdp import CountedMDP
from pcid_fast._adaptive.perception.learned import Learned
from pcid_fast._adaptive.perception.mixture import refinement, search
from pcid_fast._adaptive.perception.mixture.editor import Dataset, Editor
from pcid_fast._adaptive.perception.mixture.mixture import Mixture
from pcid_fast._adaptive.settings import Tools
from pcid_fast._statistics import bayes
from pcid_fast._types import Array

MARGIN = 1.2
"""The factor by which a rival must say more, since changing loses what has been learned."""
MANY_SYMBOLS = 24
"""A mixture with more has enough known pasts to find the rest by itself."""
_LEVELS = 4
"""Rivals are compared on the first levels, which have the best known pasts."""
_PASSES = 4
"""Of searching, for a rival at one level."""
_AMPLE_NATS = 0.3
"""A visit. If the past and the future say this much of the symbols, they need no rival."""
_PATIENCE = 600
"""Episodes in which one mixture may only be lagging. Waiting costs less than untying wrongly."""
_MAX_UNTIED_SLICES = 30
"""With more, each level would only slice the same continuum again."""
_CONFINED_SHARE = 0.6
"""If this share of the symbols belong to one level each, they do not recur."""
_CONFINING_LEVELS = 5
"""That must have such symbols. Beside a clock, the first few seem to until exploring gets on."""
_MIN_CONFINING_LEVELS = 3
"""The same for the shortest horizons."""


@dataclass(frozen=True, eq=False)
class Comparison:
    tools: Tools
    episodes: Episodes
    present: Learned
    continuous: bool
    """Whether the present symbols seem to be slices of a continuum."""
    size_before: float
    """The most symbols that a level had at the last comparison."""

    @property
    def absolute(self) -> bool:
        return self.present.mixtures[0].absolute

    @functools.cached_property
    def data(self) -> Dataset:
        return self.present.dataset(self.tools, self.episodes)

    @functools.cached_property
    def gain(self) -> float:
        return self._gain(self.data.labels[self.data.observations.first :])

    def favours_absolute_values(self) -> bool:
        if self.absolute or self.tools.regressor != "linear" or not self._is_poor:
            return False
        if self.continuous:
            return True
        gain, best = self._gain(self._absolute_apart), max(self.gain, self._gain(self._plain_apart))
        if gain > MARGIN * best:
            # A second search may find by luck what plain features can tell too.
            plain = [
                search.start(replace(self.data, level=level), False, own[:, None]).labels
                for level, own in enumerate(self._absolute_apart.T)
            ]
            best = max(best, self._gain(np.hstack(plain)))
        return bayes.accepts("add absolute values", gain, to_beat=MARGIN * best)

    def favours_levels_apart(self) -> bool:
        mdp, recur = self.present.mdp, symbols_span_levels(self.present.mdp)
        if recur and self.continuous and self.absolute and mdp.width > _MAX_UNTIED_SLICES:
            return False
        if self._recurs and not self._is_poor and not (self._keeps_growing and mdp.n_tables > 1):
            return False
        # Symbols that do not recur gain nothing from one mixture, so to do about as well is enough.
        bar = self.gain * (MARGIN if self._recurs else 1 / MARGIN**2)
        return bayes.accepts("give each level a mixture", self._gain(self._apart), to_beat=bar)

    def with_the_levels_symbols(self) -> Mixture | None:
        """The one mixture with what the first levels found apart, if they mostly found the same."""
        if not self._recurs or self._keeps_growing:
            return None
        groups, (mixture,) = [], self.present.mixtures
        for level, own in enumerate(self._apart.T):
            smaller = np.argsort(np.bincount(own[own >= 0]), kind="stable")[:-1]
            groups += [
                np.flatnonzero(own == e) * (self.episodes.horizon + 1) + level for e in smaller
            ]
        refinement.try_states(editor := Editor(self.data, mixture), groups, thorough=True)
        if MARGIN * (len(editor) - len(mixture)) >= max(len(groups), _LEVELS - 1):
            return None
        gain, bar = self._gain(self._apart), MARGIN * self._gain(editor.labels)
        if len(self.episodes) >= _PATIENCE and bayes.accepts("still untie", gain, to_beat=bar):
            return None
        return editor.mixture

    @property
    def _recurs(self) -> bool:
        return symbols_span_levels(self.present.mdp) and not self.continuous

    @property
    def _keeps_growing(self) -> bool:
        return self.present.mdp.width > max(MANY_SYMBOLS, MARGIN * self.size_before)

    @property
    def _is_poor(self) -> bool:
        visits = len(self.data.observations.rows) * len(self._levels)
        return self.continuous or self.gain < _AMPLE_NATS * visits

    @property
    def _levels(self) -> range:
        return range(min(self.episodes.horizon + 1, _LEVELS))

    @property
    def _apart(self) -> Array:
        return self._absolute_apart if self.absolute else self._plain_apart

    @functools.cached_property
    def _plain_apart(self) -> Array:
        return np.hstack([self._learned_alone(level, False) for level in self._levels])

    @functools.cached_property
    def _absolute_apart(self) -> Array:
        return np.hstack([self._learned_alone(level, True) for level in self._levels])

    def _learned_alone(self, level: int, absolute: bool) -> Array:
        self.tools.tick()
        editor = search.start(replace(self.data, level=level, levels_differ=False), absolute)
        for _ in range(_PASSES):
            count = len(editor)
            search.thoroughly(editor, "linear", LastRun(len(self.episodes)))
            if len(editor) == count:
                break
        return editor.labels

    def _gain(self, labels: Array) -> float:
        """Of the kept episodes' labels, at the first levels."""
        starts, kernels = np.arange(len(labels)) * (self.episodes.horizon + 1), self.tools.kernels
        return sum(
            bayes.from_neighbours(kernels, labels[:, level], self.data.visits(starts + level), True)
            for level in self._levels
        )


def symbols_span_levels(mdp: CountedMDP) -> bool:
    """False if most belong to one level, as when each level has observations of its own."""
    table = mdp.state_counts
    effective_levels = 1 / np.square(table / table.sum(axis=0).clip(1)).sum(axis=0).clip(1e-9)
    # Without tied transitions, sharing a symbol between two or three levels gains little.
    confined = effective_levels < (np.clip(len(table) / 3, 1.5, 3) if mdp.n_tables > 1 else 1.5)
    needed = np.clip(mdp.horizon, _MIN_CONFINING_LEVELS, _CONFINING_LEVELS)
    homes = np.unique(table.argmax(axis=0)[confined])
    return bool(len(homes) < needed or confined.mean() < _CONFINED_SHARE)
