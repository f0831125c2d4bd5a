"""Transition counts between decoded states, and planning on them."""

import copy
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pcid_fast import _checks
from pcid_fast._kernels import Kernels
from pcid_fast._kernels.filtering import Prior
from pcid_fast._kernels.planning import KEY_FIELD_BITS
from pcid_fast._types import Array, Doubles, Indices, Singles

NEARLY_DETERMINISTIC = 0.9
"""A mean agreement above which a world shows no distractor that moves by itself."""
_PAIR_WEIGHT = 20
"""The most repeats that one pair counts for, so that an absorbing state does not speak for all."""
_PLAN_VALUES = 1 << 21
_FAR_REWARD = 512
"""Rewards that are all larger are taken from an origin, or rounding would hide their spread."""
_RISK = 0.05
"""The chance that any of a state's actions is luckier than a pessimistic plan allows for."""
_UNSEEN = 3
"""An outcome that n tries never showed has a chance of at most about this over n."""
_MOST_LUCK = 0.9
"""Of a mean's height above the lowest plausible one. The rest keeps rare prizes in order."""
_LATER_PAY = 1e-6
"""The advantage lost by an equal action that pays later. Any real difference outweighs it."""


def reward_origin(rewards: Array) -> float:
    """What to take from every reward: the one nearest to zero if all are far on one side, or 0."""
    if not rewards.size:
        return 0.0
    low, high = float(rewards.min()), float(rewards.max())
    return low if low > _FAR_REWARD else high if high < -_FAR_REWARD else 0.0


@dataclass(frozen=True, eq=False)
class TransitionCounts:
    """How often each transition was seen and what it paid, sorted by key."""

    keys: Indices = field(default_factory=lambda: np.zeros(0, np.int64))
    counts: Indices = field(default_factory=lambda: np.zeros(0, np.int64))
    reward_sums: Doubles = field(default_factory=lambda: np.zeros(0))
    reward_squares: Doubles = field(default_factory=lambda: np.zeros(0))

    @classmethod
    def of(cls, fields: Sequence[Indices | int], *totals: Array) -> "TransitionCounts":
        """From levels, states, actions and next states, in any order and with repeats."""
        return cls._combined(cls.keys_of(*fields), *totals)

    @staticmethod
    def keys_of(*fields: Any) -> Indices:
        return functools.reduce(lambda high, low: (high << KEY_FIELD_BITS) | low, fields)

    @classmethod
    def _combined(cls, keys: Indices, *totals: Array) -> "TransitionCounts":
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        is_first = np.ones(len(keys), bool)
        is_first[1:] = keys[1:] != keys[:-1]
        firsts = np.flatnonzero(is_first)
        return cls(keys[firsts], *(np.add.reduceat(total[order], firsts) for total in totals))

    @property
    def columns(self) -> tuple[Array, ...]:
        return self.keys, self.counts, self.reward_sums, self.reward_squares

    def __add__(self, other: "TransitionCounts") -> "TransitionCounts":
        both = map(np.concatenate, zip(self.columns, other.columns, strict=True))
        in_order = len(self.keys) and len(other.keys) and self.keys[-1] < other.keys[0]
        return TransitionCounts(*both) if in_order else self._combined(*both)

    def paying_more(self, amount: float) -> "TransitionCounts":
        """With `amount` added to every reward."""
        sums = self.reward_sums + amount * self.counts
        squares = self.reward_squares + amount * (self.reward_sums + sums)
        return TransitionCounts(self.keys, self.counts, sums, squares)

    @functools.cached_property
    def by_pair(self) -> "TransitionCounts":
        """With every next state taken for state 0."""
        return self._combined(self.keys >> KEY_FIELD_BITS << KEY_FIELD_BITS, *self.columns[1:])

    @property
    def rewards_vary(self) -> Array:
        """For each entry, whether it has paid different amounts, beyond rounding."""
        return self.reward_squares * self.counts * (1 - 1e-9) > self.reward_sums**2

    def agreement(self) -> tuple[Doubles, Doubles]:
        """For each pair that was tried: its tries, and the chance that two of them agree."""
        owners = np.cumsum(np.diff(self.keys >> KEY_FIELD_BITS, prepend=-1) > 0) - 1
        tries = np.bincount(owners, self.counts).astype(np.float64)
        agreeing = np.bincount(owners, self.counts * (self.counts - 1))
        return tries, agreeing / np.maximum(tries * (tries - 1), 1)

    def mean_agreement(self) -> float:
        """Over the pairs that were repeated. It is 1 without enough of those."""
        tries, shares = self.agreement()
        repeats = np.minimum(tries * (tries - 1) / 2, _PAIR_WEIGHT)
        return (
            float(np.average(shares, weights=repeats)) if repeats.sum() >= 2 * _PAIR_WEIGHT else 1.0
        )

    def without(self, levels: range) -> "TransitionCounts":
        level = self.keys >> 3 * KEY_FIELD_BITS
        kept = (level < levels.start) | (level >= levels.stop)
        return TransitionCounts(*(column[kept] for column in self.columns))

    def spread(self, sources: Indices) -> "TransitionCounts":
        """Counts in which each level has the entries of its source level here."""
        bounds = np.searchsorted(self.fields[0], np.arange(sources.max() + 2))
        sizes = np.diff(bounds)[sources]
        entries = np.arange(sizes.sum()) + np.repeat(
            bounds[sources] - sizes.cumsum() + sizes, sizes
        )
        moves = np.repeat(np.arange(len(sources)) - sources, sizes) << 3 * KEY_FIELD_BITS
        return TransitionCounts(
            self.keys[entries] + moves, *(each[entries] for each in self.columns[1:])
        )

    @functools.cached_property
    def fields(self) -> tuple[Indices, Indices, Indices, Indices]:
        """The level, state, action and next state of each entry."""
        keys, bits = self.keys, KEY_FIELD_BITS
        mask = (1 << bits) - 1
        return keys >> 3 * bits, (keys >> 2 * bits) & mask, (keys >> bits) & mask, keys & mask


