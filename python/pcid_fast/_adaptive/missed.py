"""Whether the observations of one learned state still differ by their past or future."""

from dataclasses import replace

import numpy as np

from pcid_fast._adaptive.emissions.exact import MISSING_STATES
from pcid_fast._adaptive.knowledge import Knowledge
from pcid_fast._statistics import judge
from pcid_fast._statistics.context import Context
from pcid_fast._statistics.visits import Stakes
from pcid_fast._verdict import neighbours

_CHECKED = 16, 400
"""Levels, and rows at each, that are searched by nearest neighbours. Time grows as rows squared."""
_COMPARED_VALUES = 1 << 23
"""Of the latest observations, among which exact repeats are sought."""


def level_with_missed_states(
    context: Context, known: Knowledge, stakes: Stakes | None = None
) -> int | None:
    if not known.noisy:
        return None
    episodes, kernels, by_level = known.episodes, context.kernels, {}
    for level in np.unique(np.linspace(0, known.horizon, _CHECKED[0]).round()).astype(int).tolist():
        labelled = known.labels[episodes.first_kept :, level] >= 0
        own = np.flatnonzero(labelled & (episodes.looks[:, level] >= 0))
        if len(places := own * (known.horizon + 1) + level):
            visits = episodes.kept_visits(known.labels, places)
            chosen = visits.spread_evenly(context, False, _CHECKED[1], 0, _CHECKED[1])
            visits, features = visits[chosen], episodes.table[episodes.looks.take(places[chosen])]
            cells = replace(visits, stakes=stakes).contexts(kernels, True)
            by_level[level] = neighbours.agreements(context, features, visits.states, cells)
    missed = neighbours.first_missed_level(by_level)
    return 0 if missed is None and _repeated_looks_matter(context, known, stakes) else missed


def _repeated_looks_matter(context: Context, known: Knowledge, stakes: Stakes | None) -> bool:
    """Whether equal observations share a future that others of their decoded state do not."""
    episodes, width = known.episodes, known.episodes.table.shape[1]
    rows = episodes.looks[-1 - _COMPARED_VALUES // (width * (known.horizon + 1)) :]
    digests = np.einsum("ij,j->i", episodes.table[rows.ravel()], context.rng.standard_normal(width))
    _, numbers, counts = np.unique(digests, return_inverse=True, return_counts=True)
    if counts.max() == 1:
        return False
    looks = np.full(known.labels.shape, -1)
    looks[-len(rows) :] = np.where(counts[numbers] > 1, numbers, -1).reshape(rows.shape)
    looks[-len(rows) :][rows < 0] = -1
    steps = replace(known.steps(), stakes=stakes)
    now, then = (looks[steps.episodes, steps.levels + ahead] for ahead in (0, 1))
    gain = judge.of_detail(context.kernels, steps, now, then)
    allowed = MISSING_STATES * len(steps)
    return judge.accepts("say that equal observations show more", gain, to_beat=allowed)
