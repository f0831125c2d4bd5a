"""NumPy twins of the adaptive learner's kernels."""

import numpy as np

from pcid_fast._kernels.learning import embed_as_columns
from pcid_fast._types import Array, Doubles, Features, Indices, Singles

BELIEF_RANGE = 9.0
_POWER_STEPS = 4
_BINS = 32
_OVERWHELMING = 21.0
_INFORMATIVE_SHARES = (0.5, 0.1)


def beliefs_of(scores: Singles) -> Singles:
    """Likelihoods relative to the best in each column, with the negligible ones at exactly 0."""
    gaps = scores - scores.max(axis=0)
    return np.where(gaps > -BELIEF_RANGE, np.exp(gaps), np.float32(0))


def _otsu_thresholds(probes: Singles) -> Singles:
    n, width = probes.shape
    low = probes.min(axis=0)
    step = (probes.max(axis=0) - low) / np.float32(_BINS)
    bins = ((probes - low) / np.where(step > 0, step, 1)).astype(np.int32)
    np.minimum(bins, _BINS - 1, out=bins)
    bins += np.arange(width, dtype=np.int32) * _BINS
    counts = np.bincount(bins.ravel(), minlength=width * _BINS).reshape(width, _BINS)
    below, moments = counts.cumsum(axis=1), (counts * np.arange(_BINS)).cumsum(axis=1)
    gaps = (moments * n - moments[:, -1:] * below).astype(np.float64)
    between = gaps**2 / np.maximum(below * (n - below), 1)
    # Across a stretch of empty bins every cut is as good, so take its middle.
    first, last = between.argmax(axis=1), _BINS - 1 - between[:, ::-1].argmax(axis=1)
    same_cut = below[np.arange(width), first] == below[np.arange(width), last]
    middle = (first + np.where(same_cut, last, first)) / 2 + 1
    return low + step * middle.astype(np.float32)


def _evidence(sides: Singles, cells: Indices, groups: Indices) -> Doubles:
    members = (cells == np.arange(len(groups))[:, None]).astype(np.float32)
    above, sizes = (members @ sides).astype(np.int64), members.sum(axis=1).astype(np.int64)[:, None]
    peers = (groups == groups[:, None]).astype(np.float64)
    share = np.clip((peers @ above) / np.maximum(peers @ sizes, 1), 1e-12, 1 - 1e-12)
    counts = np.arange(len(sides))
    halves = np.concatenate([[0], np.log(counts + 0.5).cumsum()])
    wholes = np.concatenate([[0], np.log(counts + 1.0).cumsum()])
    own_rate = halves[above] + halves[sizes - above] - wholes[sizes]
    gain = own_rate - above * np.log(share) - (sizes - above) * np.log(1 - share)
    capped = np.minimum(gain, _OVERWHELMING)
    odds = np.exp(capped)
    totals = [np.log(prior * odds + (1 - prior)).sum(axis=0) for prior in _INFORMATIVE_SHARES]
    return np.maximum(np.maximum(*totals) + (gain - capped).sum(axis=0), 0)


def _others_alike(cells: Indices, nearest: Indices, n_classes: int) -> Indices:
    """For each row, how many other rows of its cell are nearest to each class."""
    keys = (cells + 1) * n_classes + nearest
    counts = np.bincount(keys, minlength=(cells.max() + 2) * n_classes).reshape(-1, n_classes)
    return counts[cells + 1] - (nearest[:, None] == np.arange(n_classes))


