"""What the loop asks of any kind of inference.

To add a kind, subclass `Challenger` as a frozen dataclass in a file of its own, and list it in
`choosing.CHALLENGERS`. A checkpoint stores its fields by their annotations.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Self

import numpy as np

from pcid_fast._adaptive.graph import TransitionGraph
from pcid_fast._adaptive.inference.sample import Sample
from pcid_fast._adaptive.mdp import CountedMDP
from pcid_fast._adaptive.settings import Tools
from pcid_fast._kernels import Kernels
from pcid_fast._model.decoders import Decoder
from pcid_fast._model.dynamics import Dynamics
from pcid_fast._model.filtering import Candidates, Filter
from pcid_fast._types import Indices

PROOF = 1e30
"""Evidence that no other kind need be fitted to challenge."""

SymbolDecoders = Callable[[Indices], list[Decoder]]
"""Perception's decoders: one for each row, which gives each symbol a number, or −1."""


class Inference(ABC):
    """It is never changed: a method returns a new one."""

    mdp: CountedMDP
    """The state of every stored visit, and the counts between them. Plans are made on it."""

    @abstractmethod
    def symbols_of(self, level: int) -> Indices:
        """The symbol that each state shows."""

    def tracker(self, kernels: Kernels, prior: Dynamics, tasks: Indices) -> Filter:
        """Follows a batch of running episodes."""
        return Filter(kernels, prior, tasks)

    def track(self, belief: Filter, seen: Candidates) -> Candidates:
        """What that filter is shown, given the symbols that the episodes could show."""
        return seen

    @abstractmethod
    def decoders(self, of_symbols: SymbolDecoders, numbers: Indices) -> list[Decoder]:
        """For a model. Each row gives each state its number at that level, or −1. One more row
        than there are levels is for the decoder that all levels share."""

    @property
    def n_found(self) -> int:
        """The states that it has found, of which the MDP may hold only some."""
        return self.mdp.width

    @property
    def discoveries(self) -> int | None:
        """A count that grows while exploring finds more, if the symbols' own does not show that."""
        return None

    @property
    def graph(self) -> TransitionGraph | None:
        """If fixed sequences of actions lead to its states."""
        return None

    @property
    def emissions(self) -> Indices | None:
        """The symbol of each state, if the states stay hidden, so that plans need beliefs."""
        return None


class Challenger(Inference):
    """A kind that takes over when the symbols alone are not the states."""

    evidence: float
    """The log Bayes factor in its favour, as `Sample.evidence_for` gives it."""

    @classmethod
    @abstractmethod
    def proposed(cls, tools: Tools, sample: Sample, before: "Challenger | None") -> Self | None:
        """Fitted to the sample, or None if that does not call for it.

        `before` is the last that this kind proposed, for fewer episodes.
        """

    @abstractmethod
    def updated(self, tools: Tools, sample: Sample) -> Self | None:
        """After each batch. With None it gives way to the symbols again."""


def commonest_states(mdp: CountedMDP, shown: Indices, numbers: Indices) -> list[Indices]:
    """For each row of `numbers`, the state that each symbol is taken for without a history."""
    counts, found = mdp.state_counts, []
    for level, own in enumerate(numbers):
        rising = np.lexsort((counts.sum(axis=0), counts[level : level + 1].sum(axis=0)))
        rising, guesses = rising[own[rising] >= 0], np.zeros(shown.max() + 1, np.int64)
        guesses[shown[rising]] = own[rising]
        found.append(guesses)
    return found
