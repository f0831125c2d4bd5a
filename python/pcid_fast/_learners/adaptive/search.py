"""What the two ways of finding states have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from pcid_fast._learners.adaptive.explorer import Explorer
from pcid_fast._model.decoders import Discriminant
from pcid_fast._model.lookup import Lookup
from pcid_fast._model.parts import Examples


class GiveUpError(Exception):
    """The environment does not behave like a block MDP with few states."""


@dataclass(frozen=True)
class Finding:
    """What is known of one level. It has no decoder if the search stopped before it."""

    decoder: Discriminant | Lookup | None
    examples: Examples
    separation: float | None
    reused: bool


class Search(ABC):
    def __init__(self, explorer: Explorer) -> None:
        self.explorer = explorer
        self.frontier = 0
        """Every level up to this one has been learned."""

    @abstractmethod
    def run(self) -> None: ...

    @abstractmethod
    def findings(self) -> list[Finding]: ...

    def faults(self) -> dict[int, str]:
        """What is wrong with some levels, each as the end of a sentence."""
        return {}

    def advance(self, level: int) -> None:
        self.frontier = max(self.frontier, level)
        self.explorer.tools.progress(self.frontier, self.explorer.tools.sampler.episodes)
