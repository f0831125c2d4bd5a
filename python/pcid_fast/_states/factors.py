"""A part of the state that all classes may lack alike, such as whether a key is held.

While most classes mix its two values, it passes for noise, and a split of any one of them is undone
for lying within that noise. So a cut that an action explains is made through all classes at once.
"""

import numpy as np

from pcid_fast._states.classes import Classes
from pcid_fast._states.cuts import evidence
from pcid_fast._states.visits import Cells, Visits
from pcid_fast._tuning import Context
from pcid_fast._types import Array, Indices, Singles


def first_echo(
    context: Context,
    visits: Visits,
    classes: Classes,
    members: list[Indices],
    cuts: list[tuple[Indices, Indices]],
) -> list[Indices]:
    """One side of every class that the best such cut divides, or nothing.

    Args:
        members: The visits of each class.
        cuts: Each is the visits of a class, and the group that a cut set apart among them.
    """
    tuning = context.tuning
    odds = np.array([_control_odds(context, visits, own, group) for own, group in cuts])
    for best in np.argsort(-odds, kind="stable")[: tuning.echoes_tried]:
        own, group = cuts[best]
        echo = (
            _echoed(context, classes, members, own, group) if odds[best] > tuning.echo_odds else []
        )
        # Refining the direction may have turned it toward a distractor.
        if (
            len(echo) > 1
            and _control_odds(context, visits, own, np.concatenate(echo)) > tuning.echo_odds
        ):
            return echo
    return []


def _control_odds(context: Context, visits: Visits, own: Indices, group: Indices) -> float:
    """For the previous action, given the previous state, deciding who of `own` is in `group`."""
    visits = visits[own]
    before = visits.previous_states
    cells = Cells.of(context.kernels, before, visits.previous_actions, before >= 0)
    side = np.isin(own, group)[:, None]
    return float(evidence(context, side, [cells], visits.episodes)[0])


def _echoed(
    context: Context, classes: Classes, members: list[Indices], own: Indices, group: Indices
) -> list[Indices]:
    """The smaller side of every class that has a gap in the direction that sets `group` apart."""
    tuning, noise = context.tuning, classes.noise
    assert classes.residuals is not None
    points = classes.residuals @ (noise.axes / np.sqrt(noise.variances)).astype(np.float32)
    direction = points[group].mean(axis=0) - points[np.setdiff1d(own, group)].mean(axis=0)
    members = [each for each in members if len(each) >= tuning.fewest_to_split]
    found: list[Indices] = []
    for _ in range(tuning.echo_steps):
        if (length := np.linalg.norm(direction)) < tuning.least_echo:
            return []
        along, contrasts, found = (
            points @ (direction / length),
            np.zeros(len(points), np.float32),
            [],
        )
        for rows in members:
            high, gap, spread = _two_means(along[rows])
            if gap > max(length / 2, tuning.least_echo):
                contrasts[rows] = high - high.mean()
                found += [rows[high ^ (high.mean() > 0.5)]] * bool(gap > tuning.echo_gap * spread)
        direction = contrasts @ points / max(float(contrasts @ contrasts), 1)
    return found


def _two_means(values: Singles) -> tuple[Array, float, float]:
    """The best cut in two: what is above it, the gap between the means, and the spread left."""
    ordered, below = np.sort(values - values.mean()), np.arange(1, len(values))
    explained = np.square(ordered.cumsum()[:-1]) * len(values) / (below * below[::-1])
    best = int(explained.argmax())
    gap = ordered[best + 1 :].mean() - ordered[: best + 1].mean()
    spread = np.sqrt(max(ordered.var() - explained[best] / len(values), 0))
    return values - values.mean() > ordered[best], float(gap), float(spread)
