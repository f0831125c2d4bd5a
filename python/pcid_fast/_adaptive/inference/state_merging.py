"""An automaton that is learned by merging the nodes of the prefix tree, as in EDSM."""

import functools
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pcid_fast._adaptive.graph import UNMERGED, ShortestPaths, TransitionGraph
from pcid_fast._adaptive.inference.finite_memory import FiniteMemory
from pcid_fast._adaptive.inference.prefix_tree import PrefixTree, repeats_itself
from pcid_fast._adaptive.inference.protocol import PROOF, Challenger
from pcid_fast._adaptive.inference.sample import Sample
from pcid_fast._adaptive.mdp import CountedMDP
from pcid_fast._adaptive.settings import Settings, Tools
from pcid_fast._adaptive.symbols import Symbols
from pcid_fast._checks import logger
from pcid_fast._kernels import Kernels
from pcid_fast._model.automaton import START, Automaton
from pcid_fast._model.dynamics import NEARLY_DETERMINISTIC
from pcid_fast._statistics.visits import packed
from pcid_fast._types import Array, Indices

_MIN_FOLLOWED = 0.5
"""The share of the visits that must come before any symbol in doubt, which ends a history."""
_MAX_SLIPS = 0.002
"""The chance that a step goes a new way, up to which fixed sequences mostly arrive."""


@dataclass(frozen=True, eq=False)
class StateMerging(FiniteMemory):
    """The automaton's states are in order of how much they matter."""

    steps: TransitionGraph

    @classmethod
    def proposed(cls, tools: Tools, sample: Sample, before: Challenger | None) -> Self | None:
        symbols, table = sample.symbols, sample.table
        # In a deterministic world, one outcome that the table cannot explain is proof enough.
        needed = sample.history_matters or (
            table.seems_random and repeats_itself(tools.kernels, sample.episodes, symbols)
        )
        if not (needed or _too_large_to_count(tools.settings, symbols, table)):
            return None
        new = cls._merged(tools, sample, PROOF)
        if new is None or new.mdp.deterministic:
            return new
        return replace(new, evidence=sample.evidence_for(new.mdp.labels))

    def updated(self, tools: Tools, sample: Sample) -> Self | None:
        return self._merged(tools, sample, self.evidence)

    @property
    def discoveries(self) -> int | None:
        # With slips or wrong labels the number of states goes up and down by chance.
        return len(self.automaton) if self.mdp.deterministic else None

    @functools.cached_property
    def graph(self) -> TransitionGraph:
        return self.steps.without_slips()

    @classmethod
    def _merged(cls, tools: Tools, sample: Sample, evidence: float) -> Self | None:
        kernels, symbols, episodes = tools.kernels, sample.symbols, sample.episodes
        tree = PrefixTree.of(kernels, episodes, symbols.unsmoothed)
        seen = tree.nodes >= 0
        if len(tree) == 1 or seen.sum() < _MIN_FOLLOWED * (episodes.lengths + 1).sum():
            return None
        if tree.randomness > _MAX_SLIPS:
            return None
        states, supports = tree.merged(fallible=symbols.error_nats > 0)
        # The root is no state of the world, and becomes START.
        states -= 1
        keys = np.where(states < 0, -1, packed(states[tree.parents], tree.actions, states))
        distinct, step_of = kernels.number_distinct(keys)
        nodes = np.zeros(len(distinct), np.int64)
        nodes[step_of[1:]] = np.arange(1, len(tree))
        counts: Array = np.bincount(step_of[1:], tree.visits[1:])
        rewards = np.bincount(step_of[tree.nodes[seen]], tree.paid[seen]) / counts

        def automaton_of(states: Indices) -> Automaton:
            steps = states[tree.parents[nodes]], tree.actions[nodes], states[nodes]
            return Automaton.of_steps(*steps, tree.symbols[nodes], counts, max(symbols.sizes))

        automaton, labels = automaton_of(states), np.append(states, -1)[tree.nodes]
        if (kept := min(len(automaton), tools.settings.state_limit)) < len(automaton):
            order = _by_importance(
                kernels, automaton, counts, labels[episodes.best_by_start(labels)]
            )
            numbers = np.append(np.argsort(order), START)
            automaton, labels = automaton_of(numbers[states]), numbers[labels]
        mdp = sample.counted(np.where(labels < kept, labels, -1), kept, tree.deterministic)
        logger.debug("The histories merge into %d states", len(automaton))
        supports = supports[nodes].clip(max=UNMERGED)
        sizes = episodes.horizon, episodes.n_actions
        steps = TransitionGraph(automaton, counts, supports, rewards, *sizes, symbols.prototypes)
        return cls(mdp, evidence, automaton, steps)


def _too_large_to_count(settings: Settings, symbols: Symbols, table: CountedMDP) -> bool:
    """Whether a deterministic world has more symbols than a model holds, or pairs than its budget.

    The automaton then keeps the states that matter, and exploring it seeks what is new.
    """
    count, single_start = max(symbols.sizes), np.ptp(symbols.labels[:, 0]) == 0
    unaffordable = table.n_tables == 1 and count * table.n_actions > settings.budget(table.horizon)
    too_large = settings.is_limited and (unaffordable or count > settings.state_limit)
    certain = not symbols.error_nats and table.transitions.mean_agreement() > NEARLY_DETERMINISTIC
    return bool(too_large and single_start and certain)


def _by_importance(
    kernels: Kernels, automaton: Automaton, counts: Array, best_episodes: Array
) -> Indices:
    """The best episodes' states, the nearest with each symbol, and then the most visited.

    Each comes after those on a path to it, so all that are kept can be reached.
    """
    depths, before, _ = ShortestPaths.through(kernels, automaton)
    outward, visits = np.argsort(depths, kind="stable"), np.bincount(automaton.targets, counts)
    worth = visits / (visits.max() + 1)
    worth[outward[np.unique(automaton.symbols[outward], return_index=True)[1]]] += 1
    for depth in range(int(depths.max()), 0, -1):
        np.maximum.at(worth, before[depths == depth], worth[depths == depth])
    worth[best_episodes[best_episodes >= 0]] = 2
    return np.lexsort((depths, -worth))
