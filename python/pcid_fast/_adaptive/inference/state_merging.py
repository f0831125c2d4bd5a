"""An automaton that is learned by merging the nodes of the prefix tree, as in EDSM and ALERGIA."""

import functools
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pcid_fast._adaptive.episodes import Episodes
from pcid_fast._adaptive.graph import UNMERGED, ShortestPaths, TransitionGraph
from pcid_fast._adaptive.inference import cues
from pcid_fast._adaptive.inference.finite_memory import FiniteMemory
from pcid_fast._adaptive.inference.prefix_tree import PrefixTree, repeats_itself
from pcid_fast._adaptive.mdp import CountedMDP
from pcid_fast._adaptive.settings import Settings, Tools
from pcid_fast._adaptive.symbols import Symbols
from pcid_fast._checks import logger
from pcid_fast._kernels import Kernels
from pcid_fast._model.automaton import START, Automaton
from pcid_fast._model.dynamics import NEARLY_DETERMINISTIC
from pcid_fast._statistics import bayes
from pcid_fast._statistics.visits import packed
from pcid_fast._types import Array, Indices

_MIN_FOLLOWED = 0.5
"""The share of the visits that must come before any symbol in doubt, which ends a history."""
_TESTS = 30
"""About how many times a long fit tests for memory. Each test pays for that."""
_MAX_TESTED_STEPS = 60_000
_MAX_SLIPS = 0.002
"""The chance that a step goes another way than before, up to which fixed sequences mostly arrive."""
_CUE_EPISODES = 45.0
"""Over ε². A reward that seems random may follow from a cue that takes this long to show."""


@dataclass(frozen=True, eq=False)
class StateMerging(FiniteMemory):
    """The automaton's states are in order of how much they matter."""

    steps: TransitionGraph
    randomness: float
    """The chance that the same history and action, tried twice, lead to different symbols."""
    rewards_differ: bool
    """Whether one symbol and action have paid more at some times than others, at one level."""

    @classmethod
    def proposed(
        cls, tools: Tools, symbols: Symbols, episodes: Episodes, table: CountedMDP
    ) -> Self | None:
        evidence = _evidence_for_memory(tools.kernels, symbols, episodes, table)
        needed = bayes.accepts("tell states apart by their history", evidence, _TESTS)
        # In a deterministic world, one outcome that the table cannot explain is proof enough.
        needed = needed or (table.seems_random and repeats_itself(tools.kernels, episodes, symbols))
        if not (needed or _too_large_to_count(tools.settings, symbols, table)):
            return None
        new = cls._merged(tools, symbols, episodes, evidence)
        if new is None or new.mdp.deterministic:
            return new
        return (
            new if needed and len(new.automaton) > len(np.unique(new.automaton.symbols)) else None
        )

    def updated(self, tools: Tools, symbols: Symbols, episodes: Episodes) -> Self | None:
        return self._merged(tools, symbols, episodes, self.evidence)

    @property
    def discoveries(self) -> int | None:
        # Under randomness the number of states goes up and down by chance.
        return len(self.automaton) if self.mdp.deterministic else None

    @functools.cached_property
    def graph(self) -> TransitionGraph | None:
        return self.steps.without_slips() if self.randomness <= _MAX_SLIPS else None

    def min_episodes(self, epsilon: float) -> float:
        seems_random = self.rewards_differ and self.randomness > _MAX_SLIPS
        return _CUE_EPISODES / epsilon**2 if seems_random else 0

    @classmethod
    def _merged(
        cls, tools: Tools, symbols: Symbols, episodes: Episodes, evidence: float
    ) -> Self | None:
        kernels, fallible = tools.kernels, symbols.error_nats > 0
        tree = PrefixTree.of(kernels, episodes, symbols.unsmoothed)
        seen = tree.nodes >= 0
        if len(tree) == 1 or seen.sum() < _MIN_FOLLOWED * (episodes.lengths + 1).sum():
            return None
        states, supports = tree.merged(fallible)
        if not tree.deterministic and (latest := cues.latest_cues(tree, states)) is not None:
            states, supports = tree.merged(fallible, latest)
        # The root is no state of the world, and becomes START.
        states -= 1
        keys = np.where(states < 0, -1, packed(states[tree.parents], tree.actions, states))
        distinct, step_of = kernels.number_distinct(keys)
        nodes = np.zeros(len(distinct), np.int64)
        nodes[step_of[1:]] = np.arange(1, len(tree))
        counts: Array = np.bincount(step_of[1:], tree.counts.sum(axis=1)[1:])
        rewards = np.bincount(step_of[tree.nodes[seen]], tree.paid[seen]) / counts

        def automaton_of(states: Indices) -> Automaton:
            steps = states[tree.parents[nodes]], tree.actions[nodes], states[nodes]
            return Automaton.of_steps(*steps, tree.symbols[nodes], counts, max(symbols.sizes))

        automaton, labels = automaton_of(states), np.append(states, -1)[tree.nodes]
        if (kept := min(len(automaton), tools.settings.state_limit)) < len(automaton):
            order = _by_importance(automaton, counts, labels[episodes.best_by_start(labels)])
            numbers = np.append(np.argsort(order), START)
            automaton, labels = automaton_of(numbers[states]), numbers[labels]
        labels = np.where(labels < kept, labels, -1).astype(np.int16)
        mdp = replace(CountedMDP.empty(episodes, stationary=True), deterministic=tree.deterministic)
        mdp = mdp.relabelled(kernels, episodes, labels, (kept,) * labels.shape[1])
        logger.debug("The histories merge into %d states", len(automaton))
        supports = supports[nodes].clip(max=UNMERGED)
        sizes = episodes.horizon, episodes.n_actions
        steps = TransitionGraph(automaton, counts, supports, rewards, *sizes, symbols.prototypes)
        return cls(mdp, evidence, automaton, steps, tree.randomness, bool(tree.counts[:, 1].any()))


