"""What the loop asks of any kind of inference.

To add a kind, subclass `Challenger` as a frozen dataclass in a file of its own, and list it in
`choosing.CHALLENGERS`. A checkpoint stores its fields by their annotations.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Self

from pcid_fast._adaptive.episodes import Episodes
from pcid_fast._adaptive.graph import TransitionGraph
from pcid_fast._adaptive.mdp import CountedMDP
from pcid_fast._adaptive.settings import Tools
from pcid_fast._adaptive.symbols import Symbols
from pcid_fast._model.decoders import Decoder
from pcid_fast._model.filtering import Candidates, Filter
from pcid_fast._types import Indices

SymbolDecoders = Callable[[Indices], list[Decoder]]
"""Perception's decoders: one for each row, which gives each symbol a number, or −1."""


class Inference(ABC):
    """It is never changed: a method returns a new one."""

    mdp: CountedMDP
    """The state of every stored visit, and the counts between those states. Plans are made on it."""

    @abstractmethod
    def symbols_of(self, level: int) -> Indices:
        """The symbol that each state shows."""

    @abstractmethod
    def track(self, belief: Filter, seen: Candidates) -> Candidates:
        """The states that running episodes could be in, from the symbols that they could show."""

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

    def min_episodes(self, epsilon: float) -> float:
        """Before which its states may seem complete when they are not."""
        return 0


class Challenger(Inference):
    """A kind that takes over when the symbols alone are not the states."""

    evidence: float
    """The log Bayes factor in its favour, against taking each symbol for a state."""

    @classmethod
    @abstractmethod
    def proposed(
        cls, tools: Tools, symbols: Symbols, episodes: Episodes, table: CountedMDP
    ) -> Self | None:
        """Fitted to the episodes, or None if they do not call for it. `table` is of the symbols."""

    @abstractmethod
    def updated(self, tools: Tools, symbols: Symbols, episodes: Episodes) -> Self | None:
        """After each batch. With None it gives way to the symbols again."""
