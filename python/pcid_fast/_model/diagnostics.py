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
    """Whether the decoder is shared with an earlier level."""


def separation(points: Array, labels: Indices) -> float | None:
    """The least distance between two clusters' means, over their spread along that line."""
    present, labels = np.unique(labels, return_inverse=True)
    if len(present) < 2:
        return None
    members = (labels == np.arange(len(present))[:, None]) / np.bincount(labels)[:, None]
    means = members @ points
    # along[i, j] is point i's offset from its own mean, along the line to mean j.
    projected = (points - means[labels]) @ means.T
    along = projected - projected[np.arange(len(labels)), labels][:, None]
    variances = members @ along**2
    squares = np.square(means).sum(axis=1)
    gaps = squares[:, None] + squares - 2 * means @ means.T
    spreads = np.sqrt((variances + variances.T) / 2)
    ratios = gaps / np.maximum(spreads, np.maximum(gaps / _PERFECT, 1e-300))
    return float(ratios[np.triu_indices(len(present), 1)].min())
