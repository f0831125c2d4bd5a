"""Whether the past predicts what happens next, beyond the decoded state and the action."""

import numpy as np

from pcid_fast._kernels import Kernels
from pcid_fast._statistics import judge
from pcid_fast._statistics.visits import Visits, packed
from pcid_fast._types import Array

_LAGS = 1, 4
"""Earlier steps whose states are tested, besides the first two of the episode."""
_LEAST_GAIN = 10.0, 0.05
"""Nats, and nats an episode. A cue gives 0.69, and one rare look in the wrong state far less."""
_TOLERANCE = 0.1
"""Nats a step that the past may predict, as it does after a decoding error."""


def what_the_past_predicts(kernels: Kernels, steps: Visits, labels: Array) -> str | None:
    """ "the next state", "the reward", or None if the decoded states need no memory."""
    episodes, levels, situations = steps.episodes, steps.levels, steps.situations
    # A cue tends to come at the start, and a partial view to need the last few steps.
    earlier = [np.minimum(levels, first) for first in (0, 1)]
    earlier += [np.maximum(levels - lag, 0) for lag in _LAGS]
    causes = [steps.previous_actions, *(labels[episodes, each] for each in earlier)]
    least = _LEAST_GAIN[0] + _LEAST_GAIN[1] * np.count_nonzero(np.diff(episodes, prepend=-1))
    cells = [judge.cells_of(kernels, cause, situations) for cause in causes]
    for name, outcomes in (("the next state", steps.next_states), ("the reward", steps.rewards)):
        gain = max(judge.gains(kernels, outcomes, each, _TOLERANCE)[0, 0] for each in cells)
        if judge.accepts(f"say that the past predicts {name}", gain, to_beat=least):
            return name
    return None


def loses_track(kernels: Kernels, steps: Visits, labels: Array) -> bool:
    """A finer test for states that were told by the history, and are the same at every level."""
    pairs = packed(steps.states, steps.actions)
    earlier = (labels[steps.episodes, np.maximum(steps.levels - lag, 0)] for lag in (1, 2, 4))
    gain = [judge.dependence(kernels, steps.next_states, each, pairs) for each in earlier]
    print(np.array(gain) / len(steps), len(steps))
    return judge.accepts("say that the states lose track", max(gain), to_beat=0.01 * len(steps))
