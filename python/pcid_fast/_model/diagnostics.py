"""What a learner can say about each level without the ground truth."""

from dataclasses import dataclass

import numpy as np

from pcid_fast._types import Array, Doubles, Indices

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
    least = float(separations(points, ((np.bincount(labels) > 0).cumsum() - 1)[labels]).min())
    return least if least < np.inf else None


def separations(points: Array, labels: Indices) -> Doubles:
    """The distance between each two clusters' means, over their spread along that line."""
    members = (labels == np.arange(labels.max() + 1)[:, None]) / np.bincount(labels)[:, None]
    means = members @ points
    # along[i, j] is point i's offset from its own mean, along the line to mean j.
    projected = (points - means[labels]) @ means.T
    along = projected - projected[np.arange(len(labels)), labels][:, None]
    variances = members @ along**2
    squares = np.square(means).sum(axis=1)
    gaps = squares[:, None] + squares - 2 * means @ means.T
    spreads = np.sqrt((variances + variances.T) / 2)
    ratios = gaps / np.maximum(spreads, np.maximum(gaps / _PERFECT, 1e-300))
    np.fill_diagonal(ratios, np.inf)
    return ratios
