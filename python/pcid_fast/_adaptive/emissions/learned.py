"""States that are learned from noisy observations: one codebook for all levels, or one for each."""

from dataclasses import dataclass, field, replace

import numpy as np

from pcid_fast._adaptive.emissions.features import Lesson
from pcid_fast._adaptive.emissions.gaussians import NEVER, Gaussians
from pcid_fast._adaptive.episodes import Batch, Episodes, extended
from pcid_fast._kernels import Kernels
from pcid_fast._model.decoders import Decoder, Discriminant
from pcid_fast._model.embeddings import Linear
from pcid_fast._model.filtering import Candidates, Filter
from pcid_fast._model.lookup import Looks
from pcid_fast._types import Array, Features, Indices, Singles

SURE_LEAD = 4.0
"""In log likelihood, which is odds of about fifty to one."""
_SAYS = 2.0, 1.0
"""That bound one frame's odds at about 1,000 to 1, which still shows a slip; and at 60 to 1, where
the paths have shown that there is none."""
_WAITING_SHARE = 0.3
"""Of the episodes, where each level has a codebook. Updating all after each batch is slow."""
STALE = 2
"""The growth of the episodes before work on all is redone, which in all costs twice the last."""


@dataclass(frozen=True, eq=False)
class Codebook:
    """The states of some levels, what each kept observation could be, and what was searched."""

    gaussians: Gaussians
    states: Array
    """(kept episodes, its levels, candidates). An observation counts toward its first's sums."""
    scores: Singles
    folded: bool = False
    """Whether it reads folds of the features besides the features themselves."""
    bounded: bool = False
    """Whether the filter gives each observation a bounded say, since some hide their state."""
    outcomes: Indices = field(default_factory=lambda: np.zeros((0, 0), np.int64))
    """If it is traced: where each state and action leads, or −1."""
    waiting: int = 0
    """So many of the latest episodes are not in the sums yet."""
    lesson: Lesson | None = None
    """What its regressor was fitted to, if it has one."""
    searched: float = 0.0
    """How much evidence there was at the last thorough search."""
    searched_at: int = 0
    """The episodes at that time."""
    fruitful: bool = True
    """Whether it changed the states. If not, the next waits twice as long."""
    refreshed: int = 0
    """The episodes so far when all the candidates were last found afresh."""
    settled: bool = False
    """Whether the states have stayed the same since before that."""
    cut_at: Indices = field(default_factory=lambda: np.zeros(1, np.int64))
    """For each state, how much was known of it when cuts through it were last tried."""
    examined_at: Indices = field(default_factory=lambda: np.zeros((1, 1), np.int64))
    """For each state and action, its visits when what follows it was last tested for a surprise."""

    drift: Singles | None = None
    """What each level added to the features, whatever the state, at the last thorough search."""

    def __len__(self) -> int:
        return len(self.gaussians)

    @property
    def traced(self) -> bool:
        """Whether visits get their states from the actions, since looks often mislead."""
        return len(self.outcomes) > 0

    @property
    def say(self) -> float | None:
        return _SAYS[self.traced] if self.bounded else None

    def plus(self, batch: Batch, levels: slice) -> "Codebook":
        states, scores = (each[:, levels] for each in batch.candidates)
        states, scores = extended(self.states, states), extended(self.scores, scores)
        return replace(self, states=states, scores=scores, waiting=self.waiting + len(batch.looks))

    def summed(self, kernels: Kernels, episodes: Episodes, levels: slice) -> "Codebook":
        """With every episode in its sums."""
        if not self.waiting:
            return self
        rows, best = episodes.looks[-self.waiting :, levels], self.states[-self.waiting :, :, 0]
        numbers = np.arange(len(episodes) - len(rows), len(episodes)).repeat(rows.shape[1])
        best, rows = best.ravel(), rows.ravel().clip(0).astype(np.int64)
        gaussians = self.gaussians.moved(
            kernels, episodes.table, rows, numbers, np.full_like(best, -1), best
        )
        return replace(self, gaussians=gaussians, waiting=0)

    def of_kept(self, episodes: Episodes, levels: slice) -> "Codebook":
        """Without the candidates of observations that are no longer kept. The sums stay."""
        kept = np.s_[-len(episodes.looks) :]
        states = np.where(episodes.looks[:, levels, None] < 0, -1, self.states[kept])
        return replace(self, states=states, scores=self.scores[kept].copy())


@dataclass(frozen=True, eq=False)
class Learned:
    books: tuple[Codebook, ...]

    @property
    def same_numbers(self) -> bool:
        return len(self.books) == 1

    def at(self, level: int) -> Codebook:
        return self.books[0 if self.same_numbers else level]

    def levels_of(self, index: int) -> slice:
        return slice(0, None) if self.same_numbers else slice(index, index + 1)

    def n_states(self, horizon: int) -> list[int]:
        return [len(book) for book in self.books] * (horizon + 1 if self.same_numbers else 1)

    def candidates(
        self, kernels: Kernels, level: int, features: Features, looks: Indices, tracker: Filter
    ) -> Candidates:
        gaussians = self.at(level).gaussians
        guesses = tracker.expected() if gaussians.likes_guesses else None
        guesses = None if self.at(level).bounded else guesses
        return gaussians.candidates(kernels, features, np.arange(len(features)), guesses)

    def plus(
        self, kernels: Kernels, episodes: Episodes, batch: Batch
    ) -> tuple["Learned", Candidates]:
        books = [book.plus(batch, self.levels_of(at)) for at, book in enumerate(self.books)]
        most = _WAITING_SHARE * len(episodes) * (not self.same_numbers)
        return Learned(tuple(books)).summed(kernels, episodes, most), batch.candidates

    def summed(self, kernels: Kernels, episodes: Episodes, most_waiting: float = 0) -> "Learned":
        return Learned(
            tuple(
                book.summed(kernels, episodes, self.levels_of(at))
                if book.waiting > most_waiting
                else book
                for at, book in enumerate(self.books)
            )
        )

    def decoder(self, level: int, numbers: Indices, looks: Looks) -> Decoder:
        gaussians = self.at(level).gaussians
        numbers, head = numbers[: len(gaussians)], gaussians.head
        head = Linear(head.weights, np.where(numbers < 0, np.float32(NEVER), head.bias))
        margins = np.full(len(numbers), SURE_LEAD, np.float32)
        states = np.maximum(numbers, 0)
        return Discriminant(gaussians.body, head, margins, states, self.at(level).say)
