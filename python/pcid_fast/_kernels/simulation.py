"""NumPy twins of the simulation kernels."""

import functools
from typing import Any

import numpy as np

from pcid_fast._types import Array, Doubles, Indices, Singles

Stream = np.random.Generator
LevelTables = tuple[int, Indices, Singles, Doubles]
"""The arguments of `advance` between the actions and the stream."""
EmissionCall = tuple[Any, ...]
"""The name of an `emit_` kernel, and its arguments between the states and the stream."""

_VALUES_IN_CACHE = 1 << 15


def require_within(values: Indices, bound: int, name: str) -> None:
    if len(values) and (values.min() < 0 or values.max() >= bound):
        raise ValueError(f"{name} must be from 0 to {bound - 1}")


@functools.lru_cache(maxsize=4)
def _hadamard(order: int) -> Singles:
    matrix = np.ones((1, 1), np.float32)
    while len(matrix) < order:
        matrix = np.block([[matrix, matrix], [matrix, -matrix]])
    return matrix


def _normals(stream: Stream, count: int, deviation: float) -> Singles:
    """By Box-Muller, in place and in blocks, which is over twice as fast as `standard_normal`."""
    values = np.empty(count + count % 2, np.float32)
    for first in range(0, len(values), _VALUES_IN_CACHE):
        block = values[first : first + _VALUES_IN_CACHE].reshape(2, -1)
        bits = stream.bit_generator.random_raw(block.shape[1]).view(np.int32).reshape(2, -1)
        bits[0] |= 1
        radii, angles = bits.astype(np.float32)
        np.abs(radii, out=radii)
        radii *= 2.0**-31
        np.log(radii, out=radii)
        radii *= -2 * deviation**2
        np.sqrt(radii, out=radii)
        angles *= np.pi * 2.0**-31
        np.cos(angles, out=block[0])
        np.sin(angles, out=block[1])
        block *= radii
    return values[:count]


class SimulationKernels:
    def stream(self, seed: int, /) -> Stream:
        return np.random.default_rng(seed)

    def advance(
        self,
        states: Indices,
        actions: Indices,
        n_actions: int,
        successors: Indices,
        thresholds: Singles,
        payouts: Doubles,
        stream: Stream,
        /,
    ) -> tuple[Indices, Doubles]:
        require_within(actions, n_actions, "actions")
        pairs = states * n_actions + actions
        entries = pairs * successors.shape[1]
        if thresholds.shape[1]:
            draws = stream.random(len(pairs), np.float32)
            for column in thresholds.T:
                entries += draws >= column.take(pairs)
        rewards = payouts[:, 0].take(pairs)
        if payouts[:, 1].min() < 1:
            rewards *= stream.random(len(pairs), np.float32) < payouts[:, 1].take(pairs)
        return successors.take(entries), rewards

    def emit_gaussian(
        self, states: Indices, means: Singles, width: int, noise: float, stream: Stream, /
    ) -> Singles:
        observations = _normals(stream, len(states) * width, noise).reshape(len(states), width)
        observations[:, : means.shape[1]] += means.take(states, axis=0)
        return observations

    def emit_bernoulli(self, states: Indices, probabilities: Singles, stream: Stream, /) -> Array:
        bounds, width = (probabilities * 2.0**31).astype(np.uint32), probabilities.shape[1]
        bits, rows = np.empty((len(states), width), bool), 1 + _VALUES_IN_CACHE // max(width, 1)
        for first in range(0, len(states), rows):
            block = bits[first : first + rows]
            draws = stream.bit_generator.random_raw(-(-block.size // 2)).view(np.uint32)
            draws >>= 1
            own = bounds.take(states[first : first + rows], axis=0)
            np.less(draws[: block.size].reshape(block.shape), own, out=block)
        return bits.view(np.uint8)

    def emit_coins(
        self, states: Indices, ones: Array, halves: Array, width: int, stream: Stream, /
    ) -> Array:
        words = stream.bit_generator.random_raw((len(states), ones.shape[1]))
        words &= halves.take(states, axis=0)
        words |= ones.take(states, axis=0)
        return np.unpackbits(words.view(np.uint8), axis=1, count=width, bitorder="little")

    def hadamard_mix(self, rows: Singles, /) -> Singles:
        width = rows.shape[1]
        return rows @ _hadamard(1 << (width - 1).bit_length())[:width]
