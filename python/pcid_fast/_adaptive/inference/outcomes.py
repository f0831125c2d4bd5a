"""What the kinds of inference compete to predict: the next symbol, and the reward's class."""

from dataclasses import dataclass

import numpy as np

from pcid_fast._adaptive.episodes import Episodes
from pcid_fast._kernels import Kernels
from pcid_fast._statistics.bayes import THRESHOLD
from pcid_fast._statistics.visits import REWARD_VALUES, packed
from pcid_fast._types import Array, Doubles, Indices

PRIOR = 0.5
"""Made-up visits, by which a state leans toward what its symbol usually does."""


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Each array has an entry for each step whose two symbols are known."""

    kernels: Kernels
    known: Array
    """(episodes, horizon): which steps those are."""
    levels: Indices
    pairs: Indices
    """A number for the symbol and the action."""
    moves: Indices
    """The same with the next symbol too."""
    classes: Indices
    """Of the reward, among those of its move, or −1 if it says nothing of the state."""

    @classmethod
    def of(cls, kernels: Kernels, episodes: Episodes, labels: Array) -> "Outcomes":
        known = (labels[:, :-1] >= 0) & (labels[:, 1:] >= 0)
        levels, rewards = np.nonzero(known)[1], episodes.rewards[known].astype(np.float64)
        pairs = _numbered(kernels, labels[:, :-1][known], episodes.actions[known])
        moves = _numbered(kernels, pairs, labels[:, 1:][known])
        return cls(kernels, known, levels, pairs, moves, _classes(kernels, rewards, moves, levels))

    def evidence(self, states: Array, *priors: float) -> float:
        """The log marginal likelihood if these are the states, under the best of some priors."""
        states, paid = states[self.known], self.classes >= 0
        questions = (
            (states, self.pairs, self.moves),
            (states[paid], self.moves[paid], self.classes[paid]),
        )
        return sum(max(self._log_marginals(*each, priors or (PRIOR,))) for each in questions)

    def _log_marginals(
        self, states: Array, groups: Indices, outcomes: Indices, priors: tuple[float, ...]
    ) -> list[float]:
        """Dirichlet-multinomial, for each state in each group, about the group's own shares."""
        from scipy.special import gammaln  # Slow to import.

        kinds = _numbered(self.kernels, groups, outcomes)
        cells, rows = (_numbered(self.kernels, states, each) for each in (kinds, groups))
        counts, tries = np.bincount(cells), np.bincount(rows)
        shares = np.zeros(len(counts))
        shares[cells] = np.bincount(kinds)[kinds] / np.bincount(groups)[groups]
        return [
            float(
                (gammaln(counts + prior * shares) - gammaln(prior * shares)).sum()
                - (gammaln(tries + prior) - gammaln(prior)).sum()
            )
            for prior in priors
        ]


def _classes(kernels: Kernels, rewards: Doubles, moves: Indices, levels: Indices) -> Indices:
    """A move's few amounts are its classes, and many are cut in two. No scale is assumed.

    What the level alone settles, such as a prize that decays or comes last, must make no states.
    """
    if not len(rewards) or not np.ptp(rewards):
        return np.full(len(rewards), -1)
    ranks = np.searchsorted(np.unique(rewards), rewards)
    amounts, cells = (_numbered(kernels, moves, each) for each in (ranks, levels))
    in_move, in_cell = (_distinct_within(kernels, each, ranks)[each] for each in (moves, cells))
    mixed, most = in_cell > 1, np.zeros(moves.max() + 1, np.int64)
    np.maximum.at(most, moves, in_cell)
    sums, sizes = (np.bincount(moves[mixed], each, len(most)) for each in (rewards[mixed], None))
    lowest = np.full(len(most), len(rewards))
    np.minimum.at(lowest, moves, amounts)
    few = (in_move <= REWARD_VALUES) & (in_move == most[moves])
    classes = np.where(few, amounts - lowest[moves], rewards > (sums / sizes.clip(1))[moves])
    kinds = _numbered(kernels, moves, classes)
    surprise = np.bincount(cells, np.log(np.bincount(moves)[moves] / np.bincount(kinds)[kinds]))
    settled = ~mixed & (surprise[cells] > THRESHOLD)
    return np.where(settled | (most[moves] == 1), -1, classes)


def _distinct_within(kernels: Kernels, groups: Indices, values: Indices) -> Indices:
    stride = values.max() + 1
    return np.bincount(kernels.number_distinct(groups * stride + values)[0] // stride)


def _numbered(kernels: Kernels, *columns: Array) -> Indices:
    """In the order of the columns' values."""
    return kernels.number_distinct(packed(*columns))[1]
