"""Tells an observation that shows something new from one that only rearranges what is known.

It is the idea of width-based search (Lipovetzky and Geffner 2012), with counts.
"""

import numpy as np

from pcid_fast._types import Features, Indices

_MAX_VALUES = 1 << 21
"""That are read. Beyond this the features are sampled."""
_SCRAMBLER = np.uint32(2654435761)
"""Knuth's multiplier, whose product's top byte stands for a value."""


def familiarity(rng: np.random.Generator, observations: Features) -> Indices:
    """For each observation, how many observations share the value of its rarest feature."""
    columns = rng.permutation(observations.shape[1])[: max(_MAX_VALUES // len(observations), 1)]
    bits = np.ascontiguousarray(observations[:, columns], np.float32).view(np.uint32)
    values = ((bits ^ (bits >> 16)) * _SCRAMBLER >> 24) + 256 * np.arange(len(columns))
    return np.asarray(np.bincount(values.ravel())[values].min(axis=1))
