"""Explores a deterministic automaton as Go-Explore does: goes to a state, and wanders from there.

An access sequence is a row of actions that leads to a state. Some are chosen to run the best plan,
and some to test a merge.
"""

import functools
from dataclasses import dataclass

import numpy as np

from pcid_fast._adaptive.exploration.novelty import familiarity
from pcid_fast._adaptive.exploration.protocol import Request, Situation
from pcid_fast._adaptive.exploration.wandering import wanderer
from pcid_fast._adaptive.graph import UNMERGED, Sequences, ShortestPaths, TransitionGraph
from pcid_fast._model.automaton import START
from pcid_fast._statistics.context import Context
from pcid_fast._statistics.visits import packed
from pcid_fast._types import Array, Doubles, Indices

_DETOUR = 20.0
"""Steps that a sequence will add, to avoid one whose merge nothing supports."""
_PLAN_DETOURS = 0.0, 1.0, 4.0
"""The same for plans, each of which is run. The boldest is mostly wrong, and learns most."""
_DISCOUNT = 0.999
"""A plan's, which only breaks ties."""
_RARITY = 2
"""The power of the visits by which a target is preferred. With 1, the many common ones win."""
_BY_SYMBOL = 0.75
"""The share of the targets that are chosen for a rare symbol, and not for a rare state."""
_ALL_TRIED = 0.02
"""What a state with no untried action counts for, beside one with a single one."""
_TEST_SHARE = 0.4
"""The most of a batch that tests merges."""
_TEST_DELAY = 4
"""It shrinks as this power of the share of symbols with every action tried, so those come first."""
_MAX_TESTS = 4000
"""Merged steps that are considered, which bounds a round's time."""
_TEST_DISCOUNT = 0.9
"""For what a test tells, since a short one leaves steps to wander."""


