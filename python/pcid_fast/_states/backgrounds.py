"""What differs between episodes and stays put within each, such as a tint, a pattern or a goal.

A split along it is its own past and future, so the parts vouch for one another whether or not it
matters. What differs by degrees is no discrete state, and is never cut. What comes in kinds is
either part of every state or of none.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from pcid_fast._states.classes import Classes
from pcid_fast._states.cuts import principal_axes
from pcid_fast._tuning import Context, Tuning
from pcid_fast._types import Doubles, Features, Indices


@dataclass(frozen=True)
class Backgrounds:
    centre: Doubles = field(default_factory=lambda: np.zeros(0))
    directions: Doubles = field(default_factory=lambda: np.zeros((0, 0)))
    """(backgrounds, features), each as long as its standard deviation."""
    scores: Doubles = field(default_factory=lambda: np.zeros((0, 0)))
    """(episodes, backgrounds): how much of each direction an episode's first observation has."""
    gradual: int = 0
    """So many of the first directions differ by degrees. The others hold the kinds."""
    radius: float = 0.0
    """Episodes that are closer than this in those others are of one kind."""

    def plus(self, firsts: Features) -> "Backgrounds":
        """With the scores of more episodes, from their first observations."""
        if not len(self.directions):
            return self
        scores = (firsts - self.centre) @ np.linalg.pinv(self.directions)
        return replace(self, scores=np.vstack([self.scores, scores]))

    def kinds(self, tuning: Tuning) -> Indices:
        """The kind of each episode, or −1 if it is a stray."""
        points = (self.scores * np.linalg.norm(self.directions, axis=1))[:, self.gradual :]
        kinds = np.full(len(points), -1)
        for kind in range(tuning.most_kinds):
            free = np.flatnonzero(kinds < 0)
            if not len(free):
                break
            centre = points[free[0]]
            for _ in range(2):
                near = free[np.linalg.norm(points[free] - centre, axis=1) <= self.radius]
                centre = points[near].mean(axis=0)
            kinds[near] = kind
        return np.where(np.bincount(kinds + 1)[kinds + 1] < tuning.smallest_state, -1, kinds)

    def nuisances(self, tuning: Tuning, classes: Classes, episodes: Indices) -> Doubles:
        """How the gradual ones move each class, where the shared noise makes too little of that.

        A background that the agent or a door hides moves a few classes in directions of their own.
        """
        noise, slopes, errors = classes.noise, [], []
        assert classes.residuals is not None
        for own in (classes.labels == label for label in range(len(classes))):
            if np.count_nonzero(own) >= tuning.fewest_to_split:
                scores = self.scores[episodes[own], : self.gradual]
                scores = scores - scores.mean(axis=0)
                inverse = np.linalg.inv(scores.T @ scores + np.eye(self.gradual))
                slopes.append((inverse @ scores.T).astype(np.float32) @ classes.residuals[own])
                errors.append(inverse.diagonal() * noise.dimensions)
        if not slopes:
            return classes.means[:0]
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
    axes = principal_axes(context, early, min(tuning.background_axes, n // 2))
    before, after = (early @ axes).astype(float), (late @ axes).astype(float)
    products, squares = (before * after).sum(axis=0), np.square(before).sum(axis=0)
    lasting = (products > tuning.lasting_share * squares) & (squares > 1e-9 * squares[0])
    lasting &= n * products**2 > tuning.lasting_deviations**2 * squares * np.square(after).sum(
        axis=0
    )
    scores = before[:, lasting]
    radii = (_radius(tuning, scores[:, first:]) for first in range(scores.shape[1]))
    gradual, radius = next((each for each in enumerate(radii) if each[1]), (scores.shape[1], 0.0))
    scores = scores / np.sqrt(squares[lasting] / n)
    return Backgrounds(
        firsts.mean(axis=0, dtype=float), scores.T @ early / n, scores, gradual, radius
    )


def _radius(tuning: Tuning, points: Doubles) -> float:
    """Where the distances between points jump, from within clusters to between them, or else 0."""
    n, squares = len(points), np.square(points).sum(axis=1)
    distances = np.sort((squares[:, None] + squares - 2 * points @ points.T)[np.triu_indices(n, 1)])
    distances = np.sqrt(distances.clip(1e-6 * distances[-1]))
    ranks = np.arange(n // 4, len(distances) * 2 // 3)
    below, above = distances[ranks], distances[ranks * 5 // 4 + 1]
    best = int((above / below).argmax())
    return (
        float(below[best] + above[best]) / 2 * bool(above[best] > tuning.cluster_gap * below[best])
    )
