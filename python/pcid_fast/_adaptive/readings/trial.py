"""What rival readings are compared by."""

import numpy as np

from pcid_fast._adaptive import search
from pcid_fast._adaptive.draft import Draft, Scope
from pcid_fast._adaptive.knowledge import Knowledge
from pcid_fast._adaptive.readings.slices import LEVELS, is_sliced
from pcid_fast._adaptive.review import PASSES, Reviewer
from pcid_fast._statistics import judge
from pcid_fast._types import Array

MARGIN = 1.2
"""The factor by which a rival must say more, since changing loses what has been learned."""
_RETEST_GROWTH = 1.1
"""Within one comparison, only a state that has lost visits to a cut is cut again."""
_AMPLE = 0.3
"""Nats a visit. If the past and the future say this much of the states, no rival is tried."""
_CONFINED = 0.6
"""If this share of the states belong to one level each, so do their looks."""
_CONFINING_LEVELS = 3, 5
"""That must have such states: in the shortest fits, and otherwise. Beside a clock, states seem
confined to the first few levels until exploring has got further."""


class Trial:
    """The present reading, and what the past and the future say of labels at the first levels."""

    def __init__(self, reviewer: Reviewer, known: Knowledge) -> None:
        self.reviewer, self.context, self.known = reviewer, reviewer.context, known
        self.pooled, self.levels = (
            known.emissions.same_numbers,
            range(min(known.horizon + 1, LEVELS)),
        )
        self.folded = any(book.folded for book in known.emissions.books)
        self.kept = known.labels[known.episodes.first_kept :]
        self.present = sum(self.gain(h, self.kept[:, h]) for h in self.levels) if known.noisy else 0
        self.poor = is_sliced(known) or self.present < _AMPLE * len(self.kept) * len(self.levels)
        self._apart: dict[bool, list[Array]] = {}

    def gain(self, level: int, states: Array) -> float:
        places = np.arange(len(states)) * (self.known.horizon + 1) + level
        visits = self.known.episodes.kept_visits(self.known.labels, places)
        return judge.from_neighbours(self.context.kernels, states.ravel(), visits, True)

    def learned_apart(self, folded: bool) -> list[Array]:
        """The states of each of the first levels, from a codebook of its own."""
        if folded not in self._apart:
            self._apart[folded] = [self._learn(level, folded) for level in self.levels]
        return self._apart[folded]

    def gain_apart(self, folded: bool) -> float:
        return sum(map(self.gain, self.levels, self.learned_apart(folded)))

    def afresh(self, level: int | None, folded: bool, states: Array | None = None) -> Draft:
        known = self.known
        return search.afresh(
            Scope(self.context, known.episodes, known.labels, level), folded, states
        )

    def _learn(self, level: int, folded: bool) -> Array:
        self.reviewer.tick()
        draft = self.afresh(level, folded)
        for _ in range(PASSES):
            count = len(draft)
            search.thoroughly(draft, "linear", _RETEST_GROWTH)
            if len(draft) == count:
                break
        return draft.book.states[..., 0]


def states_recur(known: Knowledge) -> bool:
    """False if most states belong to one level, as when each level has its own looks."""
    table = known.state_counts
    shares = table / table.sum(axis=0).clip(1)
    # Without shared transitions, sharing looks between two or three levels gains little.
    homes = np.clip(len(table) / 3, 1.5, 3) if known.eras.any() else 1.5
    confined = np.square(shares).sum(axis=0) * homes > 1
    needed = np.clip(known.horizon, *_CONFINING_LEVELS)
    return len(np.unique(table.argmax(axis=0)[confined])) < needed or confined.mean() < _CONFINED
