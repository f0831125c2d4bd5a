"""Whether the past predicts what happens next, beyond the decoded state and the action."""

import numpy as np

from pcid_fast._kernels import Kernels
from pcid_fast._statistics import bayes
from pcid_fast._statistics.visits import Visits, packed
from pcid_fast._types import Array, Indices

_LAGS = 1, 4
"""Earlier steps whose states are tested, besides the first two of the episode."""
_LEAST_GAIN = 10.0
"""Nats, so that a few episodes cannot raise the warning."""
_RARE_MISREAD = 0.05
"""Nats an episode. A cue gives 0.69, and one rare observation in the wrong state far less."""
_MISREAD = 0.1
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
    least = _LEAST_GAIN + _RARE_MISREAD * np.count_nonzero(np.diff(episodes, prepend=-1))
    cells = [bayes.cells_of(kernels, cause, situations) for cause in causes]
    for name, outcomes in (("the next state", steps.next_states), ("the reward", steps.rewards)):
        gain = max(bayes.log_factors(kernels, outcomes, each, _MISREAD)[0, 0] for each in cells)
        if bayes.accepts(f"say that the past predicts {name}", gain, to_beat=least):
            return name
    return None


def only_hints(kernels: Kernels, steps: Visits, symbols: Indices) -> bool:
    """Whether moves are random and the view hides much, given the symbol of each state.

    The history then gives only a belief about the state, and no automaton can hold every belief.
    """
    left = _entropy(kernels, packed(steps.states, steps.actions), steps.next_states)
    by_symbol = _entropy(
        kernels, packed(symbols[steps.states], steps.actions), symbols[steps.next_states]
    )
    return left > _RANDOM and by_symbol - left > _HIDDEN


def _entropy(kernels: Kernels, causes: Indices, outcomes: Indices) -> float:
    of_cause, of_both = (
        np.bincount(numbers := kernels.number_distinct(each)[1])[numbers]
        for each in (causes, packed(causes, outcomes))
    )
    return float(np.log(of_cause / of_both).sum() / max(len(causes), 1))
