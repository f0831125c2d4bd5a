"""Whether observations of one decoded state still differ by what came before or after them.

Nearest neighbours assume no shape for a state, so they notice what the decoder could not use.
"""

import numpy as np

from pcid_fast._statistics.context import Context
from pcid_fast._statistics.visits import Cells
from pcid_fast._types import Doubles, Features, Indices

_NEIGHBOURS = 4
"""Of each observation. More would reach outside a small state."""
_SHUFFLES = 16
"""That give the mean and variance of agreement by chance."""
_DEVIATIONS = 6.0
"""Above chance, for a missed state. It allows for a variance from so few shuffles."""
_NOTABLE_SHARE = 0.06
"""Of the possible excess. Decoding errors alone give a few percent."""


def agreements(
    context: Context, features: Features, states: Indices, cells: list[Cells]
) -> Doubles:
    """How often a row shares its cell with its nearest neighbours in the same state and group.

    Returns a row for each way of making cells: the pairs, those that agree, and the mean and
    variance of that count when the cells are shuffled. Such rows can be added up over levels.
    """
    kernels, rng, n = context.kernels, context.rng, len(states)
    # Ties between equal observations must not follow the order in which they were collected.
    order = rng.permutation(n)
    means = features.mean(axis=0, dtype=np.float64)
    scaled = kernels.scaled_residuals(features, order, 0 * order, means[None], 0 * means)[0]
    states = states[order]
    products = scaled @ scaled.T
    results = np.zeros((len(cells), 4))
    for result, each in zip(results, cells, strict=True):
        own = each.of_row[order]
        peers = np.where(own < 0, -1 - np.arange(n), np.append(each.groups, 0)[own] * n + states)
        peers = kernels.number_distinct(peers + n)[1]
        nearest = kernels.nearest_peers(products, peers, _NEIGHBOURS)
        rows, others = np.nonzero(nearest >= 0)[0], nearest[nearest >= 0]
        shuffled = np.empty((n, _SHUFFLES), np.int32)
        orders = np.argsort(peers + rng.random((_SHUFFLES, n)), axis=1)
        shuffled[np.argsort(peers, kind="stable")] = own[orders.T]
        by_chance = (shuffled.take(rows, axis=0) == shuffled.take(others, axis=0)).sum(axis=0)
        agreeing = np.count_nonzero(own[rows] == own[others])
        result[:] = len(rows), agreeing, by_chance.mean(), by_chance.var(ddof=1)
    return results


def first_missed_level(by_level: dict[int, Doubles]) -> int | None:
    """The first level whose agreements show a missed state, or the worst if only their sum does."""
    if not by_level:
        return None
    table = np.stack(list(by_level.values()))
    pairs, agreeing, expected, variance = np.concatenate([table, table.sum(0)[None]]).T
    deviations = (agreeing - expected) / np.sqrt(variance + _NEIGHBOURS)
    notable = agreeing - expected > _NOTABLE_SHARE * (pairs - expected)
    missed = (notable & (deviations > _DEVIATIONS)).any(axis=0)
    if not missed.any():
        return None
    worst = missed.argmax() if missed[:-1].any() else deviations[:, :-1].max(axis=0).argmax()
    return list(by_level)[int(worst)]
