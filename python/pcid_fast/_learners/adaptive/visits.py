"""The observations kept at one level, with what came before and after each of them."""

from dataclasses import dataclass

import numpy as np

from pcid_fast._learners.adaptive.explorer import Batch
from pcid_fast._learners.learner import Tools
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

    def __getitem__(self, rows: Indices) -> "Evidence":
        return Evidence(
            self.features.take(rows, axis=0),
            self.past[rows],
            self.future[rows],
            self.future_actions,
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
        first, last = max(self._level - 1, 0), self._level + 1
        return Batch(
            np.concatenate([b.states[first : last + 1] for b in self.batches], 1, dtype=np.int64),
            np.concatenate([b.actions[first:last] for b in self.batches], 1, dtype=np.int64),
            np.concatenate([b.rewards[first:last] for b in self.batches], 1),
        )

    def relabel(self, states: Indices) -> None:
        end = 0
        for batch in self.batches:
            batch.states[self._level] = states[end : (end := end + batch.states.shape[1])]

    def evidence(self, tools: Tools) -> Evidence:
        steps, n_actions = self.around(), tools.sampler.n_actions
        # An unknown state gives a negative pair, since the action is below n_actions.
        pairs = steps.states[0] * n_actions + steps.actions[0]
        past = tools.kernels.number_distinct(pairs)[1] if self._level else np.full(self.size, -1)
        actions, later = steps.actions[-1], steps.states[-1] + 1
        outcomes = later * _REWARD_VALUES + _reward_bins(steps.rewards[-1])
        keys = np.where(actions < 0, -1, outcomes * n_actions + actions)
        distinct, future = tools.kernels.number_distinct(keys)
        return Evidence(self.features, past, future, distinct % n_actions)


def _reward_bins(rewards: Array) -> Indices | int:
    if not rewards.any():
        return 0
    edges = np.unique(rewards)
    if len(edges) > _REWARD_VALUES:
        edges = np.quantile(rewards, [0.25, 0.5, 0.75])
    return np.searchsorted(edges, rewards)
