"""A model-free audit: can boosted trees that read the raw history predict what the states cannot?

It asks nothing about how the states were found. It reads observations and not symbols, since those
may have merged away what matters.
"""

from dataclasses import dataclass

import numpy as np

from pcid_fast._checks import logger
from pcid_fast._kernels import Kernels
from pcid_fast._kernels.trees import TREE_BINS
from pcid_fast._statistics.bayes import uncertain_rows
from pcid_fast._statistics.context import Context
from pcid_fast._statistics.visits import packed
from pcid_fast._types import Array, Doubles, Features, Indices, Singles

_LAGS = 8
"""The latest steps that the trees see, besides the first observation and running sums."""
_WIDTH = 24
"""Wider observations are projected on so many principal components."""
_AXES_ROWS = 4000
"""Are enough to find those."""
_MAX_STEPS = 24_000
"""With an uncertain outcome, half to train on and half to test."""
_MAX_VALUES = 1 << 24
"""Of the observations that are read."""
_MIN_TRAINING = 40
"""Steps, for one action's trees."""
_DEVIATIONS = 4.0
"""By which the held-out predictions must beat chance."""
_MIN_EXPLAINED = 0.01
"""Of the variance that the states leave. With many episodes, less is significant and harmless."""


@dataclass(frozen=True, eq=False)
class Audited:
    """Some episodes, a row for each. A state, symbol or row that is not known is −1."""

    table: Features
    rows: Array
    """(episodes, horizon + 1): each observation's row in the table."""
    symbols: Array
    states: Array
    actions: Array
    rewards: Array
    tables: Indices
    """For each level, the number of its table of transitions."""


def what_the_history_predicts(context: Context, data: Audited, error_share: float = 0) -> str:
    """Either "the reward" or "the next observation", or nothing if the states do as well.

    Args:
        error_share: Of the unexplained variance, what wrong labels could account for.
    """
    known = (data.rows[:, :-1] >= 0) & (data.states[:, :-1] >= 0) & (data.symbols[:, 1:] >= 0)
    levels = np.broadcast_to(np.arange(known.shape[1]), known.shape)
    # A random number for each symbol turns any shift in their chances into a shift in a mean.
    codes = context.rng.standard_normal(int(data.symbols.max(initial=0)) + 2)
    questions = {
        "the reward": (data.rewards.astype(np.float64), levels, 0.0),
        "the next observation": (codes[data.symbols[:, 1:]], data.tables[levels], error_share),
    }
    for name, (outcomes, times, allowed) in questions.items():
        cells = np.where(known, packed(times, data.states[:, :-1], data.actions), -1)
        residuals, uncertain = _residuals(context.kernels, outcomes, cells)
        score, explained = _predictability(context, data, residuals, uncertain)
        logger.debug("The history predicts %s: z = %.1f, R² = %.3f", name, score, explained)
        if score > _DEVIATIONS and explained > _MIN_EXPLAINED + allowed:
            return name
    return ""


def _residuals(kernels: Kernels, outcomes: Doubles, cells: Indices) -> tuple[Doubles, Array]:
    """About each cell's mean. Also marks the steps in cells whose outcome varies."""
    own = uncertain_rows(kernels, outcomes.ravel(), cells.ravel())
    values, slots = outcomes.take(own), kernels.number_distinct(cells.take(own))[1]
    residuals, uncertain = np.zeros(cells.shape), np.zeros(cells.shape, bool)
    sizes = np.bincount(slots)
    residuals.flat[own] = values = values - (np.bincount(slots, values) / sizes)[slots]
    spreads = np.sqrt(np.bincount(slots, np.square(values)) / sizes)
    uncertain.flat[own] = (spreads > 1e-9 * np.abs(outcomes).max(initial=0))[slots]
    return residuals, uncertain


