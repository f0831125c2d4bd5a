"""How far the means of some groups of visits are from the states, and how well that is known."""

import numpy as np

from pcid_fast._adaptive.perception.mixture.gaussians import Gaussians
from pcid_fast._kernels import Kernels
from pcid_fast._types import Array, Features, Indices

_FOLDS = 12
"""Of each group. Their scatter gives a standard error to within a fifth."""


def compared(
    kernels: Kernels, gaussians: Gaussians, table: Features, rows: Indices, groups: Indices
) -> tuple[Array, Array, Indices]:
    """Unbiased squared separations, their standard errors, and the groups' sizes.

    There is a row for each group, and a column for each state and then for each group. The errors
    come from the group's own scatter, since clutter disturbs each state in other directions.
    """
    count, noise, sizes = int(groups.max()) + 1, gaussians.noise, np.bincount(groups)
    folds = groups * _FOLDS + kernels.ranks_within(groups) % _FOLDS
    sums = kernels.group_sums(table, rows, folds, count * _FOLDS).reshape(count, _FOLDS, -1)
    means, used = sums.sum(axis=1) / sizes[:, None], np.minimum(sizes, _FOLDS)
    sums -= np.bincount(folds, minlength=count * _FOLDS).reshape(count, -1, 1) * means[:, None]
    sums *= (np.sqrt(used / (used - 1)) / sizes)[:, None, None]
    # Each fold's share of the error in its group's mean.
    shares = noise.whiten(noise.scaled(sums.reshape(count * _FOLDS, -1))).reshape(count, _FOLDS, -1)
    points = noise.whiten(noise.scaled(np.vstack([gaussians.means, means]) - means[0]))
    own, own_errors = points[-count:], np.einsum("gfd,gfd->g", shares, shares)[:, None]
    errors = np.append(gaussians.errors, own_errors)
    lengths = np.einsum("ij,ij->i", points, points) - errors
    squares = lengths[-count:, None] + lengths - 2 * own @ points.T
    across = (shares.reshape(count * _FOLDS, -1) @ points.T).reshape(count, _FOLDS, -1)
    variances = np.square(shares @ own[:, :, None] - across).sum(axis=1)
    return squares, 2 * np.sqrt(variances * (1 + errors / own_errors.clip(1e-30))), sizes
