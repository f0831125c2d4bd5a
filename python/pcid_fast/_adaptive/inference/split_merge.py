"""Sizes an HMM by one score: splits every state, and merges back what explains too little.

The scheme is that of Petrov, Barrett, Thibaux and Klein (2006). A split adds a hidden bit.
"""

import itertools

import numpy as np

from pcid_fast._adaptive.inference.hmm import HMM, Layout
from pcid_fast._adaptive.inference.lattice import Lattice
from pcid_fast._checks import logger
from pcid_fast._kernels import Kernels
from pcid_fast._statistics import bayes
from pcid_fast._statistics.context import Context
from pcid_fast._types import Array, Doubles, Indices

_MAX_CLONES = 32
"""Of a symbol that is still split. A step's time grows as their square."""
_MAX_ENTRIES = 1 << 15
"""The same for all blocks together."""
_LASTING = 0.995
"""The chance that a lasting bit keeps its value for a step. A fresh one has a half."""
_JITTER = 4.0
"""The shape of the gamma noise that makes two halves differ. Lower is rougher."""
_FINE_JITTER = 50.0
"""The same where a reward already does."""
_COIN = 0.2
"""The share of a state's rewards that must differ from the commonest, for that."""
_FORETOLD = 0.98
"""The chance that a bit which is to foretell a reward starts out right."""
_PASSES_AFTER_SPLIT = 12, 30
"""The fewest and the most. EM starts on a plateau, where it only seems to have converged."""
_PASSES_AFTER_MERGE = 1, 6
_PASSES_AT_FIRST = 10
_TIE = 1.0
"""Nats. Within this, the smaller model wins."""


def improved(context: Context, model: HMM, lattice: Lattice, effort: int = 1) -> HMM:
    """Tries each kind of split in turn, until all have failed. `effort` multiplies their passes."""
    kernels, splits, failures = context.kernels, (_foretelling, _lasting, _fresh), 0
    model = _merged(kernels, model.fitted(kernels, lattice, 3, _PASSES_AT_FIRST), lattice)
    for split in itertools.cycle(splits):
        if failures == len(splits) or len(model.moves) > _MAX_ENTRIES:
            break
        rival = split(context.rng, model)
        if rival is not None:
            rival = rival.fitted(kernels, lattice, *(effort * each for each in _PASSES_AFTER_SPLIT))
            # Merging cannot make up for a split that predicts no better.
            gained = rival.likelihood > model.likelihood + bayes.THRESHOLD
            rival = _merged(kernels, rival, lattice) if gained else None
        if rival is not None and rival.score > model.score + bayes.THRESHOLD:
            model, failures = rival, 0
            logger.debug("%d hidden states score %.0f", len(model.visits) - 1, model.score)
        else:
            failures += 1
    return model


def _fresh(rng: np.random.Generator, model: HMM) -> HMM:
    return _split(rng, model, 0.5, _JITTER)[0]


def _lasting(rng: np.random.Generator, model: HMM) -> HMM:
    return _split(rng, model, _LASTING, _JITTER)[0]


def _foretelling(rng: np.random.Generator, model: HMM) -> HMM | None:
    """A lasting bit settles one reward that looks like a coin, which finds a distant cue."""
    old = model.layout
    misses = np.bincount(
        old.states, model.rewards.sum(axis=1) - model.rewards.max(axis=1), len(model.visits)
    )
    if misses.max() < 1:
        return None
    state = (misses * rng.exponential(size=len(misses))).argmax()
    # Once it has been paid for, the bit may well be drawn again.
    staying = np.where(misses > _COIN * model.visits, 0.5, _LASTING)
    new, parents, bits = _split(rng, model, staying, _FINE_JITTER)
    own = np.flatnonzero(old.states[parents] == state)
    high = np.arange(new.rewards.shape[1]) > 0
    new.rewards[own] *= 2 * np.where(high == bits[own, None], _FORETOLD, 1 - _FORETOLD)
    return new


def _split(
    rng: np.random.Generator, model: HMM, staying: Doubles | float, jitter: float
) -> tuple[HMM, Indices, Indices]:
    """Also returns the row that each new one came from, and its bit."""
    old = model.layout
    factors = np.append(1 + (old.sizes[:-1] <= _MAX_CLONES), 1)
    new = Layout(old.lattice, old.sizes * factors)
    clones, bits = np.divmod(new.clones, factors[new.shown])
    rows, entries = new.places_in(old, old.firsts[new.shown] + clones)
    staying = np.broadcast_to(staying, old.shown.shape)[old.states[rows]][new.rows]
    parts, states = factors[new.shown], new.states[new.rows]
    same = np.where(bits[states] == bits[new.successors], staying, 1 - staying)
    both = parts[states] * parts[new.successors]
    moves = model.moves[entries] * np.where(both == 4, same / 2, 1 / both)
    rewards = model.rewards[rows] / parts[new.states, None]
    moves, rewards = (each * rng.gamma(jitter, 1 / jitter, each.shape) for each in (moves, rewards))
    return HMM(new, moves, rewards), rows, bits[new.states]


def _merged(kernels: Kernels, model: HMM, lattice: Lattice) -> HMM:
    """Merges many pairs at once, and fewer whenever that lowers the score."""
    pairs, share = _cheap_pairs(kernels, model, lattice), 1.0
    while count := int(np.ceil(share * len(pairs))):
        rival = _joined(model, pairs[:count]).fitted(kernels, lattice, *_PASSES_AFTER_MERGE)
        if rival.score > model.score - _TIE:
            model, pairs = rival, _cheap_pairs(kernels, rival, lattice)
        elif count == 1 or (share := share / 3) < 0.05:
            break
    return model


def _cheap_pairs(kernels: Kernels, model: HMM, lattice: Lattice) -> Array:
    """Disjoint pairs of clones whose difference explains less than it costs, the cheapest first."""
    own, costs = model.layout, model.costs
    losses: Doubles = kernels.expected_counts(model.chances, lattice.arrays, model.visits)[3]
    sizes = own.sizes[own.shown]
    lefts = np.arange(len(sizes)).repeat(sizes)
    rights = np.arange(len(lefts)) + (own.firsts[own.shown] - sizes.cumsum() + sizes)[lefts]
    gains = (np.minimum(costs[lefts], costs[rights]) + _TIE - losses) * (rights < lefts)
    best, used, pairs = np.argsort(-gains)[: np.count_nonzero(gains > 0)], set[int](), []
    for pair in zip(lefts[best].tolist(), rights[best].tolist(), strict=True):
        if used.isdisjoint(pair):
            used.update(pair)
            pairs.append(pair)
    return np.array(pairs)


def _joined(model: HMM, pairs: Array) -> HMM:
    old, into = model.layout, np.arange(len(model.visits))
    into[pairs[:, 0]] = pairs[:, 1]
    kept, states = np.unique(into, return_inverse=True)
    new = Layout(old.lattice, np.bincount(old.shown[kept]))
    rows, entries = old.places_in(new, states)
    rewards = np.stack([np.bincount(rows, each) for each in model.rewards.T], axis=1)
    return HMM(new, np.bincount(entries, model.moves), rewards)
