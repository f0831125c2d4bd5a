"""What the loop asks of any kind of perception."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Self

from pcid_fast._adaptive.episodes import Episodes
from pcid_fast._adaptive.observations import Observations
from pcid_fast._adaptive.settings import Tools
from pcid_fast._adaptive.symbols import Symbols
from pcid_fast._kernels import Kernels
from pcid_fast._model.decoders import Decoder
from pcid_fast._model.filtering import Candidates
from pcid_fast._statistics.context import Context
from pcid_fast._types import Array, Features, Indices, Singles

Expected = Callable[[], Indices | None]
"""Gives the symbol that each episode is likely to show, or −1. It only saves time."""


class Perception(ABC):
    """It owns the stored observations. It is never changed: a method returns a new one."""

    observations: Observations

    @property
    @abstractmethod
    def symbols(self) -> Symbols:
        """Of the stored episodes."""

    @abstractmethod
    def candidates(
        self, kernels: Kernels, level: int, features: Features, rows: Array, expected: Expected
    ) -> Candidates:
        """For the observations of running episodes, which will be those rows of the table."""

    @abstractmethod
    def plus(
        self, kernels: Kernels, episodes: Episodes, observations: Observations, seen: Candidates
    ) -> Self:
        """With one more batch, whose candidates were `seen`. The other two already hold it."""

    @abstractmethod
    def decoders(self, numbers: Indices) -> list[Decoder]:
        """One for each row, which maps the symbols of that level to states, or to −1."""

    def revised(self, tools: Tools, episodes: Episodes, final: bool) -> Self:
        """With the symbols that the data now show. A `final` revision comes before a stop."""
        return self

    def within_memory(self, kernels: Kernels, episodes: Episodes) -> Self:
        """Without the observations that there is no room for. Their symbols stay."""
        return self

    def separations(self, level: int) -> Singles | None:
        """Between each two symbols, in deviations of the noise, if there is any."""
        return None

    def missed_level(self, context: Context, episodes: Episodes) -> int | None:
        """The first at which a symbol's observations still differ by their past or future."""
        return None

    @property
    def misleads(self) -> bool:
        """Whether one observation alone often gives the wrong symbol."""
        return False
