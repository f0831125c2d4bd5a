"""Explores a deterministic world by routes: to try shortcuts, to test merges, and to find more."""

import functools
from dataclasses import dataclass

import numpy as np

from pcid_fast._adaptive.memory.atlas import Atlas, Routes, Ways
from pcid_fast._adaptive.memory.novelty import familiarity
from pcid_fast._adaptive.memory.wandering import wanderer
from pcid_fast._adaptive.remembered import UNMERGED, Memory
from pcid_fast._kernels import Kernels
from pcid_fast._model.filtering import Divert
from pcid_fast._model.machine import START
from pcid_fast._statistics.visits import packed
from pcid_fast._types import Array, Doubles, Features, Indices

_CAUTION = 20.0
"""Steps that a route to a target will go round, to avoid one that nothing supports."""
_DARING = 0.0, 1.0, 4.0
"""The same for the plans that are tried. The boldest is mostly wrong, and learns most."""
_SOONER = 0.999
"""A plan's discount, which only breaks ties."""
_RARITY = 2
"""The power of the visits by which a target is preferred. With 1, the many common ones win."""
_BY_LOOK = 0.75
"""The share of the targets that are chosen for a rare look, and not for a rare state."""
_TRIED = 0.02
"""What a state with no untried action counts for, beside one with a single one."""
_TEST_SHARE = 0.4
"""The most of a batch that tests merges."""
_TEST_DELAY = 4
"""It shrinks as this power of the share of looks that have tried every action. New looks first."""
_MOST_TESTS = 4000
"""Steps that are considered for it, which bounds a round's time."""
_TELLING = 0.9
"""The discount for what a test tells, since a short one leaves steps to wander."""


