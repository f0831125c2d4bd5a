"""Whether the past predicts what happens next, beyond the decoded state and the action."""

import numpy as np

from pcid_fast._dynamics.dependence import dependence
from pcid_fast._dynamics.steps import Steps
from pcid_fast._states.visits import reward_ranks
from pcid_fast._tuning import Context
from pcid_fast._types import Array


def what_the_past_predicts(
    context: Context, steps: Steps, labels: Array, rewards: Array
) -> str | None:
    """ "the next state", "the reward", or None if the decoded states need no memory."""
    tuning, episodes, levels = context.tuning, steps.episodes, steps.levels
    # A cue tends to come at the start, and a partial view to need the last few steps.
    earlier = [np.minimum(levels, first) for first in (0, 1)]
    earlier += [np.maximum(levels - lag, 0) for lag in tuning.memory_lags]
    causes = [steps.previous_actions, *(labels[episodes, each] for each in earlier)]
    outcomes = {
        "the next state": steps.successors,
        "the reward": reward_ranks(context, rewards[episodes, levels]),
    }
    least_odds = tuning.memory_odds + tuning.least_memory * len(np.unique(episodes))
    for name, outcome in outcomes.items():
        odds = dependence(context.kernels, steps.triples, causes, outcome, tuning.memory_tolerance)
        if odds > least_odds:
            return name
    return None