def _predictability(
    context: Context, data: Audited, residuals: Doubles, uncertain: Array
) -> tuple[float, float]:
    """On held-out episodes: the z-score of the predictions' covariance, and their R²."""
    order = context.rng.permutation(np.flatnonzero(uncertain.any(axis=1)))
    within = uncertain[order].sum(axis=1).cumsum() <= _MAX_STEPS
    chosen = order[within][: max(_MAX_VALUES // (data.rows.shape[1] * data.table.shape[1]), 2)]
    episodes, levels = np.nonzero(uncertain[chosen])
    if len(episodes) < 2 * _MIN_TRAINING:
        return 0.0, 0.0

    history = _history(context, data, chosen, episodes, levels)
    targets, actions = (each[chosen[episodes], levels] for each in (residuals, data.actions))
    targets /= targets.std() or 1
    held_out, predicted = episodes % 2 == 1, np.zeros(len(targets))
    # Trees find it hard to see that an action and a cue matter only together.
    for action in np.unique(actions):
        training, testing = (actions == action) & ~held_out, (actions == action) & held_out
        if training.sum() >= _MIN_TRAINING and testing.any():
            predicted[testing] = context.kernels.boosted_trees(
                history[training], targets[training], history[testing]
            )
    by_episode = np.bincount(episodes, predicted * targets)
    total, squares = (
        by_episode.sum(),
        np.square(predicted).sum() * np.square(targets[held_out]).sum(),
    )
    if not squares:
        return 0.0, 0.0
    return float(total / np.linalg.norm(by_episode)), float(total**2 / squares)


def _history(
    context: Context, data: Audited, chosen: Indices, episodes: Indices, levels: Indices
) -> Array:
    """A row of bins for each step. Its episode is an index into `chosen`."""
    distinct, rows = context.kernels.number_distinct(data.rows[chosen, :-1].ravel())
    seen = _projected(context, data.table[distinct]).take(rows, axis=0)
    horizon = data.actions.shape[1]
    shown, played = (each[chosen, :horizon].reshape(-1, 1) for each in (data.symbols, data.actions))
    steps = np.hstack([seen, shown, played], dtype=np.float32)
    sums = steps.reshape(len(chosen), horizon, -1).cumsum(axis=1)[episodes, levels]
    # The first step, and then the latest. Each is put in its bins only once.
    earlier = np.column_stack([0 * levels, levels[:, None] - np.arange(min(_LAGS, horizon))])
    places = np.where(earlier < 0, -1, episodes[:, None] * horizon + earlier)
    used, places = context.kernels.number_distinct(places.ravel())
    lagged = np.pad(_binned(steps[used]), ((0, 1), (0, 0))).take(places, axis=0)
    now = np.column_stack([levels, data.states[chosen[episodes], levels]])
    return np.hstack([_binned(now), _binned(sums), lagged.reshape(len(levels), -1)])


def _projected(context: Context, table: Features) -> Singles:
    if table.dtype != np.uint8:
        # A large offset would use up the precision of a float32.
        origin = table[0].astype(np.result_type(table, np.float32))
        table = np.asarray(table - origin, np.float32)
    if table.shape[1] <= _WIDTH:
        return table.astype(np.float32)
    some = table[:: 1 + len(table) // _AXES_ROWS]
    start = context.rng.standard_normal((table.shape[1], min(_WIDTH, len(table))), np.float32)
    axes = context.kernels.principal_axes(some - some.mean(axis=0, dtype=np.float32), start)
    return context.kernels.embed(table, axes, np.zeros_like(axes[0]))


def _binned(features: Array) -> Array:
    """A bin for each of a column's values if they are few, or else by quantile."""
    bins = np.empty(features.shape[::-1], np.uint8)
    for own, values in zip(bins, features.T.copy(), strict=True):
        ordered = np.sort(values)
        edges = ordered[:-1][ordered[:-1] < ordered[1:]]
        if len(edges) >= TREE_BINS:
            edges = ordered[np.arange(1, TREE_BINS) * len(values) // TREE_BINS]
        own[:] = (values > edges[:, None]).view(np.uint8).sum(axis=0, dtype=np.uint8)
    return np.ascontiguousarray(bins.T)
