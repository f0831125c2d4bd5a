"""When a state for each distinct observation gives way to learned states."""

from dataclasses import replace

import numpy as np

from pcid_fast._adaptive.emissions.exact import (
    CERTAIN_AGREEMENT,
    MISSING_STATES,
    agreement,
    looks_recur,
)
from pcid_fast._adaptive.episodes import KEPT_BYTES
from pcid_fast._adaptive.knowledge import Knowledge
from pcid_fast._adaptive.readings.trial import MARGIN, Trial, states_recur
from pcid_fast._statistics import judge
from pcid_fast._statistics.visits import packed
from pcid_fast._types import Array
from pcid_fast._verdict.memory import what_the_past_predicts

_MOST_LOOKS = 100_000
"""Distinct observations. Beyond this, a state for each cannot be explored anyway."""
_NOISE_AGREEMENT = 0.15, 0.05
"""The chance of one outcome twice below which they differ mostly by noise, over all levels and at
any one. Three equal outcomes, as on ice, give 0.33."""
_HIDDEN_ENTROPY = 0.5, 1.5
"""Nats that learned states must leave out to be worth their risk, where a coin has 0.69; and from
which they may still lack a few states, which more episodes will find."""
_LABELLED = 0.5
"""The least share of visits that learned states must label. The rest cannot show what is lost."""


def looks_repeat(known: Knowledge, stuck: bool) -> bool:
    table = known.episodes.table
    if table.nbytes > KEPT_BYTES or len(table) > _MOST_LOOKS:
        return False
    mean, least = agreement(known.tally)
    if mean < (CERTAIN_AGREEMENT if stuck else _NOISE_AGREEMENT[0]) or least < _NOISE_AGREEMENT[1]:
        return False
    return looks_recur(known.episodes.looks)


def without_distractors(trial: Trial) -> Knowledge | None:
    """Learned states in place of exact ones, if they are far fewer and lose nothing of use."""
    known, looks = trial.known, trial.known.episodes.looks
    certain = agreement(known.tally)[0] >= CERTAIN_AGREEMENT
    plain = certain and np.ptp(looks[:, 0]) == 0 and states_recur(known)
    # Each try is a whole search, so it is repeated only while new observations keep turning up.
    earlier = looks[: known.schedule.reading_checked_at].max(initial=0)
    fresh = len(known.episodes.table) > MARGIN * earlier or not certain
    if plain or not fresh:
        return None
    rival = trial.reviewer.afresh(known, pooled=True, folded=False)
    hidden = _entropy(looks) - _entropy(rival.labels)
    if hidden < _HIDDEN_ENTROPY[0] or np.mean(rival.labels >= 0) < _LABELLED:
        return None
    steps = replace(rival.steps(), stakes=rival.stakes)
    now, then = (looks[steps.episodes, steps.levels + ahead].astype(np.int64) for ahead in (0, 1))
    slack = MISSING_STATES * (hidden > _HIDDEN_ENTROPY[1])
    gain = judge.of_detail(trial.context.kernels, steps, now, then, slack)
    if known.memory:
        # A detail that goes out of sight and comes back may prove to be a cue.
        folded = steps.episodes < len(known.memory.labels)
        recalled = known.memory.labels[steps.episodes * folded, steps.levels]
        given = packed(now, steps.actions, steps.next_states)
        recalled = np.where(folded, recalled, -1)
        gain = max(gain, judge.dependence(trial.context.kernels, then, recalled, given))
    if judge.accepts("keep exact observations", gain):
        return None
    return None if what_the_past_predicts(trial.context.kernels, steps, looks) else rival


def _entropy(labels: Array) -> float:
    shares = np.bincount(labels.ravel() + 1) / labels.size
    return float(-shares @ np.log(np.where(shares > 0, shares, 1)))
