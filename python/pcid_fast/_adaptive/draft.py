"""A working copy of one codebook, whose visits can be moved between states."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pcid_fast._adaptive.emissions.gaussians import Gaussians
from pcid_fast._adaptive.emissions.learned import SURE_LEAD, Codebook
from pcid_fast._adaptive.emissions.noise import fit_noise, shrunk_noise
from pcid_fast._adaptive.episodes import Episodes
from pcid_fast._adaptive.proposers import sharpening
from pcid_fast._kernels.filtering import OUT_OF_REACH
from pcid_fast._model.embeddings import Embedding
from pcid_fast._model.filtering import CANDIDATES, Candidates
from pcid_fast._statistics.context import Context
from pcid_fast._statistics.visits import Stakes, Visits, packed
from pcid_fast._types import Array, Features, Indices, Singles

VISITS_TO_KNOW = 32
"""Of one transition. No test reads more, so a search's cost does not grow with the episodes."""
_LEAST_SAMPLE = 1500, 4000
"""Visits, for one level and for all. It is also the most for each state."""
_MOST_SAMPLE = 60_000
"""Bounds a search's time with thousands of transitions."""
_MOST_SAMPLE_VALUES = 1 << 24
"""Bounds a sample's residuals to 64 MiB. Cutting them takes several copies."""
_MOSTLY = 0.4
"""Of a pair's visits. Clutter that hides a state more often than this cannot be told from one."""
_FIRST_CUT_EFFORT = 8
"""Times the sample for the first cut of all, which has no known past to help it."""


@dataclass(frozen=True)
class Scope:
    """What a codebook is revised from."""

    context: Context
    episodes: Episodes
    labels: Array
    """They give each visit's past and future."""
    level: int | None
    """None for a codebook of all levels."""
    levels_differ: bool = False
    effort: int = 1
    """Times the usual sample."""
    stakes: Stakes | None = None

    @property
    def looks(self) -> Array:
        looks = self.episodes.looks
        return looks if self.level is None else looks[:, self.level : self.level + 1]


def _hidden(scope: Scope, book: Codebook) -> Array:
    """Marks the visits whose looks the filter overruled, where that is the exception.

    Where it is the rule after some state and action, they show a state that is not yet known.
    """
    labels, actions = (
        each[scope.episodes.first_kept :] for each in (scope.labels, scope.episodes.actions)
    )
    overruled = (labels >= 0) & ((labels != book.states[..., 0]) | (book.scores[..., 0] < 0))
    pasts = np.insert(packed(labels[:, :-1], actions), 0, 0, axis=1).ravel()
    shares = np.bincount(pasts, overruled.ravel()) / np.bincount(pasts).clip(1)
    return overruled.ravel() & (shares[pasts] < _MOSTLY)


