"""What the kinds that learn their symbols share: Gaussian mixtures, and their labels' counts."""

import functools
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pcid_fast._adaptive.episodes import Episodes
from pcid_fast._adaptive.growth import LastRun
from pcid_fast._adaptive.mdp import CountedMDP
from pcid_fast._adaptive.observations import Observations
from pcid_fast._adaptive.perception.missed import level_with_missed_states
from pcid_fast._adaptive.perception.mixture.editor import Dataset
from pcid_fast._adaptive.perception.mixture.mixture import Mixture
from pcid_fast._adaptive.perception.mixture.surprises import FOLDS
from pcid_fast._adaptive.perception.protocol import Expected, Perception
from pcid_fast._adaptive.settings import Tools
from pcid_fast._adaptive.symbols import Symbols
from pcid_fast._checks import logger
from pcid_fast._features import not_finite
from pcid_fast._kernels import Kernels
from pcid_fast._model import filtering
from pcid_fast._model.decoders import Decoder
from pcid_fast._model.filtering import Candidates
from pcid_fast._statistics.context import Context
from pcid_fast._types import Array, Features, Indices, Singles

_ERROR_NATS = 0.1
"""What wrong labels seem to predict of each step, when about one in fifty is wrong."""
_PASSES = 4
"""Of searching, while each finds more. Then new episodes help more than another pass."""
_FINAL_PASSES = 64
"""The same before a stop. A corridor yields only one state a pass."""
_FINAL_EFFORT = 3
"""Times the usual sample, before a stop, when a missed state would be missed for good."""
_MISLEADING_SHARE = 0.005
"""Of the observations. If the filter overrules fewer, a policy can do without it."""


