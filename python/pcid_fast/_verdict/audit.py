"""A model-free audit: can boosted trees that read the raw history predict what the states cannot?

It asks nothing about how the states were found. It reads observations and not symbols, since those
may have merged away what matters.
"""

from dataclasses import dataclass

import numpy as np

from pcid_fast._checks import logger
from pcid_fast._statistics.context import Context
from pcid_fast._statistics.visits import packed
from pcid_fast._types import Array, Doubles, Features, Indices, Singles

_LAGS = 8
"""The latest steps that the trees see, besides the first observation and running sums."""
_WIDTH = 24
"""Wider observations are projected on so many principal components."""
_MAX_STEPS = 24_000
"""With an uncertain outcome, half to train on and half to test. Fitting takes about a second."""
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
        cells = context.kernels.number_distinct(cells.ravel())[1].reshape(known.shape)
        residuals, uncertain = _residuals(outcomes, cells)
        score, explained = _predictability(context, data, residuals, uncertain)
        logger.debug("The history predicts %s: z = %.1f, R² = %.3f", name, score, explained)
        if score > _DEVIATIONS and explained > _MIN_EXPLAINED + allowed:
            return name
    return ""


def _residuals(outcomes: Doubles, cells: Indices) -> tuple[Doubles, Array]:
    """About each cell's mean. Also marks the steps in cells whose outcome varies."""
    flat, sizes = cells.ravel() + 1, np.bincount(cells.ravel() + 1).clip(1)
    residuals = outcomes - (np.bincount(flat, outcomes.ravel()) / sizes)[cells + 1]
    spreads = np.sqrt(np.bincount(flat, np.square(residuals).ravel()) / sizes)[cells + 1]
    return residuals, (cells >= 0) & (spreads > 1e-9 * np.abs(outcomes).max(initial=0))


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
    from sklearn.ensemble import HistGradientBoostingRegressor  # Slow to import.

    history = _history(context, data, chosen, episodes, levels)
    targets, actions = (each[chosen[episodes], levels] for each in (residuals, data.actions))
    targets /= targets.std() or 1
    held_out, predicted = episodes % 2 == 1, np.zeros(len(targets))
    # Trees find it hard to see that an action and a cue matter only together.
    for action in np.unique(actions):
        training, testing = (actions == action) & ~held_out, (actions == action) & held_out
        if training.sum() >= _MIN_TRAINING and testing.any():
            trees = HistGradientBoostingRegressor(
                learning_rate=0.3, max_iter=15, max_depth=4, max_bins=31, early_stopping=False
            )
            predicted[testing] = trees.fit(history[training], targets[training]).predict(
                history[testing]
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
) -> Singles:
    """A row for each step. Its episode is an index into `chosen`."""
    distinct, rows = np.unique(data.rows[chosen, :-1], return_inverse=True)
    raw = data.table[distinct]
    table = np.subtract(raw, raw.mean(axis=0, dtype=np.float64), np.empty(raw.shape, np.float32))
    if table.shape[1] > _WIDTH:
        start = context.rng.standard_normal((table.shape[1], min(_WIDTH, len(table))), np.float32)
        table = table @ context.kernels.principal_axes(
            table[:: 1 + len(table) // _MAX_STEPS], start
        )
    seen = table[:, np.ptp(table, axis=0) > 0][rows.reshape(len(chosen), -1)]
    steps = np.dstack([seen, data.symbols[chosen, :-1], data.actions[chosen]]).astype(np.float32)
    lagged = (
        steps[episodes, (levels - lag).clip(0)] * (levels >= lag)[:, None]
        for lag in range(min(_LAGS, steps.shape[1]))
    )
    sums, now = steps.cumsum(axis=1)[episodes, levels], data.states[chosen[episodes], levels]
    return np.column_stack([levels, now, steps[episodes, 0], sums, *lagged]).astype(np.float32)
