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
        labels, actions = labels[::stride], actions[::stride]
        places = np.flatnonzero((labels[:, :-1] >= 0) & (labels[:, 1:] >= 0))
        episodes = places // actions.shape[1]
        levels, states = places - episodes * actions.shape[1], places + episodes
        previous = np.where(levels > 0, actions.take(places - 1), -1)
        columns = labels.take(states), actions.take(places), labels.take(states + 1), previous
        return cls(episodes * stride, levels, *(each.astype(np.int64) for each in columns))

    def __getitem__(self, chosen: Array) -> "Steps":
        return Steps(*(getattr(self, each.name)[chosen] for each in fields(self)))

    @property
    def triples(self) -> Indices:
        """A number for each level, state and action."""
        return Tally.keys_of(self.levels, self.states, self.actions)
