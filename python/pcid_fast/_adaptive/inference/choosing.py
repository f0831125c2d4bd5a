"""Chooses the kind of inference: the plain table, unless a challenger has evidence against it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from pcid_fast._adaptive.episodes import Episodes
from pcid_fast._adaptive.inference.protocol import Challenger, Inference
from pcid_fast._adaptive.inference.state_merging import StateMerging
from pcid_fast._adaptive.inference.table import Table
from pcid_fast._adaptive.settings import Tools
from pcid_fast._adaptive.symbols import Symbols

CHALLENGERS: tuple[type[Challenger], ...] = (StateMerging,)

_GROWTH = 1.5
"""Of the episodes between comparisons, so that all cost thrice the last."""


@dataclass(frozen=True, eq=False)
class InferenceChoice:
    table: Table
    challenger: Challenger | None = None
    compared_at: int = 0

    @classmethod
    def start(cls, tools: Tools, symbols: Symbols, episodes: Episodes) -> "InferenceChoice":
        return cls(Table.of(tools, symbols, episodes))

    @property
    def current(self) -> Inference:
        return self.challenger or self.table

    @property
    def discoveries(self) -> int:
        """By default, the pairs of a symbol and an action that each table has tried."""
        return self.current.discoveries or len(self.table.mdp.by_table.by_pair.keys)

    def updated(
        self,
        tools: Tools,
        symbols: Symbols,
        episodes: Episodes,
        final: bool,
        symbols_are_complete: Callable[[], bool],
    ) -> "InferenceChoice":
        """The function is a slow test. A missing symbol would pass for a hidden state."""
        old = (
            self
            if symbols.source == self.table.symbols.source
            else self.start(tools, symbols, episodes)
        )
        table = Table.of(tools, symbols, episodes, old.table.mdp)
        table = replace(table, mdp=table.mdp.retied(tools.kernels, symbols.error_nats, final))
        due = len(episodes) > old.compared_at * (1 if final else _GROWTH)
        if not (due and symbols.same_numbers and (old.challenger or not symbols.provisional)):
            challenger = old.challenger and old.challenger.updated(tools, symbols, episodes)
            return InferenceChoice(table, challenger, old.compared_at)
        proposals = (kind.proposed(tools, symbols, episodes, table.mdp) for kind in CHALLENGERS)
        best = max(filter(None, proposals), key=lambda each: each.evidence, default=None)
        return InferenceChoice(
            table, best if best and symbols_are_complete() else None, len(episodes)
        )
