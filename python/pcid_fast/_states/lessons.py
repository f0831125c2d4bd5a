"""More features for the decoder, from a regressor that is taught on some of the episodes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pcid_fast._kernels import Kernels
from pcid_fast._learners.regression import regress
from pcid_fast._model.embeddings import Joined
from pcid_fast._states.visits import Visits
from pcid_fast._tuning import Context
from pcid_fast._types import Array, Features, Indices, Singles


@dataclass(frozen=True)
class Lesson:
    """All that it takes to fit a regressor again, so that a checkpoint needs no pickle."""

    features: Features
    targets: Singles
    seed: int
    episodes: int
    """It is drawn from the even episodes below this number. Tests must leave those out."""

    def teach(self, kernels: Kernels, regressor: Any) -> Joined:
        rng = np.random.default_rng(self.seed)
        return Joined(regress(kernels, regressor, self.features, self.targets, rng))

    def drew_on(self, episodes: Indices) -> Array:
        return (episodes < self.episodes) & (episodes % 2 == 0)


def prepare_lesson(
    context: Context, table: Features, visits: Visits, labels: Indices, episodes: int
) -> Lesson:
    """The targets are the states known so far, and the commonest pasts and futures."""
    tuning, rows = context.tuning, np.flatnonzero(visits.episodes % 2 == 0)
    rows = np.sort(context.rng.permutation(rows)[: tuning.lesson_rows])
    own, kernels = visits[rows], context.kernels
    codes = [labels[rows], own.past(kernels, True).of_row, own.future(kernels, True).of_row]
    targets = np.hstack([_indicators(context, each) for each in codes])
    return Lesson(table[own.rows], targets, int(context.rng.integers(2**31)), episodes)


def _indicators(context: Context, codes: Indices) -> Singles:
    """One-hot, or where that would be too wide, random signs for each code. Unknown is zero."""
    count, most = max(1, codes.max() + 1), context.tuning.lesson_targets
    table = np.eye(count) if count <= most else context.rng.choice([-0.5, 0.5], (count, most))
    return np.vstack([table, np.zeros(table.shape[1])]).astype(np.float32)[codes]
