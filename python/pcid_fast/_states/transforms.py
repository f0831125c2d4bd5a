"""Fixed functions of the features, for states that Gaussians with one covariance do not fit."""

from dataclasses import replace

import numpy as np

from pcid_fast._model.embeddings import Folds, Joined, Linear, Squashed
from pcid_fast._states.classes import Classes, fit_classes
from pcid_fast._states.cuts import principal_axes
from pcid_fast._states.visits import Visits
from pcid_fast._tuning import Context
from pcid_fast._types import Features


def fit_folds(context: Context, features: Features) -> Joined:
    """Folds the leading principal components about their mean.

    That separates rings, and looks that change sign. It needs no labels.
    """
    centre = features.mean(axis=0, dtype=np.float64)
    axes = principal_axes(
        context, (features - centre).astype(np.float32), context.tuning.folded_axes
    )
    return Joined(Folds(Linear(np.ascontiguousarray(axes), (-centre @ axes).astype(np.float32))))


def fit_squashing(
    context: Context, table: Features, visits: Visits, classes: Classes
) -> Squashed | None:
    """Draws in each feature's tails, if they are heavy and the classes are further apart for it."""
    tuning, residuals = context.tuning, classes.residuals
    if (
        residuals is None
        or not 1 < len(classes) <= tuning.most_squashed_states
        or table.shape[1] > tuning.full_covariance_width
    ):
        return None
    sample = np.arange(0, len(visits), 1 + len(visits) // tuning.tail_rows)
    squares = np.square(residuals[sample])
    variances = squares.mean(axis=0)
    heavy = np.square(squares).mean(axis=0) > tuning.heavy_kurtosis * np.square(variances)
    if 2 * np.count_nonzero(heavy) <= np.count_nonzero(variances):
        return None
    features = table[visits.rows[sample]].astype(np.float32)
    centres = np.median(features, axis=0)
    spreads = np.abs(features - centres).mean(axis=0)
    squashed = Squashed(centres, np.reciprocal(np.where(spreads > 0, spreads, 1)))
    own = replace(visits[sample], rows=np.arange(len(sample)))
    before, after = (
        fit_classes(context, each, own, classes.labels[sample]).typical_squared_separation
        for each in (features, squashed(context.kernels, features))
    )
    return squashed if after > tuning.squashing_gain * before else None