class DiscoveryKernels:
    def act_on_beliefs(
        self,
        features: Features,
        weights: Singles,
        bias: Singles,
        margins: Singles,
        advantages: Singles,
        tasks: Indices,
        /,
    ) -> tuple[Indices, Indices]:
        scores = embed_as_columns(features, weights, bias)
        if not np.isfinite(scores).all():
            raise FloatingPointError("a value is not finite")
        best = scores.argmax(axis=0)
        rivals = (scores > scores.max(axis=0) - margins.take(best)).sum(axis=0)
        tables = advantages[:, : len(bias)].take(tasks, axis=0)
        actions = np.einsum("sn,nsa->na", beliefs_of(scores), tables).argmax(axis=1)
        return np.where(rivals > 1, -1, best), actions

    def standardise(self, features: Features, /) -> tuple[Singles, Doubles, Doubles]:
        means = features.mean(axis=0, dtype=np.float64)
        centred = features - means
        spreads = np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(features))
        scales = np.divide(1, spreads, out=np.zeros_like(spreads), where=spreads > 0)
        return np.multiply(centred, scales, out=centred).astype(np.float32), means, scales

    def principal_scores(self, features: Singles, directions: Singles, /) -> Singles:
        for _ in range(_POWER_STEPS):
            directions = np.linalg.qr(features.T @ (features @ directions))[0]
        scores = features @ directions
        rotation = np.linalg.eigh(scores.T.astype(np.float64) @ scores)[1]
        return scores @ rotation[:, ::-1].astype(np.float32)

    def ridge_path(
        self, features: Array, targets: Array, penalties: Doubles, /
    ) -> tuple[Singles, Singles]:
        inputs, outputs = features.astype(np.float64), targets.astype(np.float64)
        n, width = inputs.shape
        gram = inputs.T @ inputs if n > width else inputs @ inputs.T
        all_weights, all_held_out = [], []
        for penalty in penalties:
            inverse = np.linalg.inv(gram + penalty * np.eye(len(gram)))
            if n > width:
                solver = inputs @ inverse
                weights, slack = solver.T @ outputs, 1 - np.einsum("ij,ij->i", solver, inputs)
                residuals = outputs - inputs @ weights
            else:
                combination = inverse @ outputs
                weights, slack = inputs.T @ combination, penalty * inverse.diagonal()
                residuals = penalty * combination
            slack = np.maximum(slack - 1 / n, 1e-12)
            all_weights.append(weights)
            all_held_out.append(outputs * (n / (n - 1)) - residuals / slack[:, None])
        return np.array(all_weights, np.float32), np.array(all_held_out, np.float32)

    def cross_fit(
        self, features: Singles, targets: Singles, folds: Indices, penalty: float, /
    ) -> Singles:
        inputs = np.hstack([features, np.ones((len(features), 1), np.float32)])
        members = [np.flatnonzero(folds == fold) for fold in range(folds.max() + 1)]
        blocks = [inputs[rows].astype(np.float64) for rows in members]
        grams = [block.T @ block for block in blocks]
        rights = [block.T @ targets[rows] for block, rows in zip(blocks, members, strict=True)]
        gram = np.diag(np.append(np.full(features.shape[1], penalty), 0)) + sum(grams)
        right = sum(rights)
        predictions = np.empty(targets.shape, np.float32)
        for rows, own_gram, own_right in zip(members, grams, rights, strict=True):
            weights = np.linalg.solve(gram - own_gram, right - own_right)
            predictions[rows] = inputs[rows] @ weights.astype(np.float32)
        return predictions

    def score_cuts(
        self, probes: Array, past: Indices, future: Indices, future_groups: Indices, /
    ) -> tuple[Singles, Doubles]:
        values = np.asarray(probes, np.float32)
        thresholds = _otsu_thresholds(values)
        sides = (values > thresholds).astype(np.float32)
        one_group = np.zeros(past.max(initial=-1) + 1, np.int64)
        return thresholds, _evidence(sides, past, one_group) + _evidence(
            sides, future, future_groups
        )

    def squared_distances(self, points: Array, centres: Doubles, /) -> Doubles:
        columns = np.ascontiguousarray(points.T, np.float64)
        distances = (-2 * centres) @ columns
        distances += np.einsum("ij,ij->j", columns, columns)
        distances += np.einsum("ij,ij->i", centres, centres)[:, None]
        return distances.T

    def informed_labels(
        self,
        distances: Doubles,
        past: Indices,
        future: Indices,
        future_groups: Indices,
        trust: float,
        /,
    ) -> Indices:
        nearest, n_classes = distances.argmin(axis=1), distances.shape[1]
        overall = np.bincount(nearest, minlength=n_classes) / len(nearest) + 1e-3
        groups = np.append(future_groups, -1)[future]
        by_past, by_future, by_group = (
            _others_alike(cells, nearest, n_classes) + overall for cells in (past, future, groups)
        )
        behind = np.minimum((distances - distances.min(axis=1, keepdims=True)) / 2, trust)
        return (np.log(by_past * by_future / by_group) - behind).argmax(axis=1)
