"""Whether the observations of one learned symbol still differ by their past or future."""

from dataclasses import replace

import numpy as np

from pcid_fast._adaptive.perception.mixture.editor import Dataset
from pcid_fast._statistics import bayes
from pcid_fast._verdict import neighbours

MISSING_STATE_NATS = 0.01
"""What exact observations may say beyond learned symbols, a step, while a few are missing."""
_CHECKED_LEVELS = 16
_CHECKED_ROWS = 400
"""At each level. A search by nearest neighbours takes their number squared."""
_COMPARED_VALUES = 1 << 23
"""Of the latest observations, among which exact repeats are sought."""


def level_with_missed_states(data: Dataset) -> int | None:
    context, stored, horizon = data.context, data.observations, data.episodes.horizon
    usable, by_level = (data.labels[stored.first :] >= 0) & (stored.rows >= 0), {}
    for level in np.unique(np.linspace(0, horizon, _CHECKED_LEVELS).round()).astype(int).tolist():
        if len(places := np.flatnonzero(usable[:, level]) * (horizon + 1) + level):
            visits = data.visits(places)
            chosen = visits.spread_evenly(context, False, _CHECKED_ROWS, 0, _CHECKED_ROWS)
            visits, features = visits[chosen], stored.table[stored.rows.take(places[chosen])]
            cells = visits.contexts(context.kernels, True)
            by_level[level] = neighbours.agreements(context, features, visits.states, cells)
    missed = neighbours.first_missed_level(by_level)
    return 0 if missed is None and repeats_matter(data) else missed


def repeats_matter(data: Dataset) -> bool:
    """Whether equal observations share a future that the others of their symbol do not."""
    table, rows = data.observations.table, data.observations.rows
    rows = rows[-1 - _COMPARED_VALUES // (table.shape[1] * rows.shape[1]) :]
    first = int(rows.min(where=rows >= 0, initial=len(table) - 1))
    weights = data.context.rng.standard_normal((table.shape[1], 2), np.float32)
    sums = data.context.kernels.embed(table[first:], weights, np.zeros(2, np.float32))
    digests = sums.view(np.int64).take(rows.ravel() - first, mode="clip")
    _, numbers, counts = np.unique(digests, return_inverse=True, return_counts=True)
    if counts.max() == 1:
        return False
    repeats = np.full(data.labels.shape, -1)
    repeats[-len(rows) :] = np.where(counts[numbers] > 1, numbers, -1).reshape(rows.shape)
    repeats[-len(rows) :][rows < 0] = -1
    steps = replace(data.episodes.steps(data.labels), delayed=data.delayed)
    now, then = (repeats[steps.episodes, steps.levels + ahead] for ahead in (0, 1))
    gain = bayes.of_detail(data.context.kernels, steps, now, then)
    allowed = MISSING_STATE_NATS * len(steps)
    return bayes.accepts("say that equal observations show more", gain, to_beat=allowed)