@dataclass(frozen=True, eq=False)
class AccessSequences:
    context: Context
    graph: TransitionGraph
    situation: Situation

    @functools.cached_property
    def satisfied(self) -> bool:
        """Whether every action within reach is tried, and every plan and test has been run."""
        untried = (self._tries[self._within_reach] == 0).any()
        return not (untried or len(self._plans.starts) or len(self._tests.starts))

    def request(self, fewest: int, most: int) -> Request:
        """Each episode gets a sequence once its start is seen."""
        # Each new symbol opens the way to the next, so small batches get further.
        n, chosen = max(fewest, most // 2), np.zeros((0, 0), np.int64)
        wander = wanderer(self.context.rng, self.graph, n)

        def act(level: int, states: Indices, _: Indices) -> Indices:
            nonlocal chosen
            chosen = chosen if level else self._sequences_from(states)
            return wander(level, states, chosen[:, level])

        return Request.scripted(n, self.graph.horizon, self.graph.n_actions, act)

    def _sequences_from(self, starts: Indices) -> Indices:
        graph, n = self.graph, len(starts)
        finished: Array = np.asarray(graph.by_symbol(graph.counts).all(axis=1))
        share = _TEST_SHARE * finished[np.unique(graph.automaton.symbols)].mean() ** _TEST_DELAY
        tests = self._tests.only(slice(int(share * n)))
        offered = Sequences.joined(self._plans, tests, self._to_rare_states(2 * n))
        actions = np.full((n, graph.horizon), -1)
        for start in np.unique(starts):
            own, chosen = np.flatnonzero(starts == start), offered.actions[offered.starts == start]
            actions[own[: len(chosen)]] = chosen[: len(own)]
        return actions

    def _to_rare_states(self, n: int) -> Sequences:
        """Most are chosen by their symbol, so that what is new comes before what is rearranged."""
        rng, graph, tries, symbols = (
            self.context.rng,
            self.graph,
            self._tries,
            self.graph.automaton.symbols,
        )
        sightings = 1 + graph.by_symbol(graph.counts).sum(axis=1)[symbols]
        if graph.prototypes is not None:
            sightings *= familiarity(rng, graph.prototypes)[symbols]
        steps_left = np.maximum(graph.horizon - self._shortest.costs, 0)
        by_symbol = (_ALL_TRIED + (tries == 0).sum(axis=1)) * (steps_left / sightings) ** _RARITY
        by_state = self._within_reach / (1 + tries.sum(axis=1)) ** _RARITY
        chances = (
            _BY_SYMBOL * by_symbol / by_symbol.sum() + (1 - _BY_SYMBOL) * by_state / by_state.sum()
        )
        targets = rng.choice(len(tries), n, p=chances)
        last = (tries[targets] + rng.random((n, graph.n_actions))).argmin(axis=1)
        safest = ShortestPaths.through(
            self.context.kernels, graph.automaton, 1 + _DETOUR * self._risks
        )
        safe, short = (paths.to(targets, last, graph.horizon) for paths in (safest, self._shortest))
        too_long = safe.actions[:, 0] < 0
        safe.starts[too_long], safe.actions[too_long] = short.only(too_long)
        return safe

    @functools.cached_property
    def _plans(self) -> Sequences:
        """The best from each start, unless they have been run. A false shortcut corrects itself."""
        graph, automaton = self.graph, self.graph.automaton
        starts, gains = (
            automaton.targets[automaton.sources == START],
            graph.rewards - graph.rewards.min(),
        )
        empty = Sequences(starts, np.full((len(starts), graph.horizon), -1))
        if not gains.any():
            return empty.only(slice(0))
        # A prize that decays seems small on a step that was only ever reached late.
        even = np.where(gains > (np.median(gains) + gains.max()) / 2, gains.max(), gains)
        onward = functools.partial(graph.continued, self.context.kernels, empty, starts)
        plans = (
            onward(each, _DISCOUNT ** (1 + detour * self._risks), np.inf)
            for each, detour in ((gains, 0), *((even, detour) for detour in _PLAN_DETOURS))
        )
        return self._not_yet_run(Sequences.joined(*plans))

    @functools.cached_property
    def _tests(self) -> Sequences:
        """Each takes a step that was merged, and then a sequence that distinguishes its target.

        It comes by the very history that the merge was decided on, so the result counts there.
        """
        graph, automaton, merged = self.graph, self.graph.automaton, self.graph.supports < UNMERGED
        kernels = self.context.kernels
        paths = ShortestPaths.through(kernels, automaton, np.where(merged, graph.horizon, 1.0))
        own = (
            merged & (automaton.sources != START) & (paths.costs[automaton.sources] < graph.horizon)
        )
        own = np.flatnonzero(own)[np.argsort(automaton.sources[own], kind="stable")[:_MAX_TESTS]]
        begun = paths.to(automaton.sources[own], automaton.actions[own], graph.horizon)
        kinds = packed(automaton.symbols[automaton.sources], automaton.actions)
        outcomes = packed(
            kinds, automaton.symbols[automaton.targets], graph.rewards > np.median(graph.rewards)
        )
        alike, same = (
            np.bincount(numbers := kernels.number_distinct(each)[1])[numbers]
            for each in (kinds, outcomes)
        )
        discounts, enough = np.full(len(kinds), _TEST_DISCOUNT), 2 * np.log(len(automaton))
        onward = functools.partial(graph.continued, kernels, begun, automaton.targets[own])
        return self._not_yet_run(onward(np.log(alike / same), discounts, enough))

    def _not_yet_run(self, sequences: Sequences) -> Sequences:
        """Each once. They are compared by a sum of random codes for their steps."""
        codes = self._codes[np.arange(self.graph.horizon), sequences.actions]
        digests, run = codes.sum(axis=1) + sequences.starts, self._prefixes_run
        firsts = np.sort(np.unique(digests, return_index=True)[1])
        places = np.searchsorted(run, digests[firsts]).clip(max=len(run) - 1)
        return sequences.only(firsts[run[places] != digests[firsts]])

    @functools.cached_property
    def _prefixes_run(self) -> Indices:
        steps = self._codes[np.arange(self.graph.horizon), self.situation.actions]
        return np.sort(steps.cumsum(axis=1) + self.situation.mdp.labels[:, :1], axis=None)

    @functools.cached_property
    def _codes(self) -> Indices:
        shape = self.graph.horizon, self.graph.n_actions
        return np.pad(np.random.default_rng(0).integers(2**48, size=shape), ((0, 0), (0, 1)))

    @functools.cached_property
    def _risks(self) -> Doubles:
        """How little speaks for each step."""
        return 1 / (1 + self.graph.supports.clip(0)) / self.graph.counts

    @functools.cached_property
    def _tries(self) -> Doubles:
        return self.graph.by_state(self.graph.counts)

    @functools.cached_property
    def _shortest(self) -> ShortestPaths:
        return ShortestPaths.through(self.context.kernels, self.graph.automaton)

    @property
    def _within_reach(self) -> Array:
        return self._shortest.costs < self.graph.horizon
