"""A working copy of a mixture, whose visits can be moved between states."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pcid_fast._adaptive.episodes import Episodes
from pcid_fast._adaptive.observations import Observations
from pcid_fast._adaptive.perception.mixture import neighbours, noise
from pcid_fast._adaptive.perception.mixture.gaussians import Gaussians
from pcid_fast._adaptive.perception.mixture.mixture import Mixture
from pcid_fast._adaptive.symbols import SURE_LEAD
from pcid_fast._kernels.filtering import OUT_OF_REACH
from pcid_fast._model.embeddings import Embedding
from pcid_fast._model.filtering import CANDIDATES, Candidates
from pcid_fast._statistics.context import Context
from pcid_fast._statistics.visits import DelayedRewards, Visits
from pcid_fast._types import Array, Features, Indices, Singles

VISITS_PER_TRANSITION = 32
"""No test reads more, so the cost of a search does not grow with the episodes."""
_LEVEL_SAMPLE = 1500
"""The least visits in one level's sample, and the most for each of its states."""
_POOLED_SAMPLE = 4000
"""The same for a mixture of all levels."""
_MAX_SAMPLE = 60_000
"""Bounds the time of a search with thousands of transitions."""
_MAX_SAMPLE_VALUES = 1 << 24
"""Bounds a sample's residuals to 64 MiB. Splitting them takes several copies."""
_FIRST_SPLIT_EFFORT = 8
"""Times the usual sample for the first split of all, which has no known past to help it."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """What a mixture is revised from."""

    context: Context
    episodes: Episodes
    observations: Observations
    labels: Array
    """Of all episodes. They give each visit its past and its future."""
    level: int | None = None
    """None for a mixture of all levels."""
    levels_differ: bool = False
    """Whether the level itself says something of the past and the future."""
    effort: int = 1
    """Times the usual sample."""
    delayed: DelayedRewards | None = None
    occluded: Array | None = None
    """Marks the kept visits whose observations hid their state, if any do."""

    @classmethod
    def unlabelled(cls, context: Context, episodes: Episodes, stored: Observations) -> "Dataset":
        labels = np.full((len(episodes), episodes.horizon + 1), -1, np.int16)
        return cls(context, episodes, stored, labels)

    @property
    def rows(self) -> Array:
        rows = self.observations.rows
        return rows if self.level is None else rows[:, self.level : self.level + 1]

    def visits(self, places: Indices) -> Visits:
        """At some places among the kept observations of all levels."""
        visits = self.episodes.visits(self.labels, places + self.observations.first_place)
        return replace(visits, delayed=self.delayed)


class Editor:
    """A visit is an index into `data.rows`, flattened. Only the editor itself is ever changed."""

    def __init__(self, data: Dataset, mixture: Mixture, made_the_labels: bool = True) -> None:
        self.data, self.kernels, self.gaussians = data, data.context.kernels, mixture.gaussians
        self.states, self.scores = (each.reshape(-1, CANDIDATES) for each in mixture.candidates)
        self.notes = mixture
        """The mixture's other fields, as they are now."""
        self.made_the_labels = made_the_labels
        self.relabelled = False
        self.numbers = np.arange(len(mixture))
        """The number that each state has now, or −1: the mixture's own, then those tried."""
        self._rows, self._n_given = data.rows.ravel(), len(mixture)

    @classmethod
    def of_labels(cls, data: Dataset, absolute: bool, labels: Array | None) -> "Editor":
        """With one state, or with `labels` for some of the visits. It has no means yet."""
        first = np.where(data.rows < 0, -1, 0 if labels is None else labels).astype(np.int32)
        count, states = max(int(first.max()) + 1, 1), first[..., None].repeat(CANDIDATES, axis=2)
        scores = -(states < 0).astype(np.float32)
        return cls(data, Mixture(Gaussians.empty(count, 0), states, scores, absolute), False)

    def __len__(self) -> int:
        return len(self.gaussians)

    @property
    def mixture(self) -> Mixture:
        states, scores = (e.reshape(self.notes.states.shape) for e in (self.states, self.scores))
        return replace(self.notes, gaussians=self.gaussians, states=states, scores=scores)

    @property
    def labels(self) -> Array:
        return self.mixture.labels

    @property
    def renamed(self) -> Indices:
        """The number that each of the given mixture's states has now, or −1."""
        return self.numbers[: self._n_given]

    @property
    def renumbered(self) -> bool:
        """Whether the states are other ones than the given mixture's."""
        return not np.array_equal(self.renamed, np.arange(len(self)))

    def note(self, **changes: Any) -> None:
        self.notes = replace(self.notes, **changes)

    # Reading visits

    @functools.cached_property
    def recorded(self) -> Indices:
        return np.flatnonzero(self._rows >= 0)

    @property
    def max_rows(self) -> int:
        return _MAX_SAMPLE_VALUES // self.data.observations.table.shape[1]

    @functools.cached_property
    def sample(self) -> Indices:
        own = self.held_out(np.flatnonzero(self.states[:, 0] >= 0))
        return own[self._spread_evenly(lambda: self.visits(own), len(own))]

    @functools.cached_property
    def dropped(self) -> Visits:
        """A sample of the visits whose observations are no longer kept, with their old labels."""
        data, first = self.data, self.data.observations.first
        levels = np.arange(data.episodes.horizon + 1)
        own = levels if data.level is None else levels[data.level, None]
        stride = 1 + first * len(own) // self._rows.size
        places = (np.arange(0, first, stride)[:, None] * len(levels) + own).ravel()
        visits = data.episodes.visits(data.labels, places[data.labels.take(places) >= 0])
        return visits[self._spread_evenly(lambda: visits, len(visits))]

    def some_of(self, states: Indices) -> Indices:
        """Random visits to each of a few states."""
        own = self.held_out(np.flatnonzero(np.isin(self.states[:, 0], states)))
        own = self.data.context.rng.permutation(own)
        ranks = self.kernels.ranks_within(self.states[own, 0].astype(np.int64))
        return np.sort(own[ranks < _LEVEL_SAMPLE])

    def leads(self, own: Indices) -> Singles:
        """In log likelihood, over the second candidate if that is another state."""
        states, scores = self.states.take(own, axis=0), self.scores.take(own, axis=0)
        return np.where(states[:, 0] == states[:, 1], np.inf, scores[:, 0] - scores[:, 1])

    def in_doubt(self) -> Indices:
        """The visits that better means or a better noise could label otherwise."""
        own = self.recorded
        return own[(self.leads(own) < OUT_OF_REACH) | (self.scores[own, 0] < 0)]

    def held_out(self, own: Indices) -> Indices:
        """Those that a test may read: not what a regressor was trained on, nor occluded frames."""
        trained, occluded = self.notes.training_set, self.data.occluded
        own = own if occluded is None else own[~occluded[own]]
        return own[~trained.drew_on(self._episodes_of(own))] if trained else own

    def rows(self, own: Indices) -> Indices:
        return self._rows[own].astype(np.int64)

    def inputs(self, own: Indices) -> tuple[Features, Indices]:
        return self.gaussians.inputs(self.kernels, self.data.observations.table, self.rows(own))

    def visits(self, own: Indices) -> Visits:
        """Their states are the editor's, and their neighbours' are still the data set's."""
        level, levels = self.data.level, self.data.episodes.horizon + 1
        visits = self.data.visits(own if level is None else own * levels + level)
        return replace(visits, states=self.states[own, 0].astype(np.int64))

    def count_by_level(self, own: Indices) -> Indices:
        """(states, its levels)."""
        shape = len(self), self.data.rows.shape[1]
        keys = self.states[own, 0] * np.int64(shape[1]) + own % shape[1]
        return np.bincount(keys[keys >= 0], minlength=math.prod(shape)).reshape(shape)

    # Changing states

    def add(self, members: list[Indices]) -> None:
        """Makes a state of each group of visits."""
        count, new = len(self), len(self) + np.arange(len(members))
        self._regroup(np.arange(count), count + len(members))
        self.numbers = np.append(self.numbers, new)
        self.assign(np.concatenate(members), np.repeat(new, list(map(len, members))))
        self._drop_empty()

    def start_again(self) -> None:
        """With one state that has no visits yet. The noise stays."""
        self._regroup(np.full(len(self), -1), 1)
        self._copy_on_write()
        self.states[:] = -1

    def merge(self, targets: Indices) -> Indices | None:
        """Joins each state to its target. Returns their new numbers, unless nothing changes."""
        if (targets == np.arange(len(targets))).all():
            return None
        # Groups are numbered by their first members, so that older states keep their numbers.
        _, firsts, groups = np.unique(targets, return_index=True, return_inverse=True)
        numbers = np.argsort(np.argsort(firsts))[groups]
        self._regroup(numbers, len(firsts))
        return numbers

    def assign(self, own: Indices, states: Array) -> int:
        """Returns how many changed their state."""
        self._copy_on_write()
        moving = np.flatnonzero(self.states[own, 0] != states)
        own, states = own[moving], states[moving]
        if len(own):
            self._move(own, self.states[own, 0], states)
            self.states[own, 0] = states
        return len(own)

    def reassign(self, own: Indices, contexts: Callable[[], Visits] | None = None) -> int:
        """Finds the candidates of some visits afresh. Those in doubt may go by their contexts."""
        found = self._candidates(own)
        if contexts and (found.scores[:, 0] - found.scores[:, 1] < SURE_LEAD).any():
            by_level = self.data.levels_differ
            found.states[:, 0] = neighbours.likeliest(self.kernels, found, contexts(), by_level)
        moved = self.assign(own, found.states[:, 0])
        self.states[own], self.scores[own] = found
        self._drop_empty()
        return moved

    def assign_to_nearest(self, own: Indices) -> None:
        """However rare a state is. Their other candidates are left out of date."""
        found = self._candidates(own)
        self.assign(own, found.states[np.arange(len(own)), found.scores.argmax(axis=1)])
        self._drop_empty()

    # Changing the noise and the features

    def fit_noise(self, keep_residuals: bool = False) -> Singles:
        """Returns the sample's residuals, in the noise's scales, if they are to be kept."""
        if not len(own := self.sample[self.states[self.sample, 0] >= 0]):
            return np.zeros((0, 0), np.float32)
        states, folds = self.states[own, 0].astype(np.int64), self._episodes_of(own)
        fitted, residuals = noise.fit_noise(
            self.data.context,
            *self.inputs(own),
            states,
            self.gaussians.means,
            folds,
            keep_residuals,
        )
        self.gaussians = replace(self.gaussians, noise=fitted)
        return residuals

    def fit_shrunk_noise(self) -> None:
        if len(own := self.sample[self.states[self.sample, 0] >= 0]):
            (table, rows), states = self.inputs(own), self.states[own, 0].astype(np.int64)
            fitted = noise.shrunk_noise(
                self.data.context, table[rows], states, self.gaussians.means
            )
            self.gaussians = replace(self.gaussians, noise=fitted)

    def read_through(self, body: Embedding | None) -> None:
        """Finds the means again in other features, from the kept visits."""
        table, own = self.data.observations.table, np.flatnonzero(self.states[:, 0] >= 0)
        width = body(self.kernels, table[:1]).shape[1] if body else table.shape[1]
        self.gaussians, states = Gaussians.empty(len(self), width, body), self.states[own, 0]
        self._move(own, np.full_like(states, -1), states)
        self.note(drift=None)
        self._drop_empty()

    def _candidates(self, own: Indices) -> Candidates:
        # Checking guesses takes a comparison of every two states.
        guessing = len(own) > 2 * len(self) and self.data.occluded is None
        guesses = self.states[own, 0].astype(np.int64) if guessing else None
        table = self.data.observations.table
        return self.gaussians.candidates(self.kernels, table, self.rows(own), guesses)

    def _spread_evenly(self, visits: Callable[[], Visits], count: int) -> Indices:
        data = self.data
        effort = _FIRST_SPLIT_EFFORT if len(self) == 1 and (data.level or 0) <= 1 else data.effort
        least = effort * (_POOLED_SAMPLE if data.level is None else _LEVEL_SAMPLE)
        each, most = (
            effort * VISITS_PER_TRANSITION,
            min(_MAX_SAMPLE, self.max_rows, least * len(self)),
        )
        if count <= min(least, most):
            return np.arange(count)
        return visits().spread_evenly(data.context, data.levels_differ, least, each, most)

    def _drop_empty(self) -> None:
        present = self.gaussians.counts > 0
        if present.any() and not present.all():
            self._regroup(np.where(present, present.cumsum() - 1, -1), int(present.sum()))

    def _regroup(self, targets: Indices, count: int) -> None:
        """Gives every state a new number, or −1."""
        names = np.append(targets, -1)
        self.gaussians, self.numbers = self.gaussians.regrouped(targets, count), names[self.numbers]
        if count < len(targets):
            self._copy_on_write()
            np.take(names.astype(np.int32), np.minimum(self.states, len(targets)), out=self.states)

    def _move(self, own: Indices, sources: Array, targets: Array) -> None:
        table, episodes = self.data.observations.table, self._episodes_of(own)
        self.gaussians = self.gaussians.moved(
            self.kernels, table, self.rows(own), episodes, sources, targets
        )

    def _copy_on_write(self) -> None:
        if not self.relabelled:
            self.states, self.scores, self.relabelled = self.states.copy(), self.scores.copy(), True

    def _episodes_of(self, own: Indices) -> Indices:
        return self.data.observations.first + own // self.data.rows.shape[1]