def _evidence_for_memory(
    kernels: Kernels, symbols: Symbols, episodes: Episodes, table: CountedMDP
) -> float:
    """What the history says of the next symbol or reward, beyond the level and the last symbol."""
    if not table.seems_random:
        return 0
    errors = symbols.error_nats
    stride = 1 + symbols.labels.size // _MAX_TESTED_STEPS
    tree = PrefixTree.of(kernels, episodes, symbols.labels, stride)
    # In a very random world few whole histories repeat, so a cue and the last step are tried alone.
    of_cue = 0 if errors else cues.best_gain(tree, packed(tree.levels, tree.symbols))
    steps = episodes.steps(symbols.labels)
    last = packed(steps.previous_states, steps.previous_actions)
    given = packed(table.ties[steps.levels], steps.states, steps.actions)
    of_last = bayes.dependence(kernels, steps.next_states, last, given, errors)
    # About one wrong label in two episodes passes for memory.
    return float(max(tree.gain, of_cue, of_last) - errors / 2 * len(episodes) / stride)


def _too_large_to_count(settings: Settings, symbols: Symbols, table: CountedMDP) -> bool:
    """Whether a deterministic world has more symbols than a model holds, or pairs than its budget.

    The automaton then keeps the states that matter, and exploring it seeks what is new.
    """
    count, single_start = max(symbols.sizes), np.ptp(symbols.labels[:, 0]) == 0
    unaffordable = table.n_tables == 1 and count * table.n_actions > settings.budget(table.horizon)
    too_large = settings.is_limited and (unaffordable or count > settings.state_limit)
    certain = not symbols.error_nats and table.transitions.mean_agreement() > NEARLY_DETERMINISTIC
    return bool(too_large and single_start and certain)


def _by_importance(automaton: Automaton, counts: Array, best_episodes: Array) -> Indices:
    """The best episodes' states, the nearest with each symbol, and then the most visited.

    Each comes after those on a path to it, so all that are kept can be reached.
    """
    depths, before, _ = ShortestPaths.through(automaton)
    outward, visits = np.argsort(depths, kind="stable"), np.bincount(automaton.targets, counts)
    worth = visits / (visits.max() + 1)
    worth[outward[np.unique(automaton.symbols[outward], return_index=True)[1]]] += 1
    for depth in range(int(depths.max()), 0, -1):
        np.maximum.at(worth, before[depths == depth], worth[depths == depth])
    worth[best_episodes[best_episodes >= 0]] = 2
    return np.lexsort((depths, -worth))
