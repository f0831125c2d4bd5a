"""Each symbol is a state, as in a block MDP."""

from dataclasses import dataclass

import numpy as np

from pcid_fast._adaptive.episodes import Episodes
from pcid_fast._adaptive.inference.protocol import Inference, SymbolDecoders
from pcid_fast._adaptive.mdp import CountedMDP
from pcid_fast._adaptive.settings import Tools
from pcid_fast._adaptive.symbols import Symbols
from pcid_fast._checks import MAX_STATES
from pcid_fast._model.decoders import Decoder
from pcid_fast._model.filtering import Candidates, Filter
from pcid_fast._types import Array, Indices


@dataclass(frozen=True, eq=False)
class Table(Inference):
    mdp: CountedMDP
    symbols: Symbols
    numbers: Array | None = None
    """(levels, symbols): the state, or −1, if there are too many symbols for one numbering."""

    @classmethod
    def of(
        cls, tools: Tools, symbols: Symbols, episodes: Episodes, before: CountedMDP | None = None
    ) -> "Table":
        """`before` saves counting again what has not changed."""
        labels, sizes, numbers = symbols.labels, symbols.sizes, None
        if max(sizes) > MAX_STATES:
            numbers = _numbered_by_level(labels, max(sizes))
            labels = np.where(labels < 0, -1, numbers[np.arange(len(numbers)), labels])
            sizes = tuple((numbers.max(axis=1, initial=0) + 1).tolist())
        same_numbers = symbols.same_numbers and numbers is None
        before = symbols.counted or before
        if before is None or before.same_numbers != same_numbers:
            before = CountedMDP.empty(episodes, tools.settings.stationary, same_numbers)
        mdp = before.relabelled(tools.kernels, episodes, labels.astype(np.int16, copy=False), sizes)
        return cls(mdp, symbols, numbers)

    def symbols_of(self, level: int) -> Indices:
        if self.numbers is None:
            return np.arange(self.mdp.width)
        return np.flatnonzero(self.numbers[level] >= 0)

    def track(self, belief: Filter, seen: Candidates) -> Candidates:
        if self.numbers is not None:
            numbers = np.append(self.numbers[belief.level], -1).astype(np.int32)
            return Candidates(numbers[np.minimum(seen.states, len(numbers) - 1)], seen.scores)
        return belief.tempered(seen, self.symbols.tail_dof) if self.symbols.tail_dof else seen

    def decoders(self, of_symbols: SymbolDecoders, numbers: Indices) -> list[Decoder]:
        if self.numbers is not None:
            states = np.take_along_axis(numbers, self.numbers.clip(0).astype(np.int64), axis=1)
            numbers = np.where(self.numbers < 0, -1, states)
        return of_symbols(numbers)


def _numbered_by_level(labels: Array, n_symbols: int) -> Array:
    """One state past the limit is enough to show that a level is too large."""
    numbers = np.full((labels.shape[1], n_symbols), -1, np.int16)
    for own, seen in zip(numbers, labels.T, strict=True):
        present = np.unique(seen[seen >= 0])[: MAX_STATES + 1]
        own[present] = np.arange(len(present))
    return numbers
