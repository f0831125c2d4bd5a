"""Whether the action changes how far an observation moves, between the same two decoded states.

If the states are right it cannot. This needs no cluster to be found, however many there are.
"""

import numpy as np

from pcid_fast._dynamics.dependence import dependence
from pcid_fast._dynamics.steps import Steps
from pcid_fast._model.dynamics import Tally
from pcid_fast._tuning import Context
from pcid_fast._types import Array


def actions_change_strides(context: Context, steps: Steps, lengths: Array) -> bool:
    """`lengths` has the distance between the two observations of each step."""
    tuning = context.tuning
    ends = np.unique(Tally.keys_of(steps.states, steps.successors), return_inverse=True)[1]
    longer = lengths > (np.bincount(ends, lengths) / np.bincount(ends))[ends]
    # A clock moves further at some levels, which may also have been explored with other actions.
    for cells in (ends, Tally.keys_of(steps.levels, ends)):
        odds = dependence(context.kernels, cells, [steps.actions], longer, tuning.stride_tolerance)
        if odds < tuning.missed_odds:
            return False
    return True
