"""Tells a look that shows something new from one that only rearranges what is known.

It is the idea of width-based search (Lipovetzky and Geffner 2012), with counts.
"""

import numpy as np

from pcid_fast._types import Features, Indices

_MOST_VALUES = 1 << 21
"""That are read. Beyond this the features are sampled."""
_SCRAMBLER = np.uint32(2654435761)
"""Knuth's multiplier, whose product's top byte stands for a value."""


def familiarity(rng: np.random.Generator, looks: Features) -> Indices:
    """For each look, how many looks share the value of its rarest feature."""
    columns = rng.permutation(looks.shape[1])[: max(_MOST_VALUES // len(looks), 1)]
    bits = np.ascontiguousarray(looks[:, columns], np.float32).view(np.uint32)
    values = ((bits ^ (bits >> 16)) * _SCRAMBLER >> 24) + 256 * np.arange(len(columns))
    return np.asarray(np.bincount(values.ravel())[values].min(axis=1))