@dataclass(frozen=True, eq=False)
class Plan:
    """A table of decisions for each of several tasks."""

    values: Doubles
    """(tasks, states) at level 0."""
    actions: Array
    """(levels, tasks, states)."""
    advantages: Singles | None
    """(levels, tasks, states, actions): 0 for the best actions, down to −1. It is needed only by
    decoders that weigh several states."""

    @classmethod
    def joined(cls, plans: Sequence["Plan"]) -> "Plan":
        advantages = [plan.advantages for plan in plans if plan.advantages is not None]
        return cls(
            np.concatenate([plan.values for plan in plans]),
            np.concatenate([plan.actions for plan in plans], axis=1),
            np.concatenate(advantages, axis=1) if advantages else None,
        )


class Dynamics:
    """The maximum-likelihood MDP of some counts. Each level is padded to `width` states."""

    def __init__(
        self, transitions: TransitionCounts, start: Doubles, n_states: Sequence[int], n_actions: int
    ):
        self.transitions, self.start = transitions, start
        self.n_states, self.n_actions = tuple(n_states), n_actions
        self.width = max(n_states)
        self.shape = (len(n_states) - 1, self.width, n_actions)
        size = self.shape[0] * self.width * n_actions
        _checks.within_pair_limit(*self.shape)
        levels, states, actions, self._successors = transitions.fields
        self._rows = (levels * self.width + states) * n_actions + actions
        self._row_starts = np.zeros(size + 1, np.int64)
        np.cumsum(np.bincount(self._rows, minlength=size), out=self._row_starts[1:])
        self.visits = self.sum_by_pair(transitions.counts)
        self.probabilities = transitions.counts / self.visits.ravel()[self._rows]

    @property
    def prior(self) -> Prior:
        """The counts as the filter takes them."""
        return (
            self.width,
            self.n_actions,
            self._row_starts,
            self._successors,
            self.transitions.counts,
        )

    @functools.cached_property
    def usual_successors(self) -> Indices:
        """For each level, state and action, the outcome that is likelier than not, or −1."""
        table, likely = np.full(self.shape, -1), self.probabilities > 0.5
        table.ravel()[self._rows[likely]] = self._successors[likely]
        return table

    def rows(self, level: int) -> tuple[Indices, Indices, Doubles]:
        """Where each of a level's pairs starts in the next two: all successors, and all chances."""
        pairs = self.width * self.n_actions
        starts = self._row_starts[level * pairs : (level + 1) * pairs + 1]
        return starts, self._successors, self.probabilities

    def sum_by_pair(self, entries: Array) -> Doubles:
        """Adds up one number for each entry of the counts, by level, state and action."""
        sums = np.bincount(self._rows, entries, len(self._row_starts) - 1)
        return sums.astype(np.float64, copy=False).reshape(self.shape)

    def mean_rewards(self) -> Doubles:
        return self.sum_by_pair(self.transitions.reward_sums) / np.maximum(self.visits, 1)

    def dense(self, level: int) -> Doubles:
        """Shape (states, actions, next states). An untried pair has a row of zeros."""
        table = np.zeros((self.n_states[level], self.n_actions, self.n_states[level + 1]))
        pairs = self.width * self.n_actions
        own = slice(self._row_starts[level * pairs], self._row_starts[(level + 1) * pairs])
        _, states, actions, successors = self.transitions.fields
        table[states[own], actions[own], successors[own]] = self.probabilities[own]
        return table

    def spread_forward(self, kernels: Kernels, marked: Array, least_chance: float = 0) -> Array:
        """Also marks every level and state that the marked ones lead to, by likely enough steps."""
        return self.likeliest_paths(kernels, marked, self.probabilities >= least_chance) > 0

    def likeliest_paths(self, kernels: Kernels, starts: Array, chances: Array) -> Doubles:
        """For each level and state, the chance of the likeliest single path from any start."""
        rows = self._row_starts, self._successors, chances
        return kernels.likeliest_paths(*rows, self.n_actions, starts)

    def cover(
        self, kernels: Kernels, level: int, states: Indices | None = None, advantages: bool = True
    ) -> Plan:
        """Algorithm 3: for each of a level's states, the policy most likely to reach it."""
        targets = np.arange(self.n_states[level]) if states is None else states
        return self.solve(
            kernels, level, None, (targets[:, None] == np.arange(self.width)) * 1.0, advantages
        )

    def covers(
        self, kernels: Kernels, level: int, states: Indices, advantages: bool
    ) -> Iterator[tuple[slice, Plan]]:
        """`cover`, in as many parts as memory demands."""
        per_state = (level + 1) * self.width * (self.n_actions if advantages else 1)
        size = max(1, _PLAN_VALUES // per_state)
        for first in range(0, len(states), size):
            part = slice(first, first + size)
            yield part, self.cover(kernels, level, states[part], advantages)

    def reach(self, cover: Plan) -> Doubles:
        """The predicted chance that each policy of a cover arrives."""
        return cover.values[:, : len(self.start)] @ self.start

    def one_step_back(self, kernels: Kernels, values: Doubles) -> Doubles:
        """The best expectation at level 0 of each row of values at level 1."""
        return self.solve(kernels, 1, None, values, False).values

    def best_plan(self, kernels: Kernels, rewards: Doubles, advantages: bool = True) -> Plan:
        last = np.zeros((1, self.width))
        return self.solve(kernels, len(rewards), self.pessimistic(rewards), last, advantages)

    def plan_to_follow(self, kernels: Kernels, rewards: Doubles, prefers_sooner: bool) -> Plan:
        """The best plan for rewards of any size. Of equal ones, it may take that paid soonest."""
        tried, horizon = self.visits > 0, len(rewards)
        origin = reward_origin(rewards[tried])
        rewards = np.where(tried, rewards - origin, 0) if origin else rewards
        best = self.best_plan(kernels, rewards)
        values, actions, advantages = best.values + origin * horizon, best.actions, best.advantages
        if prefers_sooner:
            assert advantages is not None
            tied, steps_left = advantages[:, 0] == 0, np.arange(horizon, 0, -1)[:, None, None]
            paid = np.where(tied, self.pessimistic(rewards) * steps_left, -np.inf)
            actions = self.solve(kernels, horizon, paid, np.zeros((1, self.width)), False).actions
            passed_over = actions[..., None] != np.arange(self.n_actions)
            advantages = advantages - np.float32(_LATER_PAY) * passed_over
        return Plan(values, actions, advantages)

    def reward_spread(self) -> float:
        """The standard deviation of a reward about its mean, over the pairs where it varies."""
        pairs = self.transitions.by_pair
        if not (varies := pairs.rewards_vary).any():
            return 0.0
        squares = pairs.reward_squares - pairs.reward_sums**2 / pairs.counts
        return float(np.sqrt(squares[varies].sum() / (pairs.counts[varies] - 1).sum()))

    def cautious_plan(
        self, kernels: Kernels, rewards: Doubles, prefers_sooner: bool = False
    ) -> Plan:
        """Its values are not the model's. Where outcomes are random, each pair is taken to have
        been tried once more, and to have led to the worst that can happen."""
        cautious, tried = copy.copy(self), self.visits > 0
        if (self.probabilities < 1).any():
            cautious.probabilities = self.transitions.counts / (self.visits.ravel()[self._rows] + 1)
            rewards = np.where(tried, rewards - rewards[tried].min(initial=0), 0)
        return cautious.plan_to_follow(kernels, rewards, prefers_sooner)

    def luck(self, spread: float) -> Doubles:
        """What chance could have added to each mean, if uncertain rewards have this deviation."""
        tries, (sums, squares) = (
            self.visits.clip(1),
            map(self.sum_by_pair, self.transitions.columns[2:]),
        )
        # One that has always been the same can hide only an outcome that is rare.
        hidden = np.where(squares * tries * (1 - 1e-9) > sums**2, 1, np.minimum(_UNSEEN / tries, 1))
        errors = spread * np.sqrt(2 * np.log(self.n_actions / _RISK) * hidden / tries)
        # Doubts must not add up to a cost that no mean hints at, or ending early would look best.
        means = sums / tries
        return np.asarray(np.minimum(errors, _MOST_LUCK * (means - 2 * means.min(initial=0))))

    def values_by_level(self, rewards: Doubles, actions: Array | None = None) -> Doubles:
        """Of each level, state and action, if a table of actions follows, or else the best ones."""
        worth, values, pairs = rewards.copy(), np.zeros(self.width), self.width * self.n_actions
        for level in reversed(range(len(rewards))):
            own = slice(self._row_starts[level * pairs], self._row_starts[(level + 1) * pairs])
            onward = self.probabilities[own] * values[self._successors[own]]
            sums = np.bincount(self._rows[own] - level * pairs, onward, pairs)
            worth[level] += sums.reshape(self.width, -1)
            chosen = worth[level].argmax(axis=1) if actions is None else actions[level]
            values = np.nan_to_num(worth[level, np.arange(self.width), chosen], neginf=0)
        return worth

    def favouring(self, rewards: Doubles, actions: Array) -> Doubles:
        """The rewards, lowered just so far that no action is better than those of a table."""
        worth = self.values_by_level(rewards, actions)
        chosen = np.take_along_axis(worth, actions[..., None].astype(np.int64), axis=2)
        return np.asarray(rewards - np.where(np.isclose(worth, chosen), 0, worth - chosen).clip(0))

    def value_of(self, kernels: Kernels, rewards: Doubles, plan: Plan) -> float:
        """The predicted return of a plan's first task."""
        followed = plan.actions[:, 0, :, None] == np.arange(self.n_actions)
        paid = np.where(followed, self.pessimistic(rewards), -np.inf)
        solution = self.solve(kernels, len(paid), paid, np.zeros((1, self.width)), False)
        return float(self.reach(solution)[0])

    def steer(self, kernels: Kernels, bonuses: Doubles, going_on: Array, advantages: bool) -> Plan:
        """The bonuses' last axis has the tasks. What follows a level and state is discounted."""
        chances = self.probabilities * going_on.repeat(self.n_actions)[self._rows]
        last = np.zeros((bonuses.shape[3], self.width))
        return self.solve(kernels, len(bonuses), bonuses, last, advantages, chances)

    def chance_of_entering(self, kernels: Kernels, marked: Array) -> float:
        """The best chance that an episode acts in any of the marked levels and states."""
        paid = np.repeat(marked * 1.0, self.n_actions).reshape(*self.shape, 1)
        return float(self.reach(self.steer(kernels, paid, ~marked, False))[0])

    def pessimistic(self, rewards: Doubles) -> Doubles:
        # An untried pair ends the model's episode, which must not pass for a way out of costs.
        levels_left = np.arange(len(rewards), 0, -1)[:, None, None]
        worst_case = rewards.min(initial=0) * levels_left
        return np.where(
            self.visits[: len(rewards)] > 0, rewards, np.minimum(rewards, 0) + worst_case
        )

    def solve(
        self,
        kernels: Kernels,
        levels: int,
        rewards: Doubles | None,
        last: Doubles,
        advantages: bool,
        chances: Doubles | None = None,
    ) -> Plan:
        """Backward induction over the first `levels` levels, from each row of values in `last`."""
        pairs = levels * self.width * self.n_actions
        size = len(last) * (pairs if advantages else levels * self.width)
        _checks.within_memory("The policies", size, "Lower max_states or the horizon.")
        chances = self.probabilities if chances is None else chances
        rows = self._row_starts[: pairs + 1], self._successors, chances
        return Plan(*kernels.backward_induction(*rows, self.n_actions, rewards, last, advantages))
