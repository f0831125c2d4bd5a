"""Whether learned symbols keep all that matters of exact observations."""

from dataclasses import replace

import numpy as np

from pcid_fast._adaptive.episodes import Episodes
from pcid_fast._adaptive.mdp import CountedMDP
from pcid_fast._adaptive.perception.missed import MISSING_STATE_NATS
from pcid_fast._adaptive.symbols import Symbols
from pcid_fast._kernels import Kernels
from pcid_fast._model.dynamics import NEARLY_DETERMINISTIC
from pcid_fast._statistics import bayes
from pcid_fast._statistics.visits import Visits, packed
from pcid_fast._types import Array

_MIN_DROPPED = 0.5
"""Nats that learned symbols must leave out to be worth their risk. A coin has 0.69."""
_AMPLE_DROPPED = 1.5
"""From here on they may still lack a few states, which more episodes will find."""
_MIN_LABELLED = 0.5
"""The share of the visits that they must label. The rest cannot show what is lost."""
_LAGS = 1, 4
"""Earlier steps that are tested as cues, besides the first two of the episode."""
_ERROR_NATS = 0.1
"""A step, that an earlier observation predicts only because a label was wrong."""
_TELLING_TRIES = 10
"""Of a typical observation and action. Over all pairs, a difference that matters then shows."""
_MAX_COUNTABLE_PAIRS = 2000
"""Giving more pairs those tries would take longer than most whole fits."""


def could_show_likeness(exact: CountedMDP, learned: CountedMDP) -> bool:
    """Whether finding no difference means that there is none, and not that the data are too few.

    Observations that are too many to count are merged on trust, until a difference shows.
    """
    tries = exact.own.visits.sum(axis=0) if exact.same_numbers else np.zeros(0)
    if not 0 < tries.size <= _MAX_COUNTABLE_PAIRS:
        return True
    if learned.width == 1:
        return False
    # Where the learned symbols predict nearly all, little can have been lost.
    pairs = learned.transitions.by_pair
    total = pairs.reward_squares.sum() - pairs.reward_sums.sum() ** 2 / max(pairs.counts.sum(), 1)
    left = (pairs.reward_squares - pairs.reward_sums**2 / pairs.counts).sum()
    certain = learned.transitions.mean_agreement() > NEARLY_DETERMINISTIC
    certain = certain and left <= (1 - NEARLY_DETERMINISTIC) * total + 1e-9
    return bool(certain or np.median(tries[tries > 0]) >= _TELLING_TRIES)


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
    return not _is_remembered(kernels, steps, exact)


def _is_remembered(kernels: Kernels, steps: Visits, exact: Array) -> bool:
    """Whether an earlier observation predicts a step, as a cue does that only memory can use."""
    earlier = [np.minimum(steps.levels, first) for first in (0, 1)]
    earlier += [np.maximum(steps.levels - lag, 0) for lag in _LAGS]
    gain = max(
        bayes.dependence(
            kernels, outcomes, exact[steps.episodes, at], steps.situations, _ERROR_NATS
        )
        for outcomes in (steps.next_states, steps.rewards)
        for at in earlier
    )
    allowed = _ERROR_NATS / 2 * len(np.unique(steps.episodes))
    return bayes.accepts("keep observations that matter later", gain, len(earlier), allowed)


def _entropy(labels: Array) -> float:
    shares = np.bincount(labels.ravel() + 1) / labels.size
    return float(-shares @ np.log(np.where(shares > 0, shares, 1)))


def are_countable(exact: Symbols, n_actions: int) -> bool:
    return max(exact.sizes) * n_actions <= _MAX_COUNTABLE_PAIRS