@dataclass(frozen=True, eq=False)
class Expeditions:
    kernels: Kernels
    memory: Memory
    atlas: Atlas
    table: Features | None
    """The looks, if they repeat exactly."""
    played: Array
    """The actions of the episodes so far."""

    @property
    def due(self) -> bool:
        """Whether an action within reach is untried, or a plan or a merge is untested."""
        untried = (self._tries[self._within_reach] == 0).any()
        return bool(untried or len(self._plans.starts) or len(self._tests.starts))

    def guide(self, rng: np.random.Generator) -> Divert:
        """Gives each episode a route once its start is seen, and lets it wander after that."""
        wander, routes = wanderer(rng, self.memory, self.atlas), np.zeros((0, 0), np.int64)

        def act(level: int, states: Indices, _: Indices) -> Indices:
            nonlocal routes
            routes = routes if level else self._routes_from(rng, states)
            return wander(level, states, routes[:, level])

        return act

    def _routes_from(self, rng: np.random.Generator, starts: Indices) -> Indices:
        n = len(starts)
        finished: Array = np.asarray(self.atlas.by_look(self.memory.counts).all(axis=1))
        share = _TEST_SHARE * finished[np.unique(self.atlas.machine.looks)].mean() ** _TEST_DELAY
        tests = self._tests.only(slice(int(share * n)))
        offered = Routes.joined(self._plans, tests, self._to_rare_states(rng, 2 * n))
        routes = np.full((n, self.atlas.horizon), -1)
        for start in np.unique(starts):
            own, chosen = np.flatnonzero(starts == start), offered.actions[offered.starts == start]
            routes[own[: len(chosen)]] = chosen[: len(own)]
        return routes

    def _to_rare_states(self, rng: np.random.Generator, n: int) -> Routes:
        """Most are chosen by their look, so that what is new comes before what is rearranged."""
        atlas, tries, looks = self.atlas, self._tries, self.atlas.machine.looks
        sightings = 1 + atlas.by_look(self.memory.counts).sum(axis=1)[looks]
        if self.table is not None:
            sightings *= familiarity(rng, self.table)[looks]
        steps_left = np.maximum(atlas.horizon - atlas.shortest.costs, 0)
        by_look = (_TRIED + (tries == 0).sum(axis=1)) * (steps_left / sightings) ** _RARITY
        by_state = self._within_reach / (1 + tries.sum(axis=1)) ** _RARITY
        chances = _BY_LOOK * by_look / by_look.sum() + (1 - _BY_LOOK) * by_state / by_state.sum()
        targets = rng.choice(len(tries), n, p=chances)
        last = (tries[targets] + rng.random((n, atlas.n_actions))).argmin(axis=1)
        careful, short = (
            ways.to(targets, last, atlas.horizon)
            for ways in (Ways.through(atlas.machine, 1 + _CAUTION * self._doubts), atlas.shortest)
        )
        too_long = careful.actions[:, 0] < 0
        careful.starts[too_long], careful.actions[too_long] = short.only(too_long)
        return careful

    @functools.cached_property
    def _plans(self) -> Routes:
        """The best from each start, unless they have been run. A false shortcut corrects itself."""
        machine = self.atlas.machine
        starts, paid = machine.targets[machine.sources == START], self.memory.rewards
        empty = Routes(starts, np.full((len(starts), self.atlas.horizon), -1))
        gains = paid - paid.min()
        if not gains.any():
            return empty.only(slice(0))
        # A prize that decays looks small on a step that was only ever reached late.
        even = np.where(gains > (np.median(gains) + gains.max()) / 2, gains.max(), gains)
        plans = (
            self.atlas.continued(
                empty, starts, each, _SOONER ** (1 + daring * self._doubts), np.inf
            )
            for each, daring in ((gains, 0), *((even, daring) for daring in _DARING))
        )
        return self._not_run(Routes.joined(*plans))

    @functools.cached_property
    def _tests(self) -> Routes:
        """Each takes a step that was merged, and goes on to what tells its target from lookalikes.

        It comes by the very history that the step was settled on, so the result counts there.
        """
        atlas, machine, merged = self.atlas, self.atlas.machine, self.memory.supports < UNMERGED
        ways = Ways.through(machine, np.where(merged, atlas.horizon, 1.0))
        own = merged & (machine.sources != START) & (ways.costs[machine.sources] < atlas.horizon)
        own = np.flatnonzero(own)[np.argsort(machine.sources[own], kind="stable")[:_MOST_TESTS]]
        routes = ways.to(machine.sources[own], machine.actions[own], atlas.horizon)
        kinds = packed(machine.looks[machine.sources], machine.actions)
        paid = self.memory.rewards > np.median(self.memory.rewards)
        alike, same = (
            np.bincount(numbers := self.kernels.number_distinct(each)[1])[numbers]
            for each in (kinds, packed(kinds, machine.looks[machine.targets], paid))
        )
        discounts, enough = np.full(len(kinds), _TELLING), 2 * np.log(len(machine))
        return self._not_run(
            atlas.continued(routes, machine.targets[own], np.log(alike / same), discounts, enough)
        )

    def _not_run(self, routes: Routes) -> Routes:
        """Each once. They are compared by a sum of random codes for their steps."""
        levels = np.arange(self.atlas.horizon)
        digests = self._codes[levels, routes.actions].sum(axis=1) + routes.starts
        firsts = np.sort(np.unique(digests, return_index=True)[1])
        places = np.searchsorted(self._run, digests[firsts]).clip(max=len(self._run) - 1)
        return routes.only(firsts[self._run[places] != digests[firsts]])

    @functools.cached_property
    def _run(self) -> Indices:
        steps = self._codes[np.arange(self.atlas.horizon), self.played]
        return np.sort(steps.cumsum(axis=1) + self.memory.labels[:, :1], axis=None)

    @functools.cached_property
    def _codes(self) -> Indices:
        shape = self.atlas.horizon, self.atlas.n_actions
        return np.pad(np.random.default_rng(0).integers(2**48, size=shape), ((0, 0), (0, 1)))

    @functools.cached_property
    def _doubts(self) -> Doubles:
        return 1 / (1 + self.memory.supports.clip(0)) / self.memory.counts

    @functools.cached_property
    def _tries(self) -> Doubles:
        return self.atlas.by_state(self.memory.counts)

    @property
    def _within_reach(self) -> Array:
        return self.atlas.shortest.costs < self.atlas.horizon
