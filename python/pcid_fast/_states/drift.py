"""How observations move with the level whatever the state, as they do beside a clock."""

import numpy as np

from pcid_fast._tuning import Context
from pcid_fast._types import Indices, Singles


def level_drift(
    context: Context, residuals: Singles, levels: Indices, labels: Indices
) -> tuple[Singles, Singles]:
    """Fits each residual as a term for its level less a term for its label, and returns both."""
    n_levels, n_labels = int(levels.max()) + 1, int(labels.max()) + 1
    sums = context.kernels.group_sums(residuals, np.arange(len(levels)), levels, n_levels)
    table = np.bincount(labels * n_levels + levels, minlength=n_labels * n_levels)
    table = table.reshape(n_labels, n_levels)
    shares = table / table.sum(axis=1, keepdims=True)
    normal = np.diag(table.sum(axis=0) + context.tuning.drift_penalty) - table.T @ shares
    drift = np.linalg.solve(normal, sums)
    return drift.astype(np.float32), (shares @ drift).astype(np.float32)
