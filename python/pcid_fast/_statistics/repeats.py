"""Whether observations come again, or are all different by noise."""

import numpy as np

from pcid_fast._types import Array

_MIN_DISTINCT = 100
"""So few distinct observations say nothing against their repeating."""
_MAX_SEEN_ONCE = 0.95
"""If a greater share of them were seen only once, they are noisy."""
_EPISODES_TO_MEET = 150
"""From here on, a repeat within one episode no longer counts, since a background explains it.
Before that, even a few hundred states may not have been seen in two episodes."""


def symbols_recur(symbols: Array) -> bool:
    """From a row for each episode, with the number of each distinct observation, or −1."""
    if len(symbols) >= _EPISODES_TO_MEET:
        ordered = np.sort(symbols, axis=1)
        symbols = ordered[np.diff(ordered, axis=1, prepend=-1) > 0]
    sightings = np.bincount(symbols[symbols >= 0])
    return bool(len(sightings) < _MIN_DISTINCT or np.mean(sightings == 1) <= _MAX_SEEN_ONCE)
