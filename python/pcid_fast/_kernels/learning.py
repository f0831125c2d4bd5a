"""NumPy twins of the regression, clustering and decoding kernels."""

import numpy as np

from pcid_fast._types import Array, Doubles, Features, Indices, Singles

LinearDecoding = tuple[Singles, Singles, Singles, bool]
"""The arguments of `decode_linear` after the features."""

_RANK_CUTOFF = 1e-10
_SPREAD_TOLERANCE = 1e-6
_BLOCK_VALUES = 1 << 20


def _solve_minimum_norm(gram: Doubles, right: Doubles) -> Doubles:
    values, vectors = np.linalg.eigh(gram)
    present = values > _RANK_CUTOFF * gram.diagonal().max()
    basis = vectors[:, present]
    return basis @ ((basis.T @ right) / values[present, None])


def _distances(points: Array, columns: Array) -> Array:
    """L1 distances from each row of `points` to each column of `columns`."""
    step = max(1, _BLOCK_VALUES // max(1, columns.size))
    blocks = []
    for first in range(0, len(points), step):
        gaps = columns - points[first : first + step, :, None]
        blocks.append(np.abs(gaps, out=gaps).sum(axis=1))
    return np.concatenate(blocks)


def _nearest(columns: Singles, centres: Singles, euclidean: bool) -> Indices:
    # With a point in each column, every sum and comparison runs along a long contiguous axis.
    best = np.full(columns.shape[1], np.inf, np.float32)
    nearest = np.zeros(columns.shape[1], np.int64)
    gaps = np.empty_like(columns)
    with np.errstate(all="ignore"):
        for index, centre in enumerate(centres):
            np.subtract(columns, centre[:, None], out=gaps)
            distance = (np.square if euclidean else np.abs)(gaps, out=gaps).sum(axis=0)
            nearest[distance < best] = index
            np.minimum(best, distance, out=best)
    if not np.isfinite(best).all():
        raise FloatingPointError("a value is not finite")
    return nearest


def embed_as_columns(features: Features, weights: Singles, bias: Singles) -> Singles:
    with np.errstate(all="ignore"):
        return np.add((np.asarray(features, np.float32) @ weights).T, bias[:, None], order="C")


class LearningKernels:
    def least_squares(
        self, features: Array, targets: Array, intercept: bool, /
    ) -> tuple[Doubles, Doubles]:
        n, outputs = len(features), targets.astype(np.float64)
        input_means = features.mean(axis=0, dtype=np.float64) * intercept
        output_means = outputs.mean(axis=0) * intercept
        inputs = features - input_means
        outputs -= output_means
        scale = np.ones(inputs.shape[1])
        if intercept:
            norms = np.sqrt(np.einsum("ij,ij->j", inputs, inputs))
            scale = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
        if n < inputs.shape[1]:
            inputs *= scale
            weights = inputs.T @ _solve_minimum_norm(inputs @ inputs.T, outputs)
        else:
            if features.dtype == np.uint8 and n * int(features.max()) ** 2 < 1 << 24:
                exact = features.astype(np.float32)
                gram = exact.T @ exact - n * np.outer(input_means, input_means)
            else:
                gram = inputs.T @ inputs
            right = scale[:, None] * (inputs.T @ outputs)
            weights = _solve_minimum_norm(gram * np.outer(scale, scale), right)
        weights *= scale[:, None]
        return weights, output_means - input_means @ weights

    def threshold_clusters(self, points: Array, threshold: float, limit: int, /) -> Indices:
        if len(points) == 0:
            return np.zeros(0, np.int64)
        rows = points.astype(np.float64)
        distances = _distances(rows, np.ascontiguousarray(rows.T))
        near = distances <= threshold
        distances[~near] = 0
        count, spread = near.sum(axis=0), distances.sum(axis=0)
        uncovered = np.ones(len(points), bool)
        centres: list[int] = []
        while uncovered.any() and len(centres) < limit:
            crowded = uncovered & (count == count[uncovered].max())
            tight = spread <= spread[crowded].min() + _SPREAD_TOLERANCE * threshold
            centres.append(int(np.argmax(crowded & tight)))
            covered = uncovered & near[centres[-1]]
            covered[centres[-1]] = True
            uncovered &= ~covered
            count -= near[covered].sum(axis=0)
            spread -= distances[covered].sum(axis=0)
        return np.array(centres, np.int64)

    def k_means(
        self, points: Doubles, firsts: Indices, draws: Doubles, tolerance: float, most_steps: int, /
    ) -> tuple[Doubles, Indices]:
        squares, centres = np.square(points).sum(axis=1), points[firsts, None]

        def distances_less_squares(centres: Doubles) -> Doubles:
            return np.square(centres).sum(axis=2)[..., None] - 2 * centres @ points.T

        for own in draws:
            claims = np.maximum(distances_less_squares(centres).min(axis=1) + squares, 0) / own
            centres = np.concatenate([centres, points[claims.argmax(axis=1), None]], axis=1)
        for _ in range(most_steps):
            table = distances_less_squares(centres)
            members = table.argmin(axis=1)[:, None] == np.arange(centres.shape[1])[:, None]
            sizes, before = members.sum(axis=2), centres
            centres = (members @ points) / np.maximum(sizes, 1)[..., None]
            if np.abs(centres - before).max() < tolerance:
                break
        best = (table.min(axis=1) + squares).sum(axis=1).argmin()
        return centres[best], sizes[best]

    def embed(self, features: Features, weights: Singles, bias: Singles, /) -> Singles:
        with np.errstate(all="ignore"):
            points = np.asarray(features, np.float32) @ weights
            points += bias
        return points

    def nearest_centre(
        self, points: Singles, centres: Singles, /, euclidean: bool = False
    ) -> Indices:
        return _nearest(np.ascontiguousarray(points.T, np.float32), centres, euclidean)

    def decode_linear(
        self,
        features: Features,
        weights: Singles,
        bias: Singles,
        centres: Singles,
        /,
        euclidean: bool = False,
    ) -> Indices:
        return _nearest(embed_as_columns(features, weights, bias), centres, euclidean)

    def look_up_actions(self, table: Array, policies: Indices, states: Indices, /) -> Indices:
        return table.take(policies * table.shape[1] + states).astype(np.int64)
