"""A start from k-means, for worlds with too many start states to split off one by one.

One action then says too little to support any split. The observations may still fall into tight
clusters, which are states if the actions move episodes between them.
"""

import math

import numpy as np

from pcid_fast._adaptive.mdp import CountedMDP
from pcid_fast._adaptive.perception.mixture import search
from pcid_fast._adaptive.perception.mixture.editor import Dataset
from pcid_fast._adaptive.perception.mixture.mixture import Mixture
from pcid_fast._model.dynamics import NEARLY_DETERMINISTIC, TransitionCounts
from pcid_fast._model.filtering import Classifier
from pcid_fast._statistics import bayes
from pcid_fast._statistics.context import Context
from pcid_fast._statistics.visits import packed
from pcid_fast._types import Array, Features, Indices

_ROWS_PER_CLUSTER = 16
"""Enough for a mean. Far too many clusters do no harm, since those that touch are merged."""
_STEP_WORK = 5e9
"""Multiplications in one step of k-means, which is under a second."""
_FIXED_WIDTH = 100
"""In features: what ranking and merging the clusters costs, however narrow the observations are."""
_MAX_SAMPLES = 8
"""Once the visits would fill so many samples and have shown no clusters, more will not."""
_STEPS = 5
"""Of k-means. Well-separated clusters settle in these, and others are of no use."""
_LOUD = 10.0
"""Times the usual variance of the noise, along one axis."""
_MIN_CONTROL = 0.1
"""Nats a step that the action must say of the next cluster. A distractor scores 0."""


def clustered(data: Dataset, present: Mixture, mdp: CountedMDP) -> Mixture | None:
    """If the actions move episodes between the clusters, and those add to the present labels."""
    stored, rng = data.observations, data.context.rng
    most = int(math.sqrt(_STEP_WORK * _ROWS_PER_CLUSTER / (stored.table.shape[1] + _FIXED_WIDTH)))
    if data.labels.size > _MAX_SAMPLES * most or mdp.n_tables > 1:
        return None
    # Labels that the actions already move may still lack something, which is then loud noise.
    moved = _control(data, data.labels) > _MIN_CONTROL / 2
    loud = present.gaussians.noise.loudness > _LOUD
    if moved and not (loud and _seems_random(mdp.transitions)):
        return None
    # The means come from other episodes than the clusters, or noise would pass for a gap.
    even, odd = stored.rows[::2], stored.rows[1::2]
    rows = np.sort(rng.permutation(even[even >= 0])[:most]).astype(np.int64)
    if (count := len(rows) // _ROWS_PER_CLUSTER) < 2:
        return None
    labels = np.full(stored.rows.shape, -1)
    held = (odd >= 0) & (np.arange(odd.size).reshape(odd.shape) < 2 * most)
    labels[1::2][held] = k_means(
        data.context, stored.table, rows, count, odd[held].astype(np.int64)
    )
    if _control(data, _of_all_episodes(data, labels)) < _MIN_CONTROL:
        return None
    mixture = search.start(data, False, labels).mixture
    labels, steps = _of_all_episodes(data, mixture.labels), stored.rows[:, 1:].size
    gain = _added_detail(data, labels) if moved else (_control(data, labels) - _MIN_CONTROL) * steps
    return mixture if bayes.accepts(f"start from {len(mixture)} clusters", gain) else None


def k_means(
    context: Context, table: Features, rows: Indices, count: int, others: Indices
) -> Indices:
    """The cluster of each of `others`, from the angles of `rows` about their mean.

    Angles do not favour large clusters, whose means are shorter for holding less noise.
    """
    kernels = context.kernels
    centre = kernels.group_sums(table, rows, np.zeros_like(rows), 1) / len(rows)

    def nearest(means: Features, chosen: Indices) -> Indices:
        axes = means - centre
        axes /= np.linalg.norm(axes, axis=1, keepdims=True).clip(1e-300)
        best = Classifier.of(axes, -axes @ centre[0]).best(kernels, table, chosen, 1)
        return best.states[:, 0].astype(np.int64)

    means = table[context.rng.choice(rows, count, replace=False)]
    for _ in range(_STEPS - 1):
        labels = nearest(means, rows)
        sizes = np.bincount(labels, minlength=count).clip(1)
        means = kernels.group_sums(table, rows, labels, count) / sizes[:, None]
    return nearest(means, others)


def _of_all_episodes(data: Dataset, kept: Array) -> Array:
    labels = np.pad(kept, ((data.observations.first, 0), (0, 0)), constant_values=-1)
    return labels.astype(np.int16)


def _seems_random(counted: TransitionCounts) -> bool:
    return bool(counted.rewards_vary.any() or counted.mean_agreement() < NEARLY_DETERMINISTIC)


def _added_detail(data: Dataset, finer: Array) -> float:
    """What finer labels add to the prediction of each step: 0 if they show a distractor."""
    kernels, episodes = data.context.kernels, data.episodes
    counted = episodes.count(kernels, finer, range(len(episodes)), range(episodes.horizon))
    if counted.mean_agreement() < NEARLY_DETERMINISTIC:
        return 0
    steps = episodes.steps(data.labels)
    outcomes, pairs = packed(steps.next_states, steps.rewards), packed(steps.states, steps.actions)
    return bayes.dependence(kernels, outcomes, finer[steps.episodes, steps.levels], pairs)


def _control(data: Dataset, labels: Array) -> float:
    """What the action says of the next label, in nats a step."""
    steps = data.episodes.steps(labels)
    gain = bayes.dependence(data.context.kernels, steps.next_states, steps.actions, steps.states)
    return gain / max(len(steps), 1)
