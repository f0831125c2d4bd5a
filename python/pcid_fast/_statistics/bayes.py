"""Bayes-factor tests. Every change of states, features or ties asks whether something is predicted.

A gain is a log Bayes factor, in nats: how much shorter the code of some outcomes is if their cells
are known. No test asks how well observations are predicted, since distractors win at that.
"""

import math

import numpy as np

from pcid_fast._checks import logger
from pcid_fast._kernels import Kernels
from pcid_fast._statistics.visits import Cells, Visits, packed
from pcid_fast._types import Array, Doubles, Indices

ERROR_RATE = 0.005
"""By Markov's inequality, chance gives a Bayes factor above 1 / this at most this often."""
THRESHOLD = -math.log(ERROR_RATE)

_NO_COUNTS = np.zeros(0, np.int64)


def accepts(proposal: str, gain: float, tried: int = 1, to_beat: float = 0) -> bool:
    """Decides on a proposal that is the best of `tried`, and logs that with its evidence."""
    bar = to_beat + THRESHOLD + math.log(tried)
    accepted = gain > bar
    logger.debug("%s %s: %.1f nats for %.1f", "Yes," if accepted else "No,", proposal, gain, bar)
    return accepted


def log_factors(
    kernels: Kernels,
    outcomes: Array,
    cells: Cells,
    tolerance: float = 0,
    counts: Indices = _NO_COUNTS,
    parts: Indices | None = None,
) -> Doubles:
    """For each row of `outcomes` and each part of the cells, as `evidence.hpp` describes."""
    parts = np.zeros_like(cells.groups) if parts is None else parts
    questions = np.atleast_2d(outcomes).astype(np.int32, copy=False)
    return kernels.evidence(questions, cells.of_row, cells.groups, counts, parts, tolerance)


def dependence(
    kernels: Kernels, outcomes: Array, causes: Array, given: Indices, tolerance: float = 0
) -> float:
    """The gain from a cause, among rows that agree in `given`."""
    return float(log_factors(kernels, outcomes, cells_of(kernels, causes, given), tolerance)[0, 0])


def uncertain_rows(kernels: Kernels, outcomes: Array, given: Indices) -> Indices:
    """Those whose `given` is known, and does not settle the outcome. Only they can show a cause."""
    distinct, groups = kernels.number_distinct(given)
    example = np.zeros(len(distinct) + 1, outcomes.dtype)
    example[groups] = outcomes
    varies = np.zeros(len(example), bool)
    varies[groups[outcomes != example[groups]]], varies[-1] = True, False
    return np.flatnonzero(varies[groups])


def cells_of(kernels: Kernels, causes: Array, given: Indices) -> Cells:
    """A cause of −1 is unknown."""
    return Cells.of(kernels, kernels.number_distinct(given)[1], causes, causes >= 0)


def from_neighbours(kernels: Kernels, labels: Array, visits: Visits, by_level: bool) -> float:
    """What the past and the future say of some labels. States are labels of which they say much."""
    contexts = visits.past(kernels, by_level), visits.future(kernels, by_level)
    return sum(float(log_factors(kernels, labels, cells)[0, 0]) for cells in contexts)


def of_cuts(kernels: Kernels, sides: Array, contexts: list[Cells], episodes: Indices) -> Doubles:
    """The same for each row of booleans, where the visits of one episode may count as fewer.

    They do if they fall on one side together, as when a cut follows a distractor that persists.
    """
    total = np.sum([log_factors(kernels, sides, cells)[:, 0] for cells in contexts], axis=0)
    distinct, owners = kernels.number_distinct(episodes)
    if len(distinct) == len(episodes) or total.max() < THRESHOLD:
        return total
    marks = np.ascontiguousarray(sides.T).view(np.uint8)
    hits = kernels.group_sums(marks, np.arange(len(owners)), owners, len(distinct))
    shares = hits.sum(axis=0) / len(owners)
    scatter = np.square(hits - np.bincount(owners)[:, None] * shares).sum(axis=0)
    return total / np.maximum(scatter / np.maximum(len(owners) * shares * (1 - shares), 1), 1)


def of_detail(kernels: Kernels, visits: Visits, now: Array, then: Array, slack: float = 0) -> float:
    """Whether a detail that the states leave out matters: an action changes it, or it what follows.

    Args:
        now: A number for the detail at each visit, or −1, as `then` has at the next level.
        slack: Nats a step that are put down to states which are still missing.
    """
    # Details may be missing at just those levels where some action is favoured.
    ends = visits.states * (visits.next_states.max(initial=0) + 1) + visits.next_states
    ends = kernels.number_distinct(ends)[1] * (int(now.max(initial=0)) + 2) + now + 1
    allowed, situations = slack * len(visits), visits.situations
    return max(
        dependence(kernels, then, visits.actions, ends) - allowed,
        dependence(kernels, visits.next_states, now, situations) - allowed,
        dependence(kernels, visits.rewards, now, situations),
        _of_cue(kernels, visits, now),
    )


def _of_cue(kernels: Kernels, visits: Visits, now: Array) -> float:
    """What a detail says of a delayed reward, in the state where it says most."""
    if not visits.delayed:
        return 0
    own = np.flatnonzero((now >= 0) & (visits.delayed.levels[visits.episodes] > visits.levels))
    own = own[np.unique(packed(visits.episodes[own], visits.states[own]), return_index=True)[1]]
    if not len(own):
        return 0
    _, pairs, won = (each[visits.episodes[own]] for each in visits.delayed)
    cells = cells_of(kernels, now[own], packed(visits.states[own], pairs))
    by_state = log_factors(kernels, won, cells, parts=visits.states[own][cells.examples])[0]
    return float(by_state.max()) - math.log(len(by_state))
