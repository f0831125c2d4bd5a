"""Whether observations repeat exactly, so that each distinct one can be a state."""

import numpy as np

from pcid_fast._model.dynamics import Tally
from pcid_fast._tuning import Tuning
from pcid_fast._types import Array, Doubles


def looks_recur(tuning: Tuning, looks: Array) -> bool:
    """From a row of look numbers, or −1, for each episode. A look must turn up in several rows."""
    if len(looks) >= tuning.episodes_to_judge_repeats:
        # Until then, even the looks of a few hundred states may not have met in two episodes.
        ordered = np.sort(looks, axis=1)
        looks = ordered[np.diff(ordered, axis=1, prepend=-1) > 0]
    sightings = np.bincount(looks[looks >= 0])
    return len(sightings) < tuning.fewest_looks or np.mean(sightings == 1) <= tuning.lone_looks


def agreement(tuning: Tuning, tally: Tally) -> tuple[float, float]:
    """The chance that a look and an action, repeated at a level, lead to the same look again.

    Returns the mean over pairs, and the least of the levels' means. Both are 1 without evidence.
    """
    pairs, firsts, owners = np.unique(
        Tally.without_successor(tally.keys), return_index=True, return_inverse=True
    )
    visits = np.bincount(owners, tally.counts, len(pairs))
    agreeing = np.bincount(owners, tally.counts * (tally.counts - 1), len(pairs))
    # Weighing by repeats, up to a limit, keeps an absorbing state from speaking for all.
    repeats = np.minimum(visits * (visits - 1) / 2, tuning.fewest_repeats)
    shares: Doubles = agreeing / np.maximum(visits * (visits - 1), 1)
    levels = tally.fields[0][firsts]
    weights, hits = np.bincount(levels, repeats), np.bincount(levels, repeats * shares)
    judged = weights >= 2 * tuning.fewest_repeats
    if not judged.any():
        return 1.0, 1.0
    return float(hits.sum() / weights.sum()), float((hits[judged] / weights[judged]).min())
