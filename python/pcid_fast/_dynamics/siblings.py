"""What is left of the states if all chance in their transitions is put down to distractors.

Where the agent's own moves are certain, the outcomes of one state and action differ only in what it
does not control. PPE (Efroni et al. 2022) and STEEL (Levine, Stone and Zhang 2025) rest on that.
"""

import numpy as np

from pcid_fast._model.dynamics import Tally
from pcid_fast._types import Indices


def joined_siblings(tally: Tally, count: int, fewest: int) -> Indices:
    """The finest grouping of states in which each group and action lead to only one group.

    Args:
        fewest: A transition that was seen less often is ignored.
    """
    eras, states, actions, successors = (each[tally.counts >= fewest] for each in tally.fields)
    groups = np.arange(count)
    while len(states):
        pairs = np.unique(Tally.keys_of(eras, groups[states], actions), return_inverse=True)[1]
        lowest, renamed = np.full(pairs.max() + 1, count), np.arange(count)
        np.minimum.at(lowest, pairs, groups[successors])
        np.minimum.at(renamed, groups[successors], lowest[pairs])
        if (renamed[groups] == groups).all():
            break
        groups = renamed[groups]
    return np.unique(groups, return_inverse=True)[1]
