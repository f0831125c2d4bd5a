"""More features for the decoder, from a regressor that is taught on some of the episodes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pcid_fast._kernels import Kernels
from pcid_fast._learners.regression import regress
from pcid_fast._model.embeddings import Joined, Linear
from pcid_fast._states.classes import Classes, fit_classes
from pcid_fast._states.merging import information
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
        return (episodes < self.episodes) & (episodes % 2 == 0) & self.in_use

    @property
    def in_use(self) -> bool:
        return len(self.features) > 0

    def set_aside(self) -> "Lesson":
        """Only a note of when the regressor was last tried."""
        return replace(self, features=self.features[:0].copy(), targets=self.targets[:0].copy())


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


def better_without_regressor(
    context: Context, joined: Features, width: int, visits: Visits, classes: Classes
) -> Classes | None:
    """The classes in the first `width` features alone, if they overlap and the rest do not help.

    A regressor that is taught overlapping states draws a sharp line between them. Its mistakes
    then look certain, and would be counted as rare transitions.
    """
    kernels, tuning, own = context.kernels, context.tuning, np.ascontiguousarray(joined[:, :width])
    plain = fit_classes(context, own, visits, classes.labels, classes.nuisances[:, :width])
    if plain.squared_separations.min() > tuning.overlapping**2:
        return None
    cells = visits.past(kernels, True), visits.future(kernels, True)

    def said_by(table: Features, head: Linear) -> float:
        labels = kernels.best_two(table, visits.rows, head.weights, head.bias)[0]
        return sum(information(each, labels) for each in cells)

    helps = said_by(joined, classes.head) >= tuning.regressor_gain * said_by(own, plain.head)
    return None if helps else plain


def _indicators(context: Context, codes: Indices) -> Singles:
    """One-hot, or where that would be too wide, random signs for each code. Unknown is zero."""
    count, most = max(1, codes.max() + 1), context.tuning.lesson_targets
    table = np.eye(count) if count <= most else context.rng.choice([-0.5, 0.5], (count, most))
    return np.vstack([table, np.zeros(table.shape[1])]).astype(np.float32)[codes]
