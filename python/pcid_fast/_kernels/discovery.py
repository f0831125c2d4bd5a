"""NumPy twins of the adaptive learner's kernels."""

import numpy as np

from pcid_fast._kernels.learning import embed_as_columns
from pcid_fast._types import Array, Doubles, Features, Indices, Singles

BELIEF_RANGE = 9.0
_POWER_STEPS = 5
_BINS = 32
_INFORMATIVE_SHARES = (0.5, 0.1, 0.01)
_BLOCK_VALUES = 1 << 20
_FAR = np.float32(1e30)


def beliefs_of(scores: Singles) -> Singles:
    """Likelihoods relative to the best in each column, with the negligible ones at exactly 0."""
    with np.errstate(over="ignore"):
        gaps = scores - scores.max(axis=0)
    return np.where(gaps > -BELIEF_RANGE, np.exp(gaps), np.float32(0))


def unit_columns(columns: Array) -> Singles:
    lengths = np.sqrt(np.square(columns, dtype=np.float64).sum(axis=0))
    return (columns / np.where(lengths > 0, lengths, 1)).astype(np.float32)


def _sums_by_group(values: Array, rows: Indices, groups: Indices, n_groups: int) -> Doubles:
    order = np.argsort(groups, kind="stable")[np.count_nonzero(groups < 0) :]
    sums, step = np.zeros((n_groups, values.shape[1])), max(1, _BLOCK_VALUES // values.shape[1])
    for first in range(0, len(order), step):
        block = order[first : first + step]
        present, starts = np.unique(groups[block], return_index=True)
        sums[present] += np.add.reduceat(values.take(rows[block], axis=0), starts, dtype=np.float64)
    return sums


def _times_log(counts: Array, values: Array) -> Doubles:
    return counts * np.log(np.maximum(values, 1))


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

    def principal_axes(self, features: Singles, directions: Singles, /) -> Singles:
        for _ in range(_POWER_STEPS - 1):
            directions = np.linalg.qr(features.T @ (features @ directions))[0]
        last = (features.T @ (features @ directions)).astype(np.float64)
        return unit_columns(last @ np.linalg.eigh(directions.T @ last)[1][:, ::-1])

    def group_sums(
        self, table: Features, rows: Indices, groups: Indices, n_groups: int, /
    ) -> Doubles:
        return _sums_by_group(table, rows, groups, n_groups)

    def scaled_residuals(
        self, table: Features, rows: Indices, labels: Indices, means: Doubles, floors: Doubles, /
    ) -> tuple[Singles, Doubles]:
        residuals = np.empty((len(rows), table.shape[1]), np.float32)
        variances, step = floors.astype(np.float64), max(1, _BLOCK_VALUES // table.shape[1])
        for first in range(0, len(rows), step):
            block = slice(first, first + step)
            residuals[block] = gaps = table.take(rows[block], axis=0) - means[labels[block]]
            variances += np.einsum("ij,ij->j", gaps, gaps) / len(rows)
        scales = np.divide(1, np.sqrt(variances), out=np.zeros_like(variances), where=variances > 0)
        return np.multiply(residuals, scales, out=residuals, casting="same_kind"), scales

    def move_sums(
        self, sums: Doubles, table: Features, rows: Indices, sources: Indices, targets: Indices, /
    ) -> Doubles:
        moved = np.flatnonzero(sources != targets)
        taken, added = (
            _sums_by_group(table, rows[moved], each[moved], len(sums))
            for each in (sources, targets)
        )
        return sums + added - taken

    def cell_contrasts(
        self, values: Singles, cells: Indices, groups: Indices, fewest: int, /
    ) -> Singles:
        sizes = np.bincount(cells[cells >= 0], minlength=len(groups))
        peers = np.bincount(groups, sizes)[groups]
        useful = np.flatnonzero((sizes >= max(fewest, 1)) & (sizes < peers))
        if not len(useful):
            return values[:0]
        sums = _sums_by_group(values, np.arange(len(values)), cells, len(groups))
        totals = _sums_by_group(sums, np.arange(len(groups)), groups, groups.max() + 1)
        sizes, shares = sizes[useful, None], sizes[useful, None] / peers[useful, None]
        gaps = sums[useful] - shares * totals[groups[useful]]
        return (gaps / np.sqrt(sizes * (1 - shares))).astype(np.float32)

    def cut_points(self, probes: Singles, /) -> Singles:
        (n, width), positions = probes.shape, np.arange(_BINS)
        low = probes.min(axis=0)
        step = (probes.max(axis=0) - low) / np.float32(_BINS)
        bins = np.minimum(
            ((probes - low) / np.where(step > 0, step, 1)).astype(np.int32), _BINS - 1
        )
        bins += np.arange(width, dtype=np.int32) * _BINS
        counts = np.bincount(bins.ravel(), minlength=width * _BINS).reshape(width, _BINS)
        below, moments = counts.cumsum(axis=1), (counts * positions).cumsum(axis=1, dtype=float)
        total = moments[:, -1:]
        between = (moments * n - total * below) ** 2 / np.maximum(below * (n - below), 1) / n
        spread = (counts @ positions**2)[:, None] - total**2 / n + n / 12
        balance = _times_log(below, below) + _times_log(n - below, n - below)
        merits = np.stack([between, balance - n / 2 * np.log(spread - between)])
        first = np.where((counts > 0) & (below < n), merits, -np.inf).argmax(axis=2)
        # Across a stretch of empty bins every cut is as good, so take its middle.
        last = (below <= below[np.arange(width), first][..., None]).sum(axis=2) - 1
        return low + step * ((first + last) / 2 + 1).astype(np.float32)

    def evidence(
        self,
        outcomes: Array,
        cells: Indices,
        groups: Indices,
        counts: Indices,
        parts: Indices,
        tolerance: float,
        /,
    ) -> Doubles:
        from scipy.special import gammaln  # Slow to import, and needed by this backend alone.

        gains = np.zeros((len(outcomes), parts.max(initial=0) + 1))
        stride, counts = int(outcomes.max(initial=0)) + 1, counts if len(counts) else 1 + 0 * cells
        for own, values in zip(gains, outcomes, strict=True):
            known = (values >= 0) & (cells >= 0)
            keys, entries = np.unique(cells[known] * stride + values[known], return_inverse=True)
            seen, cell = np.bincount(entries, counts[known]), keys // stride
            kinds, kind = np.unique(groups[cell] * stride + keys % stride, return_inverse=True)
            sizes = np.bincount(cell, seen, len(groups))
            peers = np.bincount(groups, sizes)[groups]
            n_kinds = np.bincount(kinds // stride, minlength=len(groups) and groups.max() + 1)[
                groups
            ]
            weights, rarities = 1 / n_kinds[cell], peers[cell] / np.bincount(kind, seen)[kind]
            terms = gammaln(weights + seen) - gammaln(weights) + seen * np.log(rarities)
            fewer = np.minimum(sizes, peers - sizes)
            by_cell = np.bincount(cell, terms, len(groups)) - gammaln(1 + sizes) - tolerance * fewer
            used = (fewer > 0) & (n_kinds > 1)
            one = 1 / (np.bincount(parts[used], minlength=len(own)) + 2)[parts[used]]
            for share in (*_INFORMATIVE_SHARES, one):
                mixed = np.logaddexp(np.log1p(-share), np.log(share) + by_cell[used])
                np.maximum(own, np.bincount(parts[used], mixed, len(own)), out=own)
        return gains

    def ranks_within(self, keys: Indices, /) -> Indices:
        slots = np.maximum(keys, -1) + 1
        # NumPy sorts 16-bit numbers by radix, which is many times faster.
        small = slots.max(initial=0) <= np.iinfo(np.uint16).max
        order = np.argsort(slots.astype(np.uint16) if small else slots, kind="stable")
        places, ranks = np.arange(len(keys)), np.empty(len(keys), np.int64)
        is_first = np.diff(slots[order], prepend=-1) != 0
        ranks[order] = places - np.maximum.accumulate(places * is_first)
        return ranks

    def nearest_peers(self, products: Singles, groups: Indices, count: int, /) -> Indices:
        rows, nearest = np.arange(len(groups)), np.empty((len(groups), count), np.int64)
        distances = products.diagonal() - 2 * products
        distances += (groups[:, None] != groups) * _FAR
        np.fill_diagonal(distances, _FAR)
        for column in nearest.T:
            others = distances.argmin(axis=1)
            column[:] = np.where(distances[rows, others] < _FAR / 2, others, -1)
            distances[rows, others] = _FAR
        return nearest