@dataclass(frozen=True, eq=False)
class Learned(Perception):
    observations: Observations
    mixtures: tuple[Mixture, ...]
    """One for all levels, or one for each."""
    mdp: CountedMDP
    """Between symbols. It gives the search pasts and futures, and the filter its prior."""
    tail_dof: float | None = None
    revised_at: int = 0
    """The episodes that the last search saw."""

    @classmethod
    def of(
        cls,
        tools: Tools,
        episodes: Episodes,
        observations: Observations,
        mixtures: tuple[Mixture, ...],
        **fields: Any,
    ) -> Self:
        """With labels from these mixtures, and then with whatever more a search finds."""
        mdp = CountedMDP.empty(episodes, tools.settings.stationary, len(mixtures) == 1)
        new = cls(observations, mixtures, mdp, **fields)
        labels = np.full((len(episodes), episodes.horizon + 1), -1, np.int16)
        actions = episodes.actions[observations.first :]
        labels[observations.first :] = filtering.labels_of(tools.kernels, None, new._seen, actions)
        return new._with_labels(tools.kernels, episodes, labels).revised(tools, episodes, False)

    @abstractmethod
    def _searched(self, tools: Tools, episodes: Episodes, final: bool, n_old: int) -> Self:
        """After one pass of searching. Symbols from `n_old` on were found by the pass before."""

    @property
    def size(self) -> int:
        return sum(map(len, self.mixtures))

    @functools.cached_property
    def symbols(self) -> Symbols:
        return Symbols(
            self.mdp.labels,
            self.mdp.n_states,
            source=type(self).__name__,
            same_numbers=self.mdp.same_numbers,
            provisional=self.size == 1 or not all(each.settled for each in self.mixtures),
            min_support=FOLDS + 1,
            error_nats=_ERROR_NATS,
            tail_dof=self.tail_dof,
            candidates=self._seen.states,
            scores=self._seen.scores,
            counted=self.mdp,
        )

    def candidates(
        self, kernels: Kernels, level: int, features: Features, rows: Array, expected: Expected
    ) -> Candidates:
        gaussians = self._at(level).gaussians
        # A guess hides the other candidates, which tempering needs.
        guesses = expected() if gaussians.likes_guesses and not self.tail_dof else None
        return gaussians.candidates(kernels, features, np.arange(len(features)), guesses)

    def plus(
        self, kernels: Kernels, episodes: Episodes, observations: Observations, seen: Candidates
    ) -> Self:
        old = self.mdp.labels
        labels = np.vstack([old, self._smoothed(kernels, seen, episodes.actions[len(old) :])])
        grown = [
            mixture.plus(kernels, observations, seen, self._levels(index))
            for index, mixture in enumerate(self.mixtures)
        ]
        new = replace(self, observations=observations, mixtures=tuple(grown))
        return new._with_labels(kernels, episodes, labels)

    def within_memory(self, kernels: Kernels, episodes: Episodes) -> Self:
        kept = self.observations.within_memory(self._dispensability(kernels, episodes))
        if kept is self.observations:
            return self
        rows = (kept.rows[:, self._levels(at)] for at in range(len(self.mixtures)))
        return replace(
            self, observations=kept, mixtures=tuple(map(Mixture.of_kept, self.mixtures, rows))
        )

    def revised(self, tools: Tools, episodes: Episodes, final: bool) -> Self:
        """Searches until a pass finds no more symbols."""
        new, n_old = self, self.size
        if final:
            new = replace(
                self, mixtures=tuple(replace(e, searched=LastRun()) for e in self.mixtures)
            )
        new = new._retied(tools.kernels)
        for _ in range(_FINAL_PASSES if final else _PASSES):
            before = new.size
            try:
                new = new._searched(tools, episodes, final, n_old)
            except FloatingPointError:
                raise not_finite(self.observations.table[:0], None) from None
            new = replace(new._retied(tools.kernels, final), revised_at=len(episodes))
            if new.size <= before or new.mdp.crowded_level(tools.settings.state_limit) is not None:
                break
            logger.debug("Up to %d symbols after %d episodes", new.mdp.width, len(episodes))
            n_old = before
        return new

    def decoders(self, numbers: Indices) -> list[Decoder]:
        pooling, tail_dof = self.observations.pooling, self.tail_dof
        return [self._at(at).decoder(own, pooling, tail_dof) for at, own in enumerate(numbers)]

    def separations(self, level: int) -> Singles:
        return self._at(level).gaussians.separations

    def missed_level(self, context: Context, episodes: Episodes) -> int | None:
        delayed = self.mdp.delayed_rewards(episodes)
        return level_with_missed_states(replace(self.dataset(context, episodes), delayed=delayed))

    @property
    def misleads(self) -> bool:
        labels, alone = self.mdp.labels[self.observations.first :], self._seen.states[..., 0]
        known = (labels >= 0) & (alone >= 0)
        overruled = np.count_nonzero((alone != labels) & known)
        return bool(self.tail_dof or overruled > _MISLEADING_SHARE * np.count_nonzero(known))

    def dataset(self, context: Context, episodes: Episodes, final: bool = False) -> Dataset:
        return Dataset(
            context,
            episodes,
            self.observations,
            self.mdp.labels,
            levels_differ=self.mdp.levels_differ,
            effort=_FINAL_EFFORT if final else 1,
        )

    def _dispensability(self, kernels: Kernels, episodes: Episodes) -> Callable[[], Array] | None:
        """Ranks the observations to drop when memory is full. By default the oldest go first."""
        return None

    def _retied(self, kernels: Kernels, now: bool = False) -> Self:
        return replace(self, mdp=self.mdp.retied(kernels, _ERROR_NATS, now))

    def _with_labels(self, kernels: Kernels, episodes: Episodes, labels: Array) -> Self:
        sizes = tuple(map(len, self.mixtures)) * (labels.shape[1] // len(self.mixtures))
        return replace(self, mdp=self.mdp.relabelled(kernels, episodes, labels, sizes))

    def _smoothed(self, kernels: Kernels, seen: Candidates, actions: Array) -> Array:
        prior = self.mdp.pooled
        if self.tail_dof:
            seen = filtering.tempered(kernels, prior, seen, actions, self.tail_dof)
        return filtering.labels_of(kernels, prior, seen, actions)

    @functools.cached_property
    def _seen(self) -> Candidates:
        if len(self.mixtures) == 1:
            return self.mixtures[0].candidates
        return Candidates(*map(np.hstack, zip(*(e.candidates for e in self.mixtures), strict=True)))

    def _at(self, level: int) -> Mixture:
        return self.mixtures[level % len(self.mixtures)]

    def _levels(self, index: int) -> slice:
        return slice(index, None, len(self.mixtures))
