"""States that are learned from noisy observations: one codebook for all levels, or one for each."""

from dataclasses import dataclass, field

import numpy as np

from pcid_fast._kernels import Kernels
from pcid_fast._model.decoders import Discriminant
from pcid_fast._model.dynamics import Plan
from pcid_fast._model.embeddings import Linear
from pcid_fast._states.lessons import Lesson
from pcid_fast._types import Features, Indices, Singles


@dataclass(frozen=True)
class Codebook:
    decoder: Discriminant
    separations: Singles = field(default_factory=lambda: np.zeros((1, 1), np.float32))
    """Between each two states, in deviations of the noise."""
    lesson: Lesson | None = None
    """What the decoder's regressor was fitted to, if it has one."""
    searched: float = 0.0
    """How much evidence there was at the last search for states, of any kind."""
    searched_thoroughly: float = 0.0
    tested: Indices = field(default_factory=lambda: np.zeros(1, np.int64))
    """For each state, the size of its sample when cuts through it were last tried."""
    fitted_episodes: int = 0
    most_states: int = 1
    """The most that it has had. While that rises, the search goes on."""
    folded: bool = False
    """Whether it reads folds of the features besides the features themselves."""

    @classmethod
    def single_state(cls, width: int, folded: bool = False) -> "Codebook":
        margins, states = np.zeros(1, np.float32), np.zeros(1, np.int64)
        return cls(Discriminant(None, Linear.constant(width), margins, states), folded=folded)

    def __len__(self) -> int:
        return len(self.separations)

    @property
    def nearest(self) -> Singles:
        """Each state's separation from its nearest neighbour."""
        return np.where(np.eye(len(self), dtype=bool), np.inf, self.separations).min(axis=1)


@dataclass(frozen=True)
class Codebooks:
    books: tuple[Codebook, ...]

    @property
    def same_numbers(self) -> bool:
        return len(self.books) == 1

    def at(self, level: int) -> Codebook:
        return self.books[0 if self.same_numbers else level]

    def n_states(self, horizon: int) -> list[int]:
        return [len(book) for book in self.books] * (horizon + 1 if self.same_numbers else 1)

    def act(
        self,
        kernels: Kernels,
        level: int,
        features: Features,
        looks: Indices,
        plan: Plan,
        step: int,
        tasks: Indices,
    ) -> tuple[Indices, Indices]:
        return self.at(level).decoder.act(kernels, features, plan, step, tasks)
