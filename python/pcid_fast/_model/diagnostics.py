"""What a learner can say about each level without the ground truth."""

from dataclasses import dataclass

import numpy as np

from pcid_fast._types import Array, Indices

_PERFECT = 1000.0


@dataclass(frozen=True)
class LevelDiagnostics:
    level: int
    n_states: int
    episodes: int
    """Episodes started while this level was the one being learned."""
    separation: float | None
    """The gap between the two closest states, in standard deviations, up to 1000. Below about 4
    they are often confused. None with a single state."""
    reach: float
    """The predicted chance of reaching the level's hardest state."""
    reused: bool
    """Whether the decoder was taught by another level."""


def separation(points: Array, labels: Indices) -> float | None:
    """The least distance between two clusters' means, over their spread along that line."""
    sizes = np.bincount(labels)
    present = np.flatnonzero(sizes)
    if len(present) < 2:
        return None
    members = (labels == present[:, None]) * 1.0
    shares = members / sizes[present, None]
    means = shares @ points
    # along[j, i] is point i's offset from its own mean, along the line from there to mean j.
    projected = means @ (points.T - means.T @ members)
    along = projected - (projected * members).sum(axis=0)
    variances, products = np.square(along) @ shares.T, means @ means.T
    gaps = products.diagonal()[:, None] + products.diagonal() - 2 * products
    spreads = np.sqrt((variances + variances.T) / 2)
    ratios = gaps / np.maximum(spreads, np.maximum(gaps / _PERFECT, 1e-300))
    np.fill_diagonal(ratios, np.inf)
    return float(ratios.min())
