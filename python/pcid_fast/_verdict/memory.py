"""Whether the past predicts what happens next, beyond the decoded state and the action."""

import numpy as np

from pcid_fast._kernels import Kernels
from pcid_fast._statistics import judge
from pcid_fast._statistics.visits import Visits, packed
from pcid_fast._types import Array, Indices

_LAGS = 1, 4
"""Earlier steps whose states are tested, besides the first two of the episode."""
_LEAST_GAIN = 10.0
"""Nats, so that a few episodes cannot raise the warning."""
RARE_MISREAD = 0.05
"""Nats an episode. A cue gives 0.69, and one rare look in the wrong state far less."""
MISREAD = 0.1
"""Nats a step that the past may predict, as it does after a decoding error."""
_RANDOM = 0.05
"""Nats a step that no state predicts. A slip in 100 steps gives this, and a random start less."""
_HIDDEN = 0.15
"""Nats a step that memory adds. Sticky actions in full view give under half of this."""


def what_the_past_predicts(kernels: Kernels, steps: Visits, labels: Array) -> str | None:
    """ "the next state", "the reward", or None if the decoded states need no memory."""
    episodes, levels, situations = steps.episodes, steps.levels, steps.situations
    # A cue tends to come at the start, and a partial view to need the last few steps.
    earlier = [np.minimum(levels, first) for first in (0, 1)]
    earlier += [np.maximum(levels - lag, 0) for lag in _LAGS]
    causes = [steps.previous_actions, *(labels[episodes, each] for each in earlier)]
    least = _LEAST_GAIN + RARE_MISREAD * np.count_nonzero(np.diff(episodes, prepend=-1))
    cells = [judge.cells_of(kernels, cause, situations) for cause in causes]
    for name, outcomes in (("the next state", steps.next_states), ("the reward", steps.rewards)):
        gain = max(judge.gains(kernels, outcomes, each, MISREAD)[0, 0] for each in cells)
        if judge.accepts(f"say that the past predicts {name}", gain, to_beat=least):
            return name
    return None


def only_hints(kernels: Kernels, steps: Visits, looks: Indices) -> bool:
    """Whether moves are random and the view hides much, given the look of each state.

    The history then gives only a belief about the state, and no machine can hold every belief.
    """
    left = _entropy(kernels, packed(steps.states, steps.actions), steps.next_states)
    by_look = _entropy(
        kernels, packed(looks[steps.states], steps.actions), looks[steps.next_states]
    )
    return left > _RANDOM and by_look - left > _HIDDEN


def _entropy(kernels: Kernels, causes: Indices, outcomes: Indices) -> float:
    of_cause, of_both = (
        np.bincount(numbers := kernels.number_distinct(each)[1])[numbers]
        for each in (causes, packed(causes, outcomes))
    )
    return float(np.log(of_cause / of_both).sum() / max(len(causes), 1))
