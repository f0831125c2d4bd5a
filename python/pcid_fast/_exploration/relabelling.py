"""Carries a codebook's new labels over to the steps whose observations are no longer kept."""

from collections.abc import Callable

import numpy as np

from pcid_fast._exploration.store import Store
from pcid_fast._states.visits import transition_keys
from pcid_fast._tuning import Context
from pcid_fast._types import Array, Indices

_STEPS_AT_ONCE = 1 << 19
"""Each takes several 64-bit numbers meanwhile."""


def relabelled(
    context: Context,
    store: Store,
    labels: Array,
    kept: Indices,
    new: Indices,
    levels: slice,
    renumbered: bool,
) -> Array:
    """The labels, with `new` ones for the observations in `kept`, which are those of `levels`.

    A step whose observation is gone follows the kept ones that were like it, if those agree.
    """
    places, result, width = store.places[kept], labels.copy(), store.horizon + 1

    def keys(at: Indices) -> tuple[Indices, Indices]:
        arrivals = store.arrivals(labels, at)
        return transition_keys(*arrivals), arrivals[2] * width + at % width

    if renumbered and len(places) < labels[:, levels].size:
        rules = [_agreement(context, each, new[new >= 0]) for each in keys(places[new >= 0])]
        own, size = np.arange(width)[levels], 1 + _STEPS_AT_ONCE // width
        for first in range(0, len(labels), size):
            episodes, columns = np.nonzero(labels[first : first + size, levels] >= 0)
            at = (first + episodes) * width + own[columns]
            by_past, by_level = (rule(asked) for rule, asked in zip(rules, keys(at), strict=True))
            result.ravel()[at] = np.where(by_level == -1, -1, np.maximum(by_past, -1))
    result.ravel()[places] = new
    return result


def _agreement(context: Context, keys: Indices, labels: Indices) -> Callable[[Indices], Indices]:
    """Gives the label of nearly all rows with each key: −1 if they differ, −2 if there are none."""
    if not len(keys):
        return lambda asked: np.full(len(asked), -2)
    distinct, owners = np.unique(keys, return_inverse=True)
    cells, counts = np.unique(owners * (labels.max() + 1) + labels, return_counts=True)
    owner, label = np.divmod(cells, labels.max() + 1)
    agreed = np.full(len(distinct), -1)
    enough = counts >= context.tuning.agreeing_share * np.bincount(owners)[owner]
    agreed[owner[enough]] = label[enough]

    def look_up(asked: Indices) -> Indices:
        at = np.minimum(np.searchsorted(distinct, asked), len(distinct) - 1)
        return np.where(distinct[at] == asked, agreed[at], -2)

    return look_up
