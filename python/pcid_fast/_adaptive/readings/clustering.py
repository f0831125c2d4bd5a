"""Clusters of observations as states, where there are too many to cut off one by one."""

import math
from dataclasses import replace

import numpy as np

from pcid_fast._adaptive.emissions.exact import CERTAIN_AGREEMENT, agreement
from pcid_fast._adaptive.emissions.learned import Codebook
from pcid_fast._adaptive.knowledge import Knowledge
from pcid_fast._adaptive.proposers.clusters import clusters
from pcid_fast._adaptive.readings.trial import Trial
from pcid_fast._statistics import judge
from pcid_fast._statistics.visits import Visits, packed
from pcid_fast._types import Array

_ROWS_PER_CLUSTER = 16
"""Enough for a mean. Far too many clusters do no harm, since those that touch are joined."""
_CLUSTERING_WORK = 5e9
"""Multiplications in one step of k-means, which is under a second."""
_FIXED_COST = 100
"""In features: what ranking and joining the clusters costs, however narrow the observations are."""
_LOUD = 10.0
"""Times the usual variance of the noise, along one axis."""
_CONTROL = 0.1
"""Nats a step that the action must say of the next cluster. A distractor scores 0."""


def clustered(trial: Trial) -> Knowledge | None:
    """Clusters of observations as states, if the actions move them and they add something."""
    context, known, episodes = trial.context, trial.known, trial.known.episodes
    if not trial.pooled or known.eras.any():
        return None
    most = int(
        math.sqrt(_CLUSTERING_WORK * _ROWS_PER_CLUSTER / (episodes.table.shape[1] + _FIXED_COST))
    )
    # Once several such samples have shown no clusters, more will not.
    if known.schedule.reading_checked_at * (known.horizon + 1) > 4 * most:
        return None
    # States that the actions move may still lack something, which is then loud in their noise.
    moved, noise = (
        _control(trial, trial.kept) > _CONTROL / 2,
        known.emissions.books[0].gaussians.noise,
    )
    loud = noise.variances.max(initial=0) > _LOUD * (noise.rest or np.median(noise.variances))
    if moved and not (loud and _seems_random(known)):
        return None
    # The states' means come from other episodes than the clusters, or noise would pass for a gap.
    even, odd = (episodes.looks[first::2] for first in (0, 1))
    rows = np.sort(context.rng.permutation(even[even >= 0])[:most]).astype(np.int64)
    if (count := len(rows) // _ROWS_PER_CLUSTER) < 2:
        return None
    trial.reviewer.tick()
    states = np.full(episodes.looks.shape, -1)
    held = (odd >= 0) & (np.arange(odd.size).reshape(odd.shape) < 2 * most)
    states[1::2][held] = clusters(context, episodes.table, rows, count, odd[held].astype(np.int64))
    if _control(trial, states) < _CONTROL:
        return None
    book = trial.afresh(None, False, states).book
    if moved:
        return _if_detail_matters(trial, book)
    size = trial.kept[:, 1:].size
    gain = _control(trial, book.states[..., 0]) * size
    accepted = judge.accepts(f"read {len(book)} clusters as states", gain, to_beat=_CONTROL * size)
    return trial.reviewer.adopting(known, (book,)) if accepted else None


def _seems_random(known: Knowledge) -> bool:
    tally = known.tally
    unexplained = (tally.reward_squares - tally.reward_sums**2 / tally.counts).sum()
    return bool(
        unexplained > 1e-9 * tally.reward_squares.sum() or agreement(tally)[0] < CERTAIN_AGREEMENT
    )


def _if_detail_matters(trial: Trial, book: Codebook) -> Knowledge | None:
    """With finer states, if they tell more of what follows and show no distractor that moves."""
    known, kernels, steps = trial.known, trial.context.kernels, trial.known.steps()
    finer = np.full(known.labels.shape, -1, np.int16)
    finer[known.episodes.first_kept :] = book.states[..., 0]
    tally = replace(known, labels=finer).counted(kernels, 0, range(known.horizon))
    if agreement(tally)[0] < CERTAIN_AGREEMENT:
        return None
    now, pairs = finer[steps.episodes, steps.levels], packed(steps.states, steps.actions)
    gain = judge.dependence(kernels, packed(steps.next_states, steps.rewards), now, pairs)
    accepted = judge.accepts(f"read {len(book)} clusters as states", gain)
    return trial.reviewer.adopting(known, (book,)) if accepted else None


def _control(trial: Trial, states: Array) -> float:
    """What the action says of the next state, in nats a step."""
    episodes, first = trial.known.episodes, trial.known.episodes.first_kept
    steps: Visits = replace(
        episodes, actions=episodes.actions[first:], rewards=episodes.rewards[first:]
    ).steps(states)
    gain = judge.dependence(trial.context.kernels, steps.next_states, steps.actions, steps.states)
    return gain / max(len(steps), 1)
