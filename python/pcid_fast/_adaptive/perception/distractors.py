"""Whether learned symbols keep all that matters of exact observations, and drop only distractors."""

from dataclasses import replace

import numpy as np

from pcid_fast._adaptive.episodes import Episodes
from pcid_fast._adaptive.mdp import CountedMDP
from pcid_fast._adaptive.perception.missed import MISSING_STATE_NATS
from pcid_fast._kernels import Kernels
from pcid_fast._statistics import bayes
from pcid_fast._statistics.visits import packed
from pcid_fast._types import Array
from pcid_fast._verdict.memory import what_the_past_predicts

_MIN_DROPPED = 0.5
"""Nats that learned symbols must leave out to be worth their risk. A coin has 0.69."""
_AMPLE_DROPPED = 1.5
"""From here on they may still lack a few states, which more episodes will find."""
_MIN_LABELLED = 0.5
"""The share of the visits that they must label. The rest cannot show what is lost."""


def drops_only_distractors(
    kernels: Kernels, episodes: Episodes, exact: Array, learned: CountedMDP, states: Array
) -> bool:
    """
    Args:
        exact: The number of each distinct observation.
        states: What inference made of those, in the episodes that it has seen.
    """
    dropped = _entropy(exact) - _entropy(learned.labels)
    if dropped < _MIN_DROPPED or np.mean(learned.labels >= 0) < _MIN_LABELLED:
        return False
    steps = replace(episodes.steps(learned.labels), delayed=learned.delayed_rewards(episodes))
    now, then = (exact[steps.episodes, steps.levels + ahead].astype(np.int64) for ahead in (0, 1))
    slack = MISSING_STATE_NATS if dropped > _AMPLE_DROPPED else 0
    gain = bayes.of_detail(kernels, steps, now, then, slack)
    if len(states):
        # A detail that goes out of sight and comes back may prove to be a cue.
        inferred = states[steps.episodes.clip(max=len(states) - 1), steps.levels]
        inferred[steps.episodes >= len(states)] = -1
        given = packed(now, steps.actions, steps.next_states)
        gain = max(gain, bayes.dependence(kernels, then, inferred, given))
    if bayes.accepts("keep exact observations", gain):
        return False
    return not what_the_past_predicts(kernels, steps, exact)


def _entropy(labels: Array) -> float:
    shares = np.bincount(labels.ravel() + 1) / labels.size
    return float(-shares @ np.log(np.where(shares > 0, shares, 1)))
