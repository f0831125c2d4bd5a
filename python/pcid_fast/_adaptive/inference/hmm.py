"""A cloned hidden Markov model with actions (George et al. 2021), fitted by EM."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from pcid_fast._adaptive.inference.lattice import Lattice
from pcid_fast._adaptive.inference.outcomes import PRIOR
from pcid_fast._kernels import Kernels
from pcid_fast._kernels.hidden import HmmArrays
from pcid_fast._statistics.context import Context
from pcid_fast._types import Array, Doubles, Indices

_CONVERGED = 0.5
"""Nats that a pass must gain."""
_TINY = 1e-30


class Layout:
    """Where things are in the flat arrays of `hmm.hpp`. A row is a block and a source's clone, and
    an entry is a row and a target's clone. States are numbered symbol by symbol."""

    def __init__(self, lattice: Lattice, sizes: Indices) -> None:
        self.lattice, self.sizes, self.firsts = lattice, sizes, sizes.cumsum() - sizes
        self.shown, self.clones = _runs(sizes)
        self.blocks, clones = _runs(sizes[lattice.sources])
        self.rows, next_clones = _runs(sizes[lattice.targets[self.blocks]])
        self.states = self.firsts[lattice.sources[self.blocks]] + clones
        """Of each row."""
        self.successors = self.firsts[lattice.targets[self.blocks]][self.rows] + next_clones
        """Of each entry."""
        self.pairs = self.states * lattice.n_actions + lattice.actions[self.blocks]
        self._first_rows, self._first_entries = (
            np.flatnonzero(clones == 0),
            np.flatnonzero(next_clones == 0),
        )
        shares = lattice.shares / sizes[lattice.targets]
        self.move_prior = PRIOR * shares[self.blocks][self.rows]
        self.reward_prior = PRIOR * lattice.class_shares[self.blocks]

    def row(self, blocks: Array, states: Array) -> Indices:
        return np.asarray(self._first_rows[blocks] + self.clones[states])

    def entry(self, rows: Indices, successors: Array) -> Indices:
        return np.asarray(self._first_entries[rows] + self.clones[successors])

    def places_in(self, other: "Layout", states: Indices) -> tuple[Indices, Indices]:
        """Of these rows and entries, if each state here is that one of another layout."""
        rows = other.row(self.blocks, states[self.states])
        return rows, other.entry(rows[self.rows], states[self.successors])


@dataclass(frozen=True, eq=False)
class HMM:
    layout: Layout
    moves: Array
    """The expected count of each entry."""
    rewards: Array
    """The same for each row and class of reward."""
    likelihood: float = -math.inf

    @classmethod
    def of_states(cls, lattice: Lattice, states: Array) -> "HMM":
        """With a clone for each symbol and earlier state that occur together. `states` are those of
        the first episodes, or −1."""
        blocks, classes = lattice.blocks[: len(states), :, 0], lattice.classes[: len(states)]
        stride, known = int(states.max(initial=0)) + 1, (blocks >= 0) & (states >= 0)
        keys = lattice.targets[blocks] * stride + states
        occurs = np.bincount(keys[known], minlength=lattice.n_symbols * stride) > 0
        occurs[::stride] |= ~occurs.reshape(-1, stride).any(axis=1)
        layout = Layout(lattice, occurs.reshape(-1, stride).sum(axis=1))
        after = np.where(known, occurs.cumsum()[keys] - 1, -1)
        before = np.column_stack([np.full(len(after), layout.firsts[-1]), after[:, :-1]])
        known &= before >= 0
        rows, classes = layout.row(blocks[known], before[known]), classes[known]
        moves = np.bincount(layout.entry(rows, after[known]), minlength=len(layout.rows))
        rewards = np.zeros(layout.reward_prior.shape)
        np.add.at(rewards, (rows[classes >= 0], classes[classes >= 0]), 1)
        return cls(layout, moves, rewards)

    @functools.cached_property
    def row_visits(self) -> Doubles:
        return np.bincount(self.layout.rows, self.moves).astype(np.float64)

    @functools.cached_property
    def visits(self) -> Doubles:
        """Of each state, and never quite none."""
        visits: Array = np.bincount(self.layout.states, self.row_visits, len(self.layout.shown))
        return visits + 1e-6

    @functools.cached_property
    def chances(self) -> HmmArrays:
        own, lattice = self.layout, self.layout.lattice
        moves = (self.moves + own.move_prior) / (self._tries[own.pairs] + PRIOR)[own.rows]
        rewards = (self.rewards + own.reward_prior) / (self.rewards.sum(axis=1)[:, None] + PRIOR)
        return own.sizes, lattice.sources, lattice.targets, moves, rewards

    @functools.cached_property
    def costs(self) -> Doubles:
        """The nats that each state's parameters cost, after Cheeseman and Stutz (1996)."""
        from scipy.special import gammaln  # Slow to import.

        def of_counts(counts: Array, chances: Array, prior: Doubles) -> Doubles:
            return np.asarray(
                counts * np.log(chances + _TINY) - gammaln(counts + prior) + gammaln(prior)
            )

        own, (*_, moves, rewards), size = self.layout, self.chances, len(self.layout.shown)
        by_row = np.bincount(own.rows, of_counts(self.moves, moves, own.move_prior))
        by_row += of_counts(self.rewards, rewards, own.reward_prior).sum(axis=1)
        by_row += gammaln(self.rewards.sum(axis=1) + PRIOR) - gammaln(PRIOR)
        by_pair = gammaln(self._tries + PRIOR) - gammaln(PRIOR)
        return np.asarray(
            np.bincount(own.states, by_row, size) + by_pair.reshape(size, -1).sum(axis=1)
        )

    @property
    def score(self) -> float:
        """About the log marginal likelihood."""
        return self.likelihood - float(self.costs.sum())

    def fitted(self, kernels: Kernels, lattice: Lattice, fewest: int, most: int) -> "HMM":
        """After some passes of EM. The lattice may have only some of the layout's episodes."""
        model, steps = self, lattice.arrays
        for done in range(most):
            likelihood, moves, rewards, _ = kernels.expected_counts(
                model.chances, steps, np.zeros(0)
            )
            gain = likelihood - model.likelihood
            model = replace(model, moves=moves, rewards=rewards, likelihood=likelihood)
            if done >= fewest and gain < _CONVERGED:
                break
        return model

    def paths(self, context: Context) -> Array:
        """(episodes, levels): states that are drawn from their posterior."""
        lattice = self.layout.lattice
        uniforms = context.rng.random(lattice.classes.shape, np.float32)
        return context.kernels.sample_paths(self.chances, lattice.arrays, uniforms)

    @functools.cached_property
    def _tries(self) -> Doubles:
        size = len(self.layout.shown) * self.layout.lattice.n_actions
        return np.bincount(self.layout.pairs, self.row_visits, size).astype(np.float64)


def _runs(sizes: Indices) -> tuple[Indices, Indices]:
    """For runs of these sizes, end to end: each item's run, and its place in it."""
    owners = np.arange(len(sizes)).repeat(sizes)
    return owners, np.arange(len(owners)) - (sizes.cumsum() - sizes)[owners]
