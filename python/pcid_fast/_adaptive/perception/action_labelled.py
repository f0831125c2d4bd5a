"""Labels by action prefix, for a deterministic world whose observations often hide its state.

Each state and action has one outcome, so the actions alone label an episode, and clutter adds only
variance to the means. States grow outward from the start, as in ALERGIA.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from pcid_fast._adaptive.episodes import Episodes
from pcid_fast._adaptive.perception.group_means import compared
from pcid_fast._adaptive.perception.learned import Learned
from pcid_fast._adaptive.perception.mixture import search
from pcid_fast._adaptive.perception.mixture.editor import Editor
from pcid_fast._adaptive.settings import Tools
from pcid_fast._adaptive.symbols import Symbols
from pcid_fast._checks import logger
from pcid_fast._kernels import Kernels
from pcid_fast._statistics.visits import packed
from pcid_fast._types import Array, Indices

_TAIL_DOF = 1.0
"""Bounds one frame's odds at 60 to 1. That is enough where nothing slips."""
_MIN_TRIES = 9
"""That decide a pair's outcome. Waiting costs more than a mistake, which a restart undoes."""
_AMPLE_TRIES = 64
"""No pair waits for more. A restart needs this many of each, on average, to be still kept."""
_DEVIATIONS = 2.0
"""Standard errors by which a new state differs from all others. Chance gives one in 300."""
_MIN_SQUARED_SEPARATION = 1.0
"""With many visits, a smaller one is significant and is no state."""


@dataclass(frozen=True, eq=False)
class ActionLabelled(Learned):
    tail_dof: float | None = _TAIL_DOF
    outcomes: Indices = field(kw_only=True)
    """(states, actions): where each pair leads, or −1. What follows a −1 has no label."""

    @classmethod
    def beside(cls, present: Learned, tools: Tools, episodes: Episodes) -> Self:
        """On the same observations and features."""
        unknown = np.full((1, episodes.n_actions), -1)
        new = cls(present.observations, present.mixtures, present.mdp, outcomes=unknown)
        # The second time, the noise is that about these labels' own means.
        return new._grown(tools, episodes, True)._grown(tools, episodes, True)

    @functools.cached_property
    def symbols(self) -> Symbols:
        # The labels are states already, and no overlap of their observations confuses them.
        return replace(super().symbols, provisional=True, error_nats=0.0)

    def _searched(self, tools: Tools, episodes: Episodes, final: bool, n_old: int) -> Self:
        due = search.is_due(self.mixtures[0], search.amount_of_data(self.mdp))
        return self._grown(tools, episodes, restart=due)

    def _grown(self, tools: Tools, episodes: Episodes, restart: bool) -> Self:
        """A restart from one state undoes what was decided from fewer visits."""
        tools.tick()
        editor, outcomes = Editor(self.dataset(tools, episodes), self.mixtures[0]), self.outcomes
        if restart:
            editor.fit_shrunk_noise()
            editor.note(searched=search.amount_of_data(self.mdp))
            all_kept = len(editor.recorded) == len(episodes) + episodes.lengths.sum()
            if (
                all_kept
                or len(editor.recorded) >= _AMPLE_TRIES * outcomes.size
                or len(outcomes) == 1
            ):
                editor.start_again()
                outcomes = np.full((1, episodes.n_actions), -1)
        outcomes, labels = _extended(editor, outcomes)
        logger.debug("Action prefixes show %d states", len(editor))
        new = replace(self, mixtures=(editor.mixture,), outcomes=outcomes)
        return new._with_labels(tools.kernels, episodes, labels)

    def _dispensability(self, kernels: Kernels, episodes: Episodes) -> Callable[[], Array]:
        """A restart needs the latest few observations after every state and action."""
        observations, labels = self.observations, self.mdp.labels

        def later_ones() -> Array:
            kept, pasts = np.s_[observations.first :], np.zeros(observations.rows.shape, np.int64)
            pasts[:, 1:] = packed(labels[kept, :-1], episodes.actions[kept])
            pasts = np.where(observations.rows < 0, -1, pasts).ravel()[::-1]
            return np.where(pasts < 0, len(pasts), kernels.ranks_within(pasts + 1))[::-1]

        return later_ones


def _extended(editor: Editor, outcomes: Indices) -> tuple[Indices, Array]:
    """Decides the outcome of every pair that has enough tries. Also returns all the labels."""
    episodes, stored = editor.data.episodes, editor.data.observations
    while True:
        kept = _followed(outcomes, episodes, stored.first)
        editor.assign(editor.recorded, kept.ravel()[editor.recorded])
        pairs = kept[:, :-1] * np.int64(episodes.n_actions) + episodes.actions[stored.first :]
        undecided = (kept[:, 1:] < 0) & (stored.rows[:, 1:] >= 0) & (pairs >= 0)
        pairs = np.insert(np.where(undecided, pairs, -1), 0, -1, axis=1).ravel()
        tries = np.bincount(pairs + 1, minlength=2)
        # The surest go first, and lead more visits to the others.
        pairs[tries[pairs + 1] < np.clip(tries[1:].max() / 2, _MIN_TRIES, _AMPLE_TRIES)] = -1
        ready, groups = editor.kernels.number_distinct(pairs)
        if not len(ready):
            return outcomes, _followed(outcomes, episodes, 0) if stored.first else kept
        found = _states_of(editor, groups)
        outcomes = np.pad(outcomes, ((0, len(editor) - len(outcomes)), (0, 0)), constant_values=-1)
        outcomes.ravel()[ready] = found


def _followed(outcomes: Indices, episodes: Episodes, first: int) -> Array:
    """The labels of the episodes from `first` on."""
    table = np.append(outcomes, np.full(episodes.n_actions, -1)).astype(np.int16)
    labels = np.zeros((episodes.horizon + 1, len(episodes) - first), np.int16)
    for level, played in enumerate(episodes.actions[first:].T):
        labels[level + 1] = table.take(labels[level] * np.int64(episodes.n_actions) + played)
    return np.where(np.arange(len(labels)) > episodes.lengths[first:, None], -1, labels.T.copy())


def _states_of(editor: Editor, groups: Indices) -> Indices:
    """The state that each group of visits shows. Those that are new are added."""
    visits, n_old = np.flatnonzero(groups >= 0), len(editor)
    table, rows = editor.inputs(visits)
    squares, errors, sizes = compared(editor.kernels, editor.gaussians, table, rows, groups[visits])
    numbers = np.append(np.arange(n_old), np.full(len(sizes), -1))
    found, members = np.empty_like(sizes), list[Indices]()
    for group in np.argsort(-sizes, kind="stable").tolist():
        at_least = squares[group] - _DEVIATIONS * errors[group]
        if (alike := (numbers >= 0) & (at_least < _MIN_SQUARED_SEPARATION)).any():
            found[group] = numbers[np.where(alike, squares[group], np.inf).argmin()]
        else:
            found[group] = numbers[n_old + group] = n_old + len(members)
            members.append(visits[groups[visits] == group])
    if members:
        editor.add(members)
    return found
