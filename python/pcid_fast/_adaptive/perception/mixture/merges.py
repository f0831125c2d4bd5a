"""Merges states whose observations overlap, or whose pasts and futures agree."""

from collections.abc import Iterable

import numpy as np

from pcid_fast._adaptive.perception.mixture.gaussians import Gaussians
from pcid_fast._checks import logger
from pcid_fast._kernels import Kernels
from pcid_fast._statistics import bayes
from pcid_fast._statistics.visits import Visits, packed
from pcid_fast._types import Array, Indices

MIN_VISITS = 3
"""For a state. One or two may be outliers."""
_TOUCHING = 2.9
"""A separation. The two halves of one Gaussian are 2.65 apart, so closer states may be one."""
_CLUTTER_GAIN = 0.2
"""Nats for each visit to the rarer of two states. What hides a state tends to stay a while, so its
occluded frames differ by about this much from its plain ones."""
_DEVIATIONS = 3.0
"""Standard errors that are added to that, so a few stray visits do not stay a state."""
_SPLIT_BONUS = 2.3
"""Nats in favour of a split. A wrong merge loses a goal, and is ten times worse."""
_PARTNERS = 2
"""Are tried for each state, which keeps merging linear in the number of states."""
_SIMILAR_PASTS = 0.7
"""The overlap of pasts that a partner needs. With less, the test is sure to keep them apart."""


def by_distance(gaussians: Gaussians, states: Indices) -> Indices:
    """The state that each joins: itself, unless it touches one of `states`."""
    errors, squares = gaussians.errors, gaussians.squared_separations(states)
    margins = (
        (errors[states, None] + errors) * _DEVIATIONS * np.sqrt(2 / gaussians.noise.dimensions)
    )
    touching = squares < _TOUCHING**2 + margins
    tiny = np.flatnonzero((gaussians.counts[states] < MIN_VISITS) & (len(gaussians) > 1))
    touching[tiny, squares[tiny].argmin(axis=1)] = True
    rows, others = np.nonzero(touching)
    targets, grown = np.arange(len(gaussians)), set[int]()
    for at in np.argsort(squares[rows, others], kind="stable").tolist():
        # The less certain mean joins the other, or a state of outliers would swallow the rest.
        first, second = sorted((states[rows[at]], others[at]), key=lambda each: errors[each])
        if targets[first] == first and targets[second] == second and second not in grown:
            targets[second] = first
            grown.add(first)
    if grown:
        logger.debug("Merged %d states that touch", (targets != np.arange(len(targets))).sum())
    return targets


def by_behaviour(
    kernels: Kernels,
    visits: Visits,
    pairs: Iterable[tuple[int, int]],
    count: int,
    by_level: bool,
    names: Indices | None,
    cluttered: bool = False,
) -> Indices:
    """The state that each joins: itself, or its partner if their pasts and futures do not differ.

    Args:
        by_level: Whether the level itself says something of the past and the future.
        names: The number that each state has among the previous and next ones, if it has any.
        cluttered: Whether observations sometimes hide their state.
    """
    targets, touched = np.arange(count), set[int]()
    sizes = np.bincount(visits.states + 1, minlength=count + 1)[1:]
    for first, second in pairs:
        if not touched.isdisjoint((first, second)):
            continue
        clutter = _CLUTTER_GAIN * min(sizes[first], sizes[second]) * cluttered
        both = visits[np.flatnonzero((visits.states == first) | (visits.states == second))]
        if names is not None:
            # Otherwise a distractor that persists would be its own past and future.
            both = both.joining(names[first], names[second])
        gain = _difference(kernels, both, both.states == first, by_level, clutter)
        if not bayes.accepts(
            f"keep states {first} and {second} apart", gain, to_beat=-_SPLIT_BONUS
        ):
            targets[second] = first
            touched |= {first, second}
    return targets


def _difference(
    kernels: Kernels, visits: Visits, side: Array, by_level: bool, clutter: float
) -> float:
    """The gain from telling two states apart, less what clutter could explain."""
    gain = -clutter
    for apart in (False, True) if visits.spans_levels and not by_level else (True,):
        if gain <= bayes.THRESHOLD:
            contexts = visits.contexts(kernels, apart)
            gain = max(
                gain, bayes.of_cuts(kernels, side[None], contexts, visits.episodes)[0] - clutter
            )
    # Clutter does not last until a delayed reward.
    if clutter and (delayed := visits.contexts(kernels, True)[2:]):
        cue = bayes.of_cuts(kernels, side[None], delayed, visits.episodes)[0]
        gain = cue if cue > bayes.THRESHOLD else gain
    return gain


def similar_pasts(kernels: Kernels, visits: Visits, count: int) -> list[tuple[int, int]]:
    """Pairs of states that mostly follow the same states and actions, the most alike first."""
    # Starting an episode is a past too.
    known = (visits.states >= 0) & ((visits.previous_states >= 0) | (visits.levels == 0))
    pasts, states = packed(visits.previous_states, visits.previous_actions), visits.states[known]
    entries, places = kernels.number_distinct(pasts[known] * count + states)
    sizes, (pasts, owners) = np.bincount(places), np.divmod(entries, count)
    pasts = kernels.number_distinct(pasts)[1]
    shared = np.bincount(pasts)[pasts] > 1
    (names, rows), (columns, at) = (kernels.number_distinct(e[shared]) for e in (owners, pasts))
    table = np.zeros((len(names), len(columns)), np.float32)
    table[rows, at] = sizes[shared]
    shares = table / np.bincount(states, minlength=count)[names, None].astype(np.float32)
    # A small state may come from only some of the pasts of the one that it belongs to.
    within = shares @ (table >= table.sum(axis=0) / 2).T.astype(np.float32)
    likeness = np.maximum(np.sqrt(shares) @ np.sqrt(shares).T, within)
    np.fill_diagonal(likeness, 0)
    # One with hardly any past of its own may be an odd observation of several.
    scattered = within.sum(axis=1) - within.diagonal() > _SIMILAR_PASTS
    partners = np.argsort(-likeness, axis=1, kind="stable")[:, :_PARTNERS]
    pairs = {
        (int(names[min(first, second)]), int(names[max(first, second)])): likeness[first, second]
        for first, row in enumerate(partners.tolist())
        for second in row
        if likeness[first, second] > _SIMILAR_PASTS * (not scattered[first])
    }
    return sorted(pairs, key=pairs.__getitem__, reverse=True)
