"""The state is the last few symbols, as when frames are stacked."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pcid_fast._adaptive.inference.finite_memory import FiniteMemory
from pcid_fast._adaptive.inference.outcomes import PRIOR
from pcid_fast._adaptive.inference.protocol import Challenger
from pcid_fast._adaptive.inference.sample import Sample
from pcid_fast._adaptive.settings import Tools
from pcid_fast._model.automaton import START, Automaton
from pcid_fast._statistics.visits import packed
from pcid_fast._types import Indices

_MAX_LENGTH = 8
_PRIORS = PRIOR, 1e6
"""A window may matter to the rewards and not to the symbols, or the other way round."""


@dataclass(frozen=True, eq=False)
class Window(FiniteMemory):
    length: int

    @classmethod
    def proposed(cls, tools: Tools, sample: Sample, before: Challenger | None) -> Self | None:
        windows = _windows(tools, sample, _MAX_LENGTH)[1:] if sample.history_matters else []
        scores = [sample.evidence_for(each, *_PRIORS) for each in windows]
        if max(scores, default=0) <= 0:
            return None
        best = int(np.argmax(scores))
        return cls._of(tools, sample, windows[best], best + 2, scores[best])

    def updated(self, tools: Tools, sample: Sample) -> Self | None:
        windows = _windows(tools, sample, self.length)
        if len(windows) < self.length:
            return None
        return self._of(tools, sample, windows[-1], self.length, self.evidence)

    @classmethod
    def _of(
        cls, tools: Tools, sample: Sample, states: Indices, length: int, evidence: float
    ) -> Self:
        before = np.pad(states[:, :-1], ((0, 0), (1, 0)), constant_values=START)
        known = (states >= 0) & ((before >= 0) | (np.arange(states.shape[1]) == 0))
        actions = np.pad(sample.episodes.actions, ((0, 0), (1, 0))).astype(np.int64)
        columns = [each[known] for each in (before, actions, states, sample.symbols.labels)]
        _, firsts, counts = np.unique(packed(*columns[:3]), return_index=True, return_counts=True)
        sources, actions, targets, shown = (each[firsts] for each in columns)
        size = max(sample.symbols.sizes)
        automaton = Automaton.of_steps(sources, actions, targets, shown, counts, size)
        return cls(sample.counted(states, len(automaton)), evidence, automaton, length)


def _windows(tools: Tools, sample: Sample, longest: int) -> list[Indices]:
    """A number for each visit's last symbol, its last two, and so on, while they are few."""
    symbols, found = sample.symbols.labels.astype(np.int64), list[Indices]()
    # As for an automaton, a symbol in doubt ends the history.
    known, keys = np.logical_and.accumulate(symbols >= 0, axis=1), symbols
    for _ in range(min(longest, symbols.shape[1])):
        distinct, numbers = tools.kernels.number_distinct(np.where(known, keys, -1).ravel())
        if len(distinct) > tools.settings.state_limit:
            break
        found.append(numbers.reshape(symbols.shape))
        keys = np.pad(found[-1][:, :-1] + 1, ((0, 0), (1, 0))) * (symbols.max() + 1) + symbols
    return found
