"""What the learner needs of any way of reading observations."""

from typing import TYPE_CHECKING, Protocol

from pcid_fast._adaptive.episodes import Batch, Episodes
from pcid_fast._kernels import Kernels
from pcid_fast._model.decoders import Decoder
from pcid_fast._model.filtering import Candidates, Filter
from pcid_fast._model.lookup import Looks
from pcid_fast._types import Features, Indices

if TYPE_CHECKING:
    from pcid_fast._adaptive.emissions.learned import Codebook


class Emissions(Protocol):
    @property
    def books(self) -> "tuple[Codebook, ...]":
        """What is learned, and so can be revised. Observations that repeat exactly need none."""

    @property
    def same_numbers(self) -> bool:
        """Whether a state has one number at every level."""

    def n_states(self, horizon: int) -> list[int]: ...

    def candidates(
        self, kernels: Kernels, level: int, features: Features, looks: Indices, tracker: Filter
    ) -> Candidates:
        """For new observations, which will be those rows of the table."""

    def plus(
        self, kernels: Kernels, episodes: Episodes, batch: Batch
    ) -> tuple["Emissions", Candidates]:
        """With the batch that `episodes` ends in, and the candidates of as many as need labels."""

    def decoder(self, level: int, numbers: Indices, looks: Looks) -> Decoder:
        """For a model, in which each state has its entry of `numbers`, or does not occur."""
