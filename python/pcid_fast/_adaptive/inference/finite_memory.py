"""What all kinds share whose state follows from the last state, the action and the next symbol."""

from dataclasses import dataclass, replace

import numpy as np

from pcid_fast._adaptive.inference.protocol import Challenger, SymbolDecoders, commonest_states
from pcid_fast._adaptive.mdp import CountedMDP
from pcid_fast._model.automaton import Automaton
from pcid_fast._model.decoders import Decoder, HistoryDecoder
from pcid_fast._model.filtering import Candidates, Filter
from pcid_fast._types import Indices


@dataclass(frozen=True, eq=False)
class FiniteMemory(Challenger):
    mdp: CountedMDP
    """Of the automaton's first states, or of all."""
    evidence: float
    automaton: Automaton

    @property
    def n_found(self) -> int:
        return len(self.automaton)

    def symbols_of(self, level: int) -> Indices:
        return self.automaton.symbols[: self.mdp.width]

    def track(self, belief: Filter, seen: Candidates) -> Candidates:
        return Candidates(belief.recall(seen.states, self.automaton).astype(np.int32), seen.scores)

    def decoders(self, of_symbols: SymbolDecoders, numbers: Indices) -> list[Decoder]:
        automaton, symbol_numbers = self._kept()
        (of_symbol,) = of_symbols(symbol_numbers[None])
        guesses = commonest_states(self.mdp, automaton.symbols, numbers)
        return [
            HistoryDecoder(of_symbol, automaton, own, each)
            for own, each in zip(numbers, guesses, strict=True)
        ]

    def _kept(self) -> tuple[Automaton, Indices]:
        """With only the MDP's states, and only their symbols. Also each symbol's number, or −1."""
        automaton, kept = self.automaton, self.mdp.width
        shown, firsts, symbols = np.unique(automaton.symbols[:kept], True, True)
        numbers = np.full(len(automaton.guesses), -1)
        numbers[shown] = np.arange(len(shown))
        guesses = np.where(automaton.guesses[shown] < kept, automaton.guesses[shown], firsts)
        steps = automaton.with_steps((automaton.sources < kept) & (automaton.targets < kept))
        return replace(steps, symbols=symbols, guesses=guesses), numbers
