"""Outlier imputation: limits beyond which a value is a spike, or a code for "missing"."""

import numpy as np

from pcid_fast._adaptive.growth import LastRun
from pcid_fast._adaptive.perception.mixture.editor import Dataset, Editor
from pcid_fast._adaptive.perception.mixture.mixture import Mixture
from pcid_fast._kernels import Kernels
from pcid_fast._model.embeddings import OutlierImputation
from pcid_fast._statistics import bayes
from pcid_fast._statistics.visits import Visits
from pcid_fast._types import Array, Features, Singles

_LIMITS = 16 * 1.5 ** np.arange(40)
"""That are tried, in a feature's median deviations. Gaussian noise never reaches the first."""
_MARGIN = 1.5
"""Times that limit, for the noise about a value that is informative."""
_MIN_VARIANCE_SHARE = 0.5
"""The share of the variance that must lie beyond a limit. With less, it does little harm."""
_SAMPLE_VALUES = 1 << 19
"""Of the latest observations, among which outliers are sought."""
_NOTABLE_CHANGE = 1.2
"""Limits that have grown by less are not worth learning the means again."""


def refitted(data: Dataset, mixture: Mixture) -> Mixture | None:
    """With outliers imputed, or heeded again, if their limits have changed by much."""
    editor, old, table = Editor(data, mixture), mixture.gaussians.body, data.observations.table
    if not (old is None or isinstance(old, OutlierImputation)):
        return None
    own = editor.recorded[-_SAMPLE_VALUES // table.shape[1] :]
    new = find_limits(editor.kernels, table[editor.rows(own)], editor.visits(own))
    if old is new or (old and new and np.median(new.limits / old.limits) < _NOTABLE_CHANGE):
        return None
    editor.read_through(new)
    editor.fit_noise()
    editor.note(searched=LastRun())
    return editor.mixture


def find_limits(kernels: Kernels, features: Features, visits: Visits) -> OutlierImputation | None:
    """With the lowest limit beyond which neither the past nor the future predicts a value.

    A rare state's own feature is as far out as a spike, but it is predicted.
    """
    centres = _medians(features)
    gaps = np.abs(features - centres)
    if not gaps.any():
        return None
    if not (units := _medians(gaps)).all():
        units[units == 0] = np.quantile(np.extract(gaps, gaps), 0.1)
    gaps /= units
    # Few values are beyond any limit.
    far, total = gaps[gaps > _LIMITS[0]].astype(np.float64), np.square(gaps, dtype=np.float64).sum()
    for limit in _LIMITS:
        if np.square(far[far > _MARGIN * limit]).sum() < _MIN_VARIANCE_SHARE * total:
            break
        if not bayes.accepts(
            f"heed values beyond {limit:.0f} deviations",
            _predictability(kernels, gaps > limit, visits),
        ):
            return OutlierImputation(centres, (_MARGIN * limit * units).astype(np.float32))
    return None


def _medians(features: Features) -> Singles:
    """Sorting contiguous rows is several times faster than `np.median` on columns."""
    return np.sort(features.T.astype(np.float32, order="C"))[:, len(features) // 2].copy()


def _predictability(kernels: Kernels, marks: Array, visits: Visits) -> float:
    """The gain of the best column, less the price of choosing it."""
    contexts = [visits.past(kernels, True), visits.future(kernels, True)]
    gains = bayes.of_cuts(kernels, np.ascontiguousarray(marks.T), contexts, visits.episodes)
    return float(gains.max() - np.log(len(gains)))
