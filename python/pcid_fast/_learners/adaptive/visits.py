"""The observations kept at one level, with what came before and after each of them."""

from dataclasses import dataclass

import numpy as np

from pcid_fast._learners.adaptive.explorer import Batch
from pcid_fast._types import Array, Features, Indices

_REWARD_VALUES = 8


@dataclass(frozen=True)
class Evidence:
    """Observations, and numbered cells for their past and their future. Unknown is −1."""

    features: Features
    past: Indices
    """The previous state and action."""
    future: Indices
    """The action, the next state and the reward."""
    future_actions: Indices
    """The action of each cell of the future."""

    @property
    def cells(self) -> tuple[Indices, Indices, Indices]:
        return self.past, self.future, self.future_actions

    def __len__(self) -> int:
        return len(self.past)

    def __getitem__(self, rows: Array) -> "Evidence":
        return Evidence(
            self.features[rows], self.past[rows], self.future[rows], self.future_actions
        )


class Visits:
    def __init__(self, level: int) -> None:
        self._level = level
        self.batches: list[Batch] = []
        self._features: list[Features] = []
        self.size = 0

    def add(self, batch: Batch, features: Features) -> None:
        self.batches.append(batch)
        self._features.append(features.copy())
        self.size += len(features)

    @property
    def features(self) -> Features:
        if len(self._features) > 1:
            self._features = [np.concatenate(self._features)]
        return self._features[0]

    def around(self) -> Batch:
        """The step into this level, unless it is the first, and the step out of it."""
        first = max(self._level - 1, 0)
        steps = self._level + 1 - first
        states, actions = np.full((steps + 1, self.size), -1), np.full((steps, self.size), -1)
        rewards, end = np.zeros((steps, self.size)), 0
        for batch in self.batches:
            columns = slice(end, end := end + batch.states.shape[1])
            taken = min(steps, len(batch.actions) - first)
            states[: taken + 1, columns] = batch.states[first : first + taken + 1]
            actions[:taken, columns] = batch.actions[first : first + taken]
            rewards[:taken, columns] = batch.rewards[first : first + taken]
        return Batch(states, actions, rewards)

    def relabel(self, states: Indices) -> None:
        end = 0
        for batch in self.batches:
            batch.states[self._level] = states[end : (end := end + batch.states.shape[1])]

    def evidence(self, n_actions: int) -> Evidence:
        steps = self.around()
        past = np.full(self.size, -1)
        if self._level > 0:
            past = np.where(steps.states[0] < 0, -1, steps.states[0] * n_actions + steps.actions[0])
        actions, later = steps.actions[-1], steps.states[-1] + 1
        outcomes = later * _REWARD_VALUES + _reward_bins(steps.rewards[-1])
        keys, future = _numbered(np.where(actions < 0, -1, outcomes * n_actions + actions))
        return Evidence(self.features, _numbered(past)[1], future, keys % n_actions)


def _reward_bins(rewards: Array) -> Indices | int:
    if not rewards.any():
        return 0
    edges = np.unique(rewards)
    if len(edges) > _REWARD_VALUES:
        edges = np.quantile(rewards, [0.25, 0.5, 0.75])
    return np.searchsorted(edges, rewards)


def _numbered(keys: Indices) -> tuple[Indices, Indices]:
    """The distinct keys other than −1, and each key's place among them."""
    present = np.bincount(keys + 1) > 0
    present[0] = False
    return np.flatnonzero(present) - 1, (present.cumsum() - 1)[keys + 1]
