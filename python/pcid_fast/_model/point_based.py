"""Planning over beliefs, by point-based value iteration (Pineau, Gordon and Thrun 2003)."""

from dataclasses import dataclass

import numpy as np

from pcid_fast import _checks
from pcid_fast._kernels import Kernels
from pcid_fast._model.beliefs import BeliefFilter
from pcid_fast._model.dynamics import Dynamics, Plan, reward_origin
from pcid_fast._model.filtering import Candidates
from pcid_fast._types import Doubles, Indices, Singles

_POINTS = 64
"""Beliefs for each symbol. Time grows as their square."""
_MIN_POINTS = 8
_PLAN_VALUES = 1 << 23
"""A large model gets fewer points, so that its plan stays within this."""
_SIMULATED_STEPS = 3000
_MIN_EPISODES = 32
_VALUED_EPISODES = 2000
_PASSES = 2
"""Each finds its beliefs by following the plan before it. The first follows QMDP."""
_RESOLUTION = 30
"""Beliefs count as one if their chances agree to one part in this many."""
_EVERYWHERE = 1e-3
"""Is added to each belief, so that its vector also does well in the states that it rules out."""
_IMPATIENCE = 1e-3
"""The discount over the whole horizon. Of equal plans it takes the one that is paid soonest."""


@dataclass(frozen=True, eq=False)
class BeliefPlanner:
    kernels: Kernels
    dynamics: Dynamics
    shown: Indices
    """The symbol of each state. Every level has them all."""

    def plan(self, rewards: Doubles, last: Doubles | None = None, passes: int = _PASSES) -> Plan:
        """For as many levels as there are rewards. `last` is what each state is worth after them.

        Its values are those of each state at level 0, under the vector that its symbol begins with.
        """
        dynamics, rng = self.dynamics, np.random.default_rng(0)
        last = np.zeros(dynamics.width) if last is None else last
        tried = dynamics.visits[: len(rewards)] > 0
        offset = reward_origin(rewards[tried])
        rewards = dynamics.pessimistic(np.where(tried, rewards - offset, 0))
        plan = dynamics.solve(self.kernels, len(rewards), rewards, last[None], True)
        met: list[Singles] = []
        for _ in range(passes if len(rewards) else 0):
            met += self._simulated(plan, rng)
            plan = self._backed_up(rewards, last, np.vstack(met), rng)
        return Plan(plan.values + offset * len(rewards), plan.actions, plan.advantages)

    def values_in(
        self, world: Dynamics, rewards: list[Doubles], plan: Plan, rng: np.random.Generator
    ) -> list[float]:
        """A plan's mean return under each of some rewards, if the states move as in `world`."""
        assert plan.advantages is not None
        n, totals = _VALUED_EPISODES, np.zeros(len(rewards))
        tracker = BeliefFilter(self.kernels, self.dynamics, np.zeros(n, np.int64), self.shown)
        states, running = rng.choice(len(self.shown), n, p=world.start), np.ones(n, bool)
        for level, table in enumerate(plan.advantages):
            actions = tracker.step(Candidates.certain(self.shown[states]), table)[1]
            totals += [each[level, states, actions][running].sum() for each in rewards]
            sums = world.dense(level)[states, actions].cumsum(axis=1)
            states, running = (
                (sums > rng.random((n, 1))).argmax(axis=1),
                running & (sums[:, -1] > 0),
            )
        return list(totals / n)

    def _simulated(self, plan: Plan, rng: np.random.Generator) -> list[Singles]:
        """The beliefs at each level. Some episodes keep to the plan, and others stray often."""
        assert plan.advantages is not None
        n = max(_MIN_EPISODES, _SIMULATED_STEPS // len(plan.advantages))
        tracker = BeliefFilter(self.kernels, self.dynamics, np.zeros(n, np.int64), self.shown)
        straying, met = rng.random(n) ** 3, []

        def divert(level: int, states: Indices, planned: Indices) -> Indices:
            others = rng.integers(self.dynamics.n_actions, size=n)
            return np.where(rng.random(n) < straying, others, planned)

        for table in plan.advantages:
            sums = tracker.predicted().cumsum(axis=1)
            drawn = (sums > rng.random((n, 1)) * sums[:, -1:]).argmax(axis=1)
            tracker.step(Candidates.certain(self.shown[drawn]), table, divert)
            met.append(tracker.beliefs.astype(np.float32))
        return met

    def _backed_up(
        self, rewards: Doubles, last: Doubles, met: Singles, rng: np.random.Generator
    ) -> Plan:
        (levels, width, n_actions), shown = rewards.shape, self.shown
        count = int(np.clip(_PLAN_VALUES // rewards.size, _MIN_POINTS, _POINTS))
        _checks.within_memory("The policy", rewards.size * count, "Lower the horizon.")
        tables = np.zeros((levels, 1, width, n_actions * count), np.float32)
        vectors, points = last[:, None].astype(np.float32), _points(met, shown, count, rng)
        members = (np.arange(shown.max() + 1)[:, None] == shown).astype(np.float32)
        for level in reversed(range(levels)):
            tables[level, 0] = self.kernels.back_up_beliefs(
                *self.dynamics.rows(level), rewards[level], shown, shown, points, vectors
            )
            values = tables[level, 0].reshape(width, n_actions, count)
            best = np.tensordot(members, values * points[:, None], axes=1).argmax(axis=1)[shown]
            exact = np.take_along_axis(values, best[:, None], axis=1)[:, 0]
            vectors = exact * np.float32(1 - _IMPATIENCE / levels)
        first = (members @ (self.dynamics.start[:, None] * exact)).argmax(axis=1)[shown]
        actions = (tables.argmax(axis=3) // count).astype(np.int16)
        return Plan(exact[None, np.arange(width), first].astype(np.float64), actions, tables)


def _points(met: Singles, shown: Indices, count: int, rng: np.random.Generator) -> Singles:
    """(states, count): for each symbol, beliefs that were met, mostly often, and then sure ones."""
    codes = np.rint(met * _RESOLUTION) @ rng.random(len(shown))
    _, firsts, times = np.unique(codes, return_index=True, return_counts=True)
    met = met[firsts[np.argsort(rng.exponential(size=len(times)) / times)]]
    owners, points = shown[met.argmax(axis=1)], np.zeros((len(shown), count), np.float32)
    for symbol in np.unique(shown):
        clones = shown == symbol
        own = np.vstack([met[owners == symbol][:count, clones], np.eye(clones.sum())])
        points[clones] = own[np.arange(count).clip(max=len(own) - 1)].T
    return points + np.float32(_EVERYWHERE)
