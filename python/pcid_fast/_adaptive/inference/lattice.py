"""Episodes as the passes of a cloned HMM take them. `hmm.hpp` describes the arrays."""

from dataclasses import dataclass, replace

import numpy as np

from pcid_fast._adaptive.episodes import Episodes
from pcid_fast._adaptive.inference.outcomes import Outcomes
from pcid_fast._adaptive.symbols import Symbols
from pcid_fast._kernels import Kernels
from pcid_fast._kernels.hidden import LatticeArrays
from pcid_fast._types import Array, Doubles, Indices, Singles

_CLOSE = 7.0
"""Nats. A second candidate that trails by more is dropped, since it makes a step slower."""


@dataclass(frozen=True, eq=False)
class Lattice:
    """A block is a symbol, an action and a next symbol. The last symbol is a made-up start."""

    n_symbols: int
    n_actions: int
    sources: Indices
    actions: Indices
    targets: Indices
    shares: Doubles
    """Of each block among those with its source and action."""
    class_shares: Doubles
    """(blocks, classes of reward)."""
    lengths: Indices
    blocks: Array
    """(episodes, levels, candidates²), as the next two begin too."""
    weights: Singles
    classes: Array

    @classmethod
    def of(cls, kernels: Kernels, episodes: Episodes, symbols: Symbols) -> "Lattice":
        (shown, weights), n_actions = _candidates(symbols), episodes.n_actions
        (n, levels, count), size = shown.shape, max(symbols.sizes) + 1
        lengths = np.append(shown[..., 0] >= 0, np.zeros((n, 1), bool), axis=1).argmin(axis=1)
        shown[np.arange(levels) >= lengths[:, None]] = -1
        before = np.roll(shown, 1, axis=1)
        before[:, 0] = [size - 1, -1][:count]
        pairs = before * n_actions + np.pad(episodes.actions, ((0, 0), (1, 0)))[..., None]
        keys = pairs[..., None] * size + shown[:, :, None]
        keys[(before[..., None] < 0) | (shown[:, :, None] < 0)] = -1
        distinct, blocks = kernels.number_distinct(keys.ravel())
        masses = np.roll(weights, 1, axis=1)[..., None] * weights[:, :, None]
        counts = np.bincount(blocks + 1, masses.ravel())[1:] + 1e-9
        pairs, targets = np.divmod(distinct, size)
        blocks = blocks.reshape(n, levels, -1).astype(np.int32)

        sure = np.where((shown[..., 1:] < 0).all(axis=2), shown[..., 0], -1)
        outcomes, classes = Outcomes.of(kernels, episodes, sure), np.full((n, levels), -1, np.int8)
        classes[:, 1:][outcomes.known] = outcomes.classes
        paid = np.full((len(distinct), max(classes.max() + 1, 1)), 1e-9)
        np.add.at(paid, (blocks[classes >= 0, 0], classes[classes >= 0]), 1)
        shares: tuple[Array, Array] = (
            counts / np.bincount(pairs, counts)[pairs],
            paid / paid.sum(axis=1, keepdims=True),
        )
        steps: tuple[Array, Array, Array, Array] = lengths, blocks, weights, classes
        sources, actions = np.divmod(pairs, n_actions)
        return cls(size, n_actions, sources, actions, targets, *shares, *steps)

    @property
    def arrays(self) -> LatticeArrays:
        blocks, weights = (
            each.reshape(self.classes.size, -1) for each in (self.blocks, self.weights)
        )
        return self.lengths, blocks, weights, self.classes.ravel()

    def sample(self, rng: np.random.Generator, steps: int) -> "Lattice":
        """With random episodes, of about so many steps in all."""
        own = rng.permutation(len(self.lengths))
        own = own[: np.searchsorted(self.lengths[own].cumsum(), steps) + 1]
        names = "lengths", "blocks", "weights", "classes"
        return replace(self, **{name: getattr(self, name)[own] for name in names})


def _candidates(symbols: Symbols) -> tuple[Indices, Singles]:
    """The likeliest symbols of each observation or −1, and their likelihoods beside the first."""
    shown = np.stack([symbols.labels, np.full_like(symbols.labels, -1)], axis=2).astype(np.int64)
    weights = np.ones(shown.shape, np.float32)
    if symbols.candidates is not None and symbols.scores is not None:
        latest, count = len(shown) - len(symbols.candidates), min(symbols.scores.shape[2], 2)
        own, scores = symbols.candidates[..., :count], symbols.scores[..., :count]
        gaps = scores - scores[..., :1]
        shown[latest:, :, :count] = np.where(gaps > -_CLOSE, own, -1)
        weights[latest:, :, :count] = np.exp(gaps.clip(-_CLOSE, _CLOSE))
        shown[shown[..., 0] == shown[..., 1], 1] = -1
    count = 1 + bool((shown[..., 1] >= 0).any())
    return shown[..., :count], np.ascontiguousarray(weights[..., :count])
