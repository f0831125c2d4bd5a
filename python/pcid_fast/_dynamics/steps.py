"""Single steps of decoded episodes, for questions that counts by level cannot answer."""

from dataclasses import dataclass, fields

import numpy as np

from pcid_fast._model.dynamics import Tally
from pcid_fast._types import Array, Indices


@dataclass(frozen=True)
class Steps:
    """Each array has an entry for each step whose state and next state are sure."""

    episodes: Indices
    levels: Indices
    states: Indices
    actions: Indices
    successors: Indices
    previous_actions: Indices
    """−1 at level 0."""

    @classmethod
    def of(cls, labels: Array, actions: Array, most: int) -> "Steps":
        """About `most` of them, from evenly spaced episodes."""
        stride = 1 + actions.size // most
        sure = labels[::stride] >= 0
        episodes, levels = np.nonzero(sure[:, :-1] & sure[:, 1:])
        episodes *= stride
        columns = labels[episodes, levels], actions[episodes, levels], labels[episodes, levels + 1]
        previous = np.where(levels > 0, actions[episodes, levels - 1], -1)
        return cls(episodes, levels, *(each.astype(np.int64) for each in (*columns, previous)))

    def __getitem__(self, chosen: Array) -> "Steps":
        return Steps(*(getattr(self, each.name)[chosen] for each in fields(self)))

    @property
    def triples(self) -> Indices:
        """A number for each level, state and action."""
        return Tally.keys_of(self.levels, self.states, self.actions)
