"""What differs by degrees between episodes and stays put within each, such as a tint or lighting.

It is no discrete state, and it must never be cut: each slice would be the past of the next, so the
slices would vouch for one another.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from pcid_fast._states.classes import Classes
from pcid_fast._states.cuts import principal_axes
from pcid_fast._tuning import Context, Tuning
from pcid_fast._types import Array, Doubles, Features, Indices


@dataclass(frozen=True)
class Backgrounds:
    directions: Doubles = field(default_factory=lambda: np.zeros((0, 0)))
    """(backgrounds, features), each as long as its standard deviation."""
    centre: Doubles = field(default_factory=lambda: np.zeros(0))
    scores: Doubles = field(default_factory=lambda: np.zeros((0, 0)))
    """(episodes, backgrounds): how much each episode has of each, in standard deviations."""

    def plus(self, firsts: Features) -> "Backgrounds":
        """With the scores of more episodes, from their first observations."""
        if not len(self.directions):
            return self
        scores = (firsts - self.centre) @ np.linalg.pinv(self.directions)
        return replace(self, scores=np.vstack([self.scores, scores]))

    def nuisances(self, tuning: Tuning, classes: Classes, episodes: Indices) -> Doubles:
        """How the backgrounds move each class's looks, where the shared noise makes too little of it.

        A background that the agent or a door hides moves a few classes in directions of their own.
        """
        noise, slopes, errors = classes.noise, [], []
        assert classes.residuals is not None
        for own in (classes.labels == label for label in range(len(classes))):
            if np.count_nonzero(own) >= tuning.fewest_to_split:
                scores = self.scores[episodes[own]]
                scores = scores - scores.mean(axis=0)
                inverse = np.linalg.inv(scores.T @ scores + np.eye(scores.shape[1]))
                slopes.append((inverse @ scores.T).astype(np.float32) @ classes.residuals[own])
                errors.append(inverse.diagonal() * noise.dimensions)
        if not slopes:
            return self.directions[:0]
        directions, chance, chosen = np.vstack(slopes), np.concatenate(errors), []
        whitened = noise.whiten(directions).astype(float)
        for _ in range(tuning.most_nuisances):
            squares = np.square(whitened).sum(axis=1)
            loudest = int((squares - 2 * chance).argmax())
            if squares[loudest] - 2 * chance[loudest] < tuning.loud_background:
                break
            chosen.append(loudest)
            # Many classes may share a direction, and it must be added only once.
            unit = whitened[loudest] / np.sqrt(squares[loudest])
            whitened -= np.outer(whitened @ unit, unit) * (1 - (1 + squares[loudest]) ** -0.5)
        return directions[chosen] / np.where(noise.scales > 0, noise.scales, 1)


def find_backgrounds(context: Context, firsts: Features, lasts: Features) -> Backgrounds:
    """From the first and the last observation of every episode so far."""
    tuning, n = context.tuning, len(firsts)
    if n < tuning.fewest_to_split:
        return Backgrounds()
    early, late = ((x - x.mean(axis=0, dtype=float)).astype(np.float32) for x in (firsts, lasts))
    axes = principal_axes(context, early + late, min(tuning.background_axes, n // 4))
    scores, moves = (early @ axes).astype(float), ((late - early) @ axes).astype(float)
    lasting = np.square(moves).sum(axis=0) < tuning.background_drift * np.square(scores).sum(axis=0)
    scores = scores[:, lasting & _gapless(tuning, scores)]
    directions = (scores / np.linalg.norm(scores, axis=0)).T @ early / np.sqrt(n)
    return Backgrounds(directions, firsts.mean(axis=0, dtype=float), scores[:0]).plus(firsts)


def _gapless(tuning: Tuning, values: Doubles) -> Array:
    """For each column, by Greenwood's statistic of the gaps between its central values."""
    trimmed = len(values) // 10
    gaps = np.diff(np.sort(values, axis=0)[trimmed : len(values) - trimmed], axis=0)
    return len(gaps) * np.square(gaps).sum(axis=0) < tuning.uneven_gaps * gaps.sum(axis=0) ** 2