class Draft:
    """Visits are numbered as the rows of the codebook's candidates are."""

    def __init__(self, scope: Scope, book: Codebook, gave_the_labels: bool = True) -> None:
        self.scope, self.kernels, self.notes = scope, scope.context.kernels, book
        self.gave_the_labels = gave_the_labels
        self.gaussians = book.gaussians
        self.states, self.scores = (e.reshape(-1, CANDIDATES) for e in (book.states, book.scores))
        self.relabelled = False
        self.successors = np.arange(len(book))
        """The number that each state has now, or −1: the book's own, then any that were tried."""
        self._looks, self._first_count = scope.looks.ravel(), len(book)
        self._hidden = _hidden(scope, book) if book.bounded and not book.traced else None

    @classmethod
    def of_guesses(cls, scope: Scope, folded: bool, states: Array | None) -> "Draft":
        """With one state, or with `states` for some of the visits. It has no sums yet."""
        first = np.where(scope.looks < 0, -1, 0 if states is None else states).astype(np.int32)
        count, guesses = max(int(first.max()) + 1, 1), first[..., None].repeat(CANDIDATES, axis=2)
        zeros, scores = np.zeros(count, np.int64), -(guesses < 0).astype(np.float32)
        book = Codebook(Gaussians.empty(count, 0), guesses, scores, folded)
        book = replace(book, cut_at=zeros, examined_at=zeros[:, None])
        return cls(scope, book, gave_the_labels=False)

    def __len__(self) -> int:
        return len(self.gaussians)

    @property
    def book(self) -> Codebook:
        states, scores = (e.reshape(self.notes.states.shape) for e in (self.states, self.scores))
        return replace(self.notes, gaussians=self.gaussians, states=states, scores=scores)

    @property
    def renamed(self) -> Indices:
        """The number that each of the book's states has now, or −1."""
        return self.successors[: self._first_count]

    @property
    def renumbered(self) -> bool:
        """Whether the states are other ones than the book's."""
        return not np.array_equal(self.renamed, np.arange(len(self)))

    def note(self, **changes: Any) -> None:
        self.notes = replace(self.notes, **changes)

    # Reading visits.

    @functools.cached_property
    def recorded(self) -> Indices:
        return np.flatnonzero(self._looks >= 0)

    @property
    def most_rows(self) -> int:
        return _MOST_SAMPLE_VALUES // self.scope.episodes.table.shape[1]

    @functools.cached_property
    def sample(self) -> Indices:
        own = self.untaught(np.flatnonzero(self.states[:, 0] >= 0))
        return own[self._spread_evenly(lambda: self.visits(own), len(own))]

    @functools.cached_property
    def forgotten(self) -> Visits:
        """A sample of the visits whose observations are no longer kept, in the book's states."""
        episodes, levels = self.scope.episodes, np.arange(self.scope.episodes.horizon + 1)
        own = levels if self.scope.level is None else levels[self.scope.level, None]
        stride = 1 + episodes.first_kept * len(own) // self._looks.size
        places = (np.arange(0, episodes.first_kept, stride)[:, None] * len(levels) + own).ravel()
        visits = episodes.visits(self.scope.labels, places[self.scope.labels.take(places) >= 0])
        return visits[self._spread_evenly(lambda: visits, len(visits))]

    def latest_of(self, states: Indices) -> Indices:
        """The latest visits to each of a few states."""
        own = self.untaught(np.flatnonzero(np.isin(self.states[:, 0], states)))[::-1]
        ranks = self.kernels.ranks_within(self.states[own, 0].astype(np.int64))
        return own[ranks < _LEAST_SAMPLE[0]][::-1]

    def leads(self, own: Indices) -> Singles:
        """In log likelihood, over the second candidate if that is another state."""
        states, scores = self.states.take(own, axis=0), self.scores.take(own, axis=0)
        return np.where(states[:, 0] == states[:, 1], np.inf, scores[:, 0] - scores[:, 1])

    def in_doubt(self) -> Indices:
        """The visits that better means or a better noise could label otherwise."""
        own = self.recorded
        return own[(self.leads(own) < OUT_OF_REACH) | (self.scores[own, 0] < 0)]

    def untaught(self, own: Indices) -> Indices:
        """Those that tests may read: not a regressor's own, nor those that hid their state."""
        lesson, own = self.notes.lesson, own if self._hidden is None else own[~self._hidden[own]]
        return own[~lesson.drew_on(self._episode_numbers(own))] if lesson else own

    def rows(self, own: Indices) -> Indices:
        return self._looks[own].astype(np.int64)

    def inputs(self, own: Indices) -> tuple[Features, Indices]:
        return self.gaussians.inputs(self.kernels, self.scope.episodes.table, self.rows(own))

    def visits(self, own: Indices) -> Visits:
        """Their own states are those that they look most like, whatever came before or after."""
        episodes, level = self.scope.episodes, self.scope.level
        places = own if level is None else own * (episodes.horizon + 1) + level
        visits = episodes.kept_visits(self.scope.labels, places)
        return replace(
            visits, states=self.states[own, 0].astype(np.int64), stakes=self.scope.stakes
        )

    def count_by_level(self, own: Indices) -> Indices:
        """(states, its levels)."""
        shape = len(self), self.scope.looks.shape[1]
        keys = self.states[own, 0] * np.int64(shape[1]) + own % shape[1]
        return np.bincount(keys[keys >= 0], minlength=math.prod(shape)).reshape(shape)

    # Changing states.

    def add(self, members: list[Indices]) -> None:
        """Makes a state of each group of visits."""
        count, new = len(self), len(self) + np.arange(len(members))
        self._regroup(np.arange(count), count + len(members))
        self.successors = np.append(self.successors, new)
        self.assign(np.concatenate(members), np.repeat(new, list(map(len, members))))
        self._drop_empty()

    def start_again(self) -> None:
        """With one state that has no visits yet. The noise stays."""
        self._regroup(np.full(len(self), -1), 1)
        self._own_candidates()
        self.states[:] = -1

    def join(self, targets: Indices) -> Indices | None:
        """Joins each state to its target. Returns their new numbers, unless nothing changes."""
        if (targets == np.arange(len(targets))).all():
            return None
        # Groups are numbered by their first members, so that older states keep their numbers.
        _, firsts, groups = np.unique(targets, return_index=True, return_inverse=True)
        numbers = np.argsort(np.argsort(firsts))[groups]
        self._regroup(numbers, len(firsts))
        return numbers

    def reassign(self, own: Indices, neighbours: Callable[[], Visits] | None = None) -> int:
        """Finds the candidates of some visits afresh. Returns how many changed their state."""
        found = self._candidates(own)
        if neighbours and (found.scores[:, 0] - found.scores[:, 1] < SURE_LEAD).any():
            by_level = self.scope.levels_differ
            found.states[:, 0] = sharpening.likeliest(self.kernels, found, neighbours(), by_level)
        moved = self.assign(own, found.states[:, 0])
        self.states[own], self.scores[own] = found
        self._drop_empty()
        return moved

    def give_to_nearest(self, own: Indices) -> None:
        """By their looks alone, however rare a state is. Their candidates are left out of date."""
        found = self._candidates(own)
        self.assign(own, found.states[np.arange(len(own)), found.scores.argmax(axis=1)])
        self._drop_empty()

    def fit_noise(self, keep_residuals: bool = False) -> Singles:
        """Returns the sample's residuals, in the noise's scales, if they are to be kept."""
        own = self.sample[self.states[self.sample, 0] >= 0]
        if not len(own):
            return np.zeros((0, 0), np.float32)
        states, folds = self.states[own, 0].astype(np.int64), self._episode_numbers(own)
        if self.notes.traced:
            table, rows = self.inputs(own)
            noise, residuals = shrunk_noise(
                self.scope.context, table[rows], states, self.gaussians.means
            )
            self.gaussians = replace(self.gaussians, noise=noise)
            return residuals
        noise, residuals = fit_noise(
            self.scope.context,
            *self.inputs(own),
            states,
            self.gaussians.means,
            folds,
            keep_residuals,
        )
        self.gaussians = replace(self.gaussians, noise=noise)
        return residuals

    def read_through(self, body: Embedding | None) -> None:
        """Starts the sums again in other features, from the kept visits."""
        table, own = self.scope.episodes.table, np.flatnonzero(self.states[:, 0] >= 0)
        width = body(self.kernels, table[:1]).shape[1] if body else table.shape[1]
        self.gaussians, states = Gaussians.empty(len(self), width, body), self.states[own, 0]
        self._move(own, np.full_like(states, -1), states)
        self.note(drift=None)
        self._drop_empty()

    def _candidates(self, own: Indices) -> Candidates:
        # Checking guesses takes a comparison of every two states.
        guessing = len(own) > 2 * len(self) and not self.notes.bounded
        guesses = self.states[own, 0].astype(np.int64) if guessing else None
        table = self.scope.episodes.table
        return self.gaussians.candidates(self.kernels, table, self.rows(own), guesses)

    def _spread_evenly(self, visits: Callable[[], Visits], count: int) -> Indices:
        scope = self.scope
        effort = _FIRST_CUT_EFFORT if len(self) == 1 and (scope.level or 0) <= 1 else scope.effort
        least, each = effort * _LEAST_SAMPLE[scope.level is None], effort * VISITS_TO_KNOW
        most = min(_MOST_SAMPLE, self.most_rows, least * len(self))
        if count <= min(least, most):
            return np.arange(count)
        return visits().spread_evenly(scope.context, scope.levels_differ, least, each, most)

    def _drop_empty(self) -> None:
        present = self.gaussians.counts > 0
        if present.any() and not present.all():
            self._regroup(np.where(present, present.cumsum() - 1, -1), int(present.sum()))

    def _regroup(self, targets: Indices, count: int) -> None:
        """Gives every state a new number, or −1. New states have not been searched."""
        names = np.append(targets, -1)
        self.gaussians = self.gaussians.regrouped(targets, count)
        self.successors = names[self.successors]
        self.note(settled=False)
        if count < len(targets):
            self._own_candidates()
            np.take(names.astype(np.int32), np.minimum(self.states, len(targets)), out=self.states)
        for name in ("cut_at", "examined_at"):
            old = getattr(self.notes, name)
            new = np.zeros((count + 1, *old.shape[1:]), np.int64)
            np.maximum.at(new, targets, old)
            self.note(**{name: new[:-1]})

    def assign(self, own: Indices, states: Array) -> int:
        self._own_candidates()
        moving = np.flatnonzero(self.states[own, 0] != states)
        own, states = own[moving], states[moving]
        if len(own):
            self._move(own, self.states[own, 0], states)
            self.states[own, 0] = states
        return len(own)

    def _move(self, own: Indices, sources: Array, targets: Array) -> None:
        table, numbers = self.scope.episodes.table, self._episode_numbers(own)
        self.gaussians = self.gaussians.moved(
            self.kernels, table, self.rows(own), numbers, sources, targets
        )

    def _own_candidates(self) -> None:
        if not self.relabelled:
            self.states, self.scores, self.relabelled = self.states.copy(), self.scores.copy(), True

    def _episode_numbers(self, own: Indices) -> Indices:
        return self.scope.episodes.first_kept + own // self.scope.looks.shape[1]
