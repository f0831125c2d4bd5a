"""Limits beyond which a value is wild, as a spike or a code for "missing" is, and is ignored."""

import numpy as np

from pcid_fast._kernels import Kernels
from pcid_fast._model.embeddings import Tamed
from pcid_fast._statistics import judge
from pcid_fast._statistics.visits import Visits
from pcid_fast._types import Array, Features

_LIMITS = 16 * 1.5 ** np.arange(40)
"""That are tried, in a feature's median deviations. Gaussian noise never reaches the first."""
_MARGIN = 1.5
"""Times that limit, for the noise about a value that is told."""
_WILD_VARIANCE = 0.5
"""The share of the variance that must lie beyond a limit. With less, it does little harm."""


def taming(kernels: Kernels, features: Features, visits: Visits) -> Tamed | None:
    """With the lowest limit beyond which nothing is told by the past or the future.

    A rare state's own feature is as far out as a spike, but it is told.
    """
    centres = np.median(features, axis=0).astype(np.float32)
    gaps = np.abs(features - centres)
    if not gaps.any():
        return None
    units = np.median(gaps, axis=0)
    units = np.where(units > 0, units, np.quantile(gaps[gaps > 0], 0.1))
    gaps /= units
    squares = np.square(gaps, dtype=np.float64)
    for limit in _LIMITS:
        if squares.sum(where=gaps > _MARGIN * limit) < _WILD_VARIANCE * squares.sum():
            break
        if not judge.accepts(
            f"heed values beyond {limit:.0f} deviations", _told(kernels, gaps > limit, visits)
        ):
            return Tamed(centres, (_MARGIN * limit * units).astype(np.float32))
    return None


def _told(kernels: Kernels, marks: Array, visits: Visits) -> float:
    """The gain of the best column, less the price of choosing it."""
    contexts = [visits.past(kernels, True), visits.future(kernels, True)]
    gains = judge.of_cuts(kernels, np.ascontiguousarray(marks.T), contexts, visits.episodes)
    return float(gains.max() - np.log(len(gains)))
