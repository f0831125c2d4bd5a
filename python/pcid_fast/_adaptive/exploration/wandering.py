"""What an episode does once its access sequence is over."""

import numpy as np

from pcid_fast._adaptive.graph import TransitionGraph
from pcid_fast._model.filtering import Divert
from pcid_fast._types import Indices

_UNTRIED = 30.0
"""The odds for an action that was never tried at a symbol."""
_IDLE = 0.05
"""The same for one that has never changed the state there."""
_HOLDING = 0.3
"""The chance of holding an action, which crosses a stretch where nothing changes. It lasts 2 / u
steps for a uniform u, much as in εz-greedy (Dabney, Ostrovski and Barreto 2021)."""


def wanderer(rng: np.random.Generator, graph: TransitionGraph, n: int) -> Divert:
    """Chooses the actions that are planned as −1: ones that are rare at a symbol, and not idle."""
    automaton, tries = graph.automaton, graph.by_symbol(graph.counts)
    changes = graph.by_symbol(automaton.sources != automaton.targets) > 0
    moving = np.maximum((changes.sum(axis=0) + 1) / (np.count_nonzero(tries, axis=0) + 1), _IDLE)
    tried = np.where(changes, 1, _IDLE) / np.sqrt(tries.clip(1))
    odds = np.where(tries > 0, tried, _UNTRIED * moving).cumsum(axis=1)
    # The last rows are for states that are not known.
    odds = (odds / odds[:, -1:])[np.append(automaton.symbols, [-1, -1])]
    holding, (held, until) = _HOLDING * moving / moving.max(), np.zeros((2, n), np.int64)
    choices, coins, lengths = rng.random((3, graph.horizon, n))
    ends = (np.arange(graph.horizon)[:, None] + 2 / (1 - lengths)).astype(np.int64)

    def wander(level: int, states: Indices, planned: Indices) -> Indices:
        drawn, unplanned = (odds[states] > choices[level, :, None]).argmax(axis=1), planned < 0
        np.copyto(held, drawn, where=(free := unplanned & (until <= level)))
        np.copyto(until, ends[level], where=free & (coins[level] < holding[drawn]))
        return np.where(unplanned, held, planned)

    return wander
