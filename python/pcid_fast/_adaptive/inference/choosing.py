"""Chooses the kind of inference: the plain table, unless a challenger has evidence against it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from pcid_fast._adaptive.episodes import Episodes
from pcid_fast._adaptive.inference.cloned import ClonedHMM
from pcid_fast._adaptive.inference.protocol import PROOF, Challenger, Inference
from pcid_fast._adaptive.inference.sample import Sample
from pcid_fast._adaptive.inference.state_merging import StateMerging
from pcid_fast._adaptive.inference.table import Table
from pcid_fast._adaptive.inference.window import Window
from pcid_fast._adaptive.settings import Tools
from pcid_fast._adaptive.symbols import Symbols
from pcid_fast._checks import logger
from pcid_fast._statistics.bayes import THRESHOLD

CHALLENGERS: tuple[type[Challenger], ...] = (StateMerging, Window, ClonedHMM)

_GROWTH = 1.5
"""Of the episodes between comparisons, so that all cost thrice the last."""


@dataclass(frozen=True, eq=False)
class InferenceChoice:
    table: Table
    challenger: Challenger | None = None
    compared_at: int = 0
    runners_up: tuple[Challenger, ...] = ()
    """Their kinds start from them at the next comparison."""
    history_matters: bool = False

    @classmethod
    def start(cls, tools: Tools, symbols: Symbols, episodes: Episodes) -> "InferenceChoice":
        return cls(Table.of(tools, symbols, episodes))

    @property
    def current(self) -> Inference:
        return self.challenger or self.table

    @property
    def discoveries(self) -> int:
        """By default, the pairs of a symbol and an action that each table has tried."""
        table = self.table.mdp
        if self.challenger:
            # Its states serve every level, however the symbols' own levels differ.
            return self.challenger.discoveries or int(table.own.visits.any(axis=0).sum())
        return len(table.by_table.by_pair.keys)

    def updated(
        self,
        tools: Tools,
        symbols: Symbols,
        episodes: Episodes,
        final: bool,
        suspected: bool,
        symbols_are_complete: Callable[[], bool],
    ) -> "InferenceChoice":
        """The function is a slow test. A missing symbol would pass for a hidden state."""
        old = (
            self
            if symbols.source == self.table.symbols.source
            else self.start(tools, symbols, episodes)
        )
        table = Table.of(tools, symbols, episodes, old.table.mdp)
        due = final or len(episodes) > _GROWTH * old.compared_at
        sample = Sample(tools.kernels, symbols, episodes, table.mdp, final, suspected)
        if old.challenger and not due and (same := old.challenger.updated(tools, sample)):
            return replace(old, table=table, challenger=same)
        table = replace(table, mdp=table.mdp.retied(tools.kernels, symbols.error_nats, final))
        if not (old.challenger or (due and symbols.same_numbers and not symbols.provisional)):
            return replace(old, table=table)
        found = old._proposals(tools, sample := replace(sample, table=table.mdp))
        wins = found and found[0].evidence > THRESHOLD and symbols_are_complete()
        best = found.pop(0) if wins else None
        return InferenceChoice(table, best, len(episodes), tuple(found), sample.history_matters)

    def _proposals(self, tools: Tools, sample: Sample) -> list[Challenger]:
        """The one with most evidence first."""
        earlier, found = {type(each): each for each in (*self.runners_up, self.challenger)}, []
        for kind in CHALLENGERS:
            if new := kind.proposed(tools, sample, earlier.get(kind)):
                logger.debug("%s: %d states, %.0f nats", kind.__name__, new.n_found, new.evidence)
                found.append(new)
                if new.evidence >= PROOF:
                    break
        return sorted(found, key=lambda each: -each.evidence)
