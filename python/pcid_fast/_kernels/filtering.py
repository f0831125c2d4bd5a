"""NumPy twins of the filter's kernels."""

from collections.abc import Iterator

import numpy as np

from pcid_fast._kernels.row_numbers import RowNumbers
from pcid_fast._types import Array, Doubles, Features, Indices, Singles

Prior = tuple[int, int, Indices, Indices, Indices]
"""The width, the number of actions, and the sparse rows' starts, successors and counts."""
Earlier = tuple[int, Array, Singles, Indices]
"""The level before, with its candidates, their chances, and the actions taken."""

OUT_OF_REACH = 25.0
"""Nats. No count can outweigh a candidate that trails by so many."""
_BLOCK_VALUES = 1 << 20


def _likelihoods(scores: Singles) -> Doubles:
    gaps = (scores - scores[..., :1]).astype(np.float64)
    return np.where(gaps > -OUT_OF_REACH, np.exp(gaps), 0)


def _normalised(weights: Doubles) -> Doubles:
    return weights / weights.sum(axis=-1, keepdims=True)


def _step_weights(prior: Prior, level: int, states: Array, actions: Array, after: Array) -> Doubles:
    """(episodes, candidates, next candidates)."""
    width, n_actions, starts, successors, counts = prior
    rows = (level * width + states.astype(np.int64)) * n_actions + actions[:, None]
    rows[(states < 0) | (states >= width) | (rows + 1 >= len(starts))] = -1
    firsts = starts.take(rows, mode="clip")
    sizes = np.where(rows < 0, 0, starts.take(rows + 1, mode="clip") - firsts)
    weights, totals = np.full((*states.shape, after.shape[1]), 0.5), np.ones(states.shape)
    for rank in range(sizes.max(initial=0)):
        seen = counts.take(firsts + rank, mode="clip") * (rank < sizes)
        matches = successors.take(firsts + rank, mode="clip")[..., None] == after[:, None]
        weights += seen[..., None] * matches
        totals += seen
    return weights / totals[..., None]


def _heaviest(states: Array, weights: Doubles) -> tuple[Indices, Doubles]:
    totals = ((states[:, :, None] == states[:, None]) * weights[:, None]).sum(axis=2)
    best = np.arange(len(states)), totals.argmax(axis=1)
    return states[best].astype(np.int64), totals[best]


class FilteringKernels:
    def row_numbers(self) -> RowNumbers:
        return RowNumbers()

    def likeliest(
        self,
        table: Features,
        rows: Indices,
        weights: Singles,
        terms: Singles,
        guesses: Indices,
        count: int,
        /,
    ) -> tuple[Array, Singles]:
        (bias, priors, floors, proofs), waiting = terms, np.arange(len(rows))
        classes = np.empty((len(rows), count), np.int32)
        scores = np.full((len(rows), count), -np.inf, np.float32)
        step = max(1, _BLOCK_VALUES // max(weights.shape))

        def blocks(places: Indices) -> Iterator[tuple[Indices, Singles]]:
            for own in (places[first : first + step] for first in range(0, len(places), step)):
                yield own, np.asarray(table.take(rows[own], axis=0), np.float32)

        with np.errstate(all="ignore"):
            if len(guesses):
                for own, inputs in blocks(waiting[(guesses >= 0) & (guesses < len(bias))]):
                    classes[own] = (guess := guesses[own])[:, None]
                    values = np.einsum("ij,ij->i", inputs, weights[guess]) + bias[guess]
                    scores[own, 0] = np.where(values > proofs[guess], values, -np.inf)
                waiting = waiting[~np.isfinite(scores[:, 0])]
            for own, inputs in blocks(waiting):
                values, each = inputs @ weights.T + bias, np.arange(len(own))
                if not np.isfinite(values).all():
                    raise FloatingPointError("a value is not finite")
                ranks = values + priors
                for place in range(count):
                    classes[own, place] = best = ranks.argmax(axis=1)
                    scores[own, place], ranks[each, best] = values[each, best], -np.inf
        return classes, scores - floors[classes[:, :1]]

    def filter_step(
        self,
        prior: Prior,
        earlier: Earlier | None,
        states: Array,
        scores: Singles,
        advantages: Singles,
        tasks: Indices,
        /,
    ) -> tuple[Singles, Indices, Indices]:
        weights = _likelihoods(scores)
        if earlier and len(own := np.flatnonzero(weights[:, 1:].any(axis=1))):
            level, before, beliefs, actions = earlier
            steps = _step_weights(prior, level, before[own], actions[own], states[own])
            weights[own] *= np.einsum("nj,njk->nk", beliefs[own], steps)
        weights, known = _normalised(weights), (states >= 0) & (states < advantages.shape[1])
        if not advantages.shape[1]:
            advantages = np.zeros((len(advantages), 1, advantages.shape[2]), np.float32)
        tables = advantages[tasks[:, None], states * known]
        chosen = np.einsum("nk,nka->na", weights * known, tables).argmax(axis=1)
        return weights.astype(np.float32), _heaviest(states, weights)[0], chosen

    def label_episodes(
        self, prior: Prior, states: Array, scores: Singles, actions: Array, certainty: float, /
    ) -> Array:
        n, steps = actions.shape
        states, scores = (each.reshape(n, steps + 1, states.shape[1]) for each in (states, scores))
        likelihood, fits, labels = _likelihoods(scores), scores[..., 0] >= 0, states[..., 0].copy()
        doubtful: Array = np.asarray(likelihood[..., 1:].any(axis=2))
        forward, backward = _normalised(likelihood), np.ones_like(likelihood)

        def weights_from(level: int, own: Indices) -> Doubles:
            before, after = states[own, level], states[own, level + 1]
            return _step_weights(prior, level, before, actions[own, level], after)

        for level in np.flatnonzero(doubtful[:, 1:].any(axis=0)).tolist():
            own = np.flatnonzero(doubtful[:, level + 1] & fits[:, level])
            arrivals = np.einsum("nj,njk->nk", forward[own, level], weights_from(level, own))
            forward[own, level + 1] = _normalised(likelihood[own, level + 1] * arrivals)
        for level in np.flatnonzero(doubtful[:, :-1].any(axis=0))[::-1].tolist():
            own = np.flatnonzero(doubtful[:, level] & fits[:, level + 1])
            later = _normalised(likelihood[own, level + 1] * backward[own, level + 1])
            backward[own, level] = np.einsum("njk,nk->nj", weights_from(level, own), later)
        best, chances = _heaviest(states[doubtful], _normalised((forward * backward)[doubtful]))
        labels[doubtful] = np.where(chances >= certainty, best, -1)
        return np.where(fits, labels, -1).astype(np.int16)
