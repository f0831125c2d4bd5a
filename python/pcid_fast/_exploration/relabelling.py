"""Carries a codebook's new labels over to the steps whose observations are no longer kept."""

import numpy as np

from pcid_fast._exploration.store import Store
from pcid_fast._states.visits import transition_keys
from pcid_fast._tuning import Context
from pcid_fast._types import Array, Indices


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
    places, result = store.places[kept], labels.copy()
    gone = np.zeros(labels.shape, bool)
    if renumbered and len(places) < gone[:, levels].size:
        gone[:, levels] = labels[:, levels] >= 0
        gone.ravel()[places] = False
        lost, sure, width = np.flatnonzero(gone), places[new >= 0], store.horizon + 1
        arrivals = [store.arrivals(labels, each) for each in (sure, lost)]
        known, asked = (transition_keys(*each) for each in arrivals)
        by_past = _agreed(context, known, asked, new[new >= 0])
        known, asked = (
            own[2] * width + each % width for own, each in zip(arrivals, (sure, lost), strict=True)
        )
        by_level = _agreed(context, known, asked, new[new >= 0])
        result.ravel()[lost] = np.where(by_level == -1, -1, np.maximum(by_past, -1))
    result.ravel()[places] = new
    return result


def _agreed(context: Context, keys: Indices, asked: Indices, labels: Indices) -> Indices:
    """The label of nearly all rows with each asked key: −1 if they differ, −2 if there are none."""
    if not len(keys):
        return np.full(len(asked), -2)
    distinct, owners = np.unique(keys, return_inverse=True)
    cells, counts = np.unique(owners * (labels.max() + 1) + labels, return_counts=True)
    owner, label = np.divmod(cells, labels.max() + 1)
    agreed = np.full(len(distinct), -1)
    enough = counts >= context.tuning.agreeing_share * np.bincount(owners)[owner]
    agreed[owner[enough]] = label[enough]
    at = np.minimum(np.searchsorted(distinct, asked), len(distinct) - 1)
    return np.where(distinct[at] == asked, agreed[at], -2)
