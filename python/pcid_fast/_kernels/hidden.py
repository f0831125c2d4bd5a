"""NumPy twins of the kernels in hmm.hpp and point_based.hpp."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pcid_fast._types import Array, Doubles, Indices, Singles

HmmArrays = tuple[Indices, Indices, Indices, Array, Array]
"""Each symbol's clones, each block's source and target, and the chances of moves and rewards."""
LatticeArrays = tuple[Indices, Array, Singles, Array]
"""The episodes' lengths, and each step's blocks, weights and class of reward."""

_VALUES_AT_ONCE = 1 << 22
_LARGEST_MESSAGE = 1e12
_LEAST_KEPT = 1e-6


class _Passes:
    """Pads every block to one square. A last block of zeros stands for −1, as does a last class."""

    def __init__(self, model: HmmArrays, lattice: LatticeArrays) -> None:
        (sizes, sources, targets, moves, rewards), n = model, len(lattice[0])
        self.real = np.arange(size := sizes.max()) < sizes[:, None]
        self.in_rows = np.vstack([self.real[sources], np.zeros(size, bool)])
        self.in_blocks = self.in_rows[:, :, None] & self.real[np.append(targets, 0), None]
        self.moves = np.zeros(self.in_blocks.shape, np.float32)
        self.rewards = np.ones((len(self.moves), size, rewards.shape[1] + 1), np.float32)
        self.moves[self.in_blocks], self.rewards[self.in_rows, :-1] = moves, rewards
        count = lattice[2].shape[1]
        self.weights, self.classes = lattice[2].reshape(n, -1, count), lattice[3].reshape(n, -1)
        self.blocks = lattice[1].reshape(n, -1, count, count)
        self.running = np.arange(self.classes.shape[1]) < lattice[0][:, None]

    def forward(self) -> Iterator[tuple[slice, Singles, Singles]]:
        """For a few episodes at a time: their beliefs, and the chance of each step."""
        (n, steps, count), size = self.weights.shape, self.moves.shape[1]
        most = max(1, _VALUES_AT_ONCE // (count * size * max(count * size, steps)))
        for own in (slice(first, first + most) for first in range(0, n, most)):
            beliefs = np.zeros((steps + 1, len(self.weights[own]), count, size), np.float32)
            beliefs[0, :, 0, 0], totals = 1, np.ones(beliefs.shape[:2], np.float32)[1:]
            for step, running in enumerate(self.running[own].T):
                after = np.einsum("nci,ncdij->ndj", beliefs[step], self.arcs(own, step))
                totals[step] = np.where(running, after.sum(axis=(1, 2)).clip(1e-30), 1)
                beliefs[step + 1] = after * (running / totals[step])[:, None, None]
            yield own, beliefs, totals

    def arcs(self, own: slice, step: int) -> Singles:
        """(episodes, candidate, next candidate, clone, next clone)."""
        blocks = self.blocks[own, step]
        paid = self.rewards[blocks, :, self.classes[own, step, None, None]]
        return self.moves[blocks] * (paid * self.weights[own, step, None, :, None])[..., None]


class HiddenKernels:
    def expected_counts(
        self, model: HmmArrays, lattice: LatticeArrays, shares: Array, /
    ) -> tuple[float, Singles, Singles, Doubles]:
        passes, likelihood, sources = _Passes(model, lattice), 0.0, np.append(model[1], 0)
        moves, rewards = np.zeros_like(passes.moves), np.zeros_like(passes.rewards)
        pairs = passes.real[:, :, None] & passes.real[:, None] & bool(len(shares))
        losses, visits = np.zeros(pairs.shape), np.ones(passes.real.shape)
        visits[passes.real] = shares if len(shares) else 1
        for own, beliefs, totals in passes.forward():
            likelihood += float(np.log(totals, dtype=np.float64).sum())
            after = np.ones_like(beliefs[0])
            for step in reversed(range(len(totals))):
                running, blocks = passes.running[own, step], passes.blocks[own, step]
                after *= (running / totals[step])[:, None, None]
                onward = passes.arcs(own, step) * after[:, None, :, None]
                counts = onward * beliefs[step][:, :, None, :, None]
                np.add.at(moves, blocks, counts)
                paid: Any = blocks, slice(None), passes.classes[own, step, None, None]
                np.add.at(rewards, paid, counts.sum(axis=4))
                after = onward.sum(axis=(2, 4)).clip(max=_LARGEST_MESSAGE)
                if len(shares):
                    known = running[:, None] & (blocks.max(axis=2) >= 0)
                    shown = sources[blocks.max(axis=2)[known]]
                    lost = _losses(beliefs[step][known], after[known], visits[shown])
                    np.add.at(losses, shown, lost)
                after[~running] = 1
        found = moves[passes.in_blocks], rewards[passes.in_rows, :-1], np.tril(losses, -1)[pairs]
        return likelihood, *found

    def sample_paths(self, model: HmmArrays, lattice: LatticeArrays, uniforms: Array, /) -> Array:
        passes, states = _Passes(model, lattice), np.full(uniforms.shape, -1, np.int32)
        firsts = (model[0].cumsum() - model[0])[np.append(model[2], 0)]
        for own, beliefs, totals in passes.forward():
            chances, rows = np.zeros_like(beliefs[0]), np.arange(beliefs.shape[1])
            for step in reversed(range(len(totals))):
                last = lattice[0][own] == step + 1
                chances[last] = beliefs[step + 1][last]
                sums = chances.reshape(len(rows), -1).cumsum(axis=1)
                marks = uniforms[own, step, None].clip(max=0.999999) * sums[:, -1:]
                slots, clones = np.divmod((sums > marks).argmax(axis=1), beliefs.shape[3])
                blocks = passes.blocks[own, step][rows, :, slots].max(axis=1)
                states[own, step] = np.where(sums[:, -1] > 0, firsts[blocks] + clones, -1)
                chances = beliefs[step] * passes.arcs(own, step)[rows, :, slots, :, clones]
                chances[~passes.running[own, step]] = 0
        return states

    def back_up_beliefs(
        self,
        row_starts: Indices,
        successors: Indices,
        chances: Doubles,
        rewards: Doubles,
        shown: Indices,
        shown_next: Indices,
        points: Singles,
        vectors: Singles,
        /,
    ) -> Singles:
        moves = np.zeros((rewards.size, len(vectors)), np.float32)
        own = slice(row_starts[0], row_starts[-1])
        moves[np.arange(rewards.size).repeat(np.diff(row_starts)), successors[own]] = chances[own]
        moves = moves.reshape(*rewards.shape, -1)
        values = rewards[..., None].repeat(points.shape[1], axis=2).astype(np.float32)
        for states in (shown == symbol for symbol in np.unique(shown)):
            for symbol in np.unique(shown_next[moves[states].any(axis=(0, 1))]):
                block = moves[states][:, :, shown_next == symbol].swapaxes(0, 1)
                onward = block @ vectors[shown_next == symbol]
                best = (points[states].T @ onward).argmax(axis=2)
                values[states] += np.take_along_axis(onward, best[:, None], 2).swapaxes(0, 1)
        return values.reshape(len(points), -1)


def _losses(now: Singles, later: Singles, shares: Doubles) -> Doubles:
    """(visits, clone, clone)."""
    weighted, posterior = shares * later, now * later
    mean = (weighted[:, :, None] + weighted[:, None]) / (shares[:, :, None] + shares[:, None])
    kept = 1 + (now[:, :, None] + now[:, None]) * mean - posterior[:, :, None] - posterior[:, None]
    return np.asarray(-np.log(kept.clip(_LEAST_KEPT)))
