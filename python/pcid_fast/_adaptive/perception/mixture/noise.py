"""What varies within a state. Measured in units of that, noise and distractors drop out."""

from dataclasses import dataclass

import numpy as np

from pcid_fast._kernels import Kernels
from pcid_fast._statistics.context import Context
from pcid_fast._statistics.visits import Visits
from pcid_fast._types import Array, Doubles, Features, Indices, Singles

_ROUNDING = 1e-12
"""Of a feature's size: above a double's rounding errors, and far below a float32's last digit."""
_FLOOR = 1e-3
"""Of the variance between states, in every direction. It caps separations at about 60."""
_CHEAP_WIDTH = 128
"""Features up to which a full covariance is always used."""
_AFFORDABLE_WIDTH = 400
"""Features up to which it is used if a few axes are not enough."""
_ROWS = 2400
"""Are enough for the strong axes, and the least for a full covariance."""
_ROWS_PER_FEATURE = 20
"""For a full covariance. Its axes then miss a few percent of a separation."""
_FEW_AXES = 32
"""Strong axes that are sought at first."""
_MANY_AXES = 160
"""Those sought if all the first are strong, and a full covariance is not affordable."""
STRONG = 2.0
"""Times the variance elsewhere. A weaker axis gains less than its estimate's error costs."""
_HELD_OUT_SHARE = 0.25
"""Of an axis's fitted variance. A rare distractor may be absent from the held-out rows."""
_LEAST_VARIANCE = 1e-11
"""In scaled features. Less is rounding error, yet a distractor may be 10⁵ times louder."""
_LEAST_WIDE_VARIANCE = 1e-6
"""The same for the strong axes, which are found in single precision."""
_PRECISE = 100
"""Times that least variance, from which its rounding no longer matters."""
_SHRINKAGE = 0.01
"""The share of the mean variance that every direction has under clutter, however many the rows."""
_SAME_UNIT = 30.0
"""Features whose ranges are within this factor of the widest are taken to share its unit."""
_LEAST_DRIFT = 4.0
"""Times what chance explains of a feature. Over ten levels, chance gives that once in 60,000."""
_DRIFT_PENALTY = 0.1
"""A ridge, in visits. A state that occurs at one level only cannot be told from a clock."""


@dataclass(frozen=True)
class Noise:
    """A covariance: a scale for each feature, then a variance along each of some axes."""

    scales: Doubles
    axes: Doubles
    """(features, axes), orthonormal, for features that are already scaled."""
    variances: Doubles
    rest: float | None
    """The variance in every other direction, or None if nothing varies there."""
    dimensions: float
    """The mean squared length of a whitened residual."""

    def __post_init__(self) -> None:
        # As a checkpoint gives them back. Another order or type would round differently.
        object.__setattr__(self, "rest", self.rest and float(self.rest))
        object.__setattr__(self, "dimensions", float(self.dimensions))
        object.__setattr__(self, "axes", np.ascontiguousarray(self.axes))

    @classmethod
    def unknown(cls, width: int) -> "Noise":
        """Under which no feature says anything."""
        return cls(np.zeros(width), np.zeros((width, 0)), np.zeros(0), 1.0, 1.0)

    @property
    def loudness(self) -> float:
        """The variance along the strongest axis, over the usual. Without such an axis it is 0."""
        if not len(self.variances):
            return 0.0
        return float(self.variances.max() / (self.rest or np.median(self.variances)))

    def scaled(self, gaps: Doubles) -> Array:
        """In the precision that it has itself, which is the most that is worth computing in."""
        out = np.empty(gaps.shape, np.float64 if self.rest is None else np.float32)
        return np.multiply(gaps, self.scales, out=out, casting="same_kind")

    def squared_lengths(self, scaled: Array) -> Doubles:
        """That the rows would have once whitened."""
        elsewhere = 1 / self.rest if self.rest else 0
        along = np.square(scaled @ self.axes.astype(scaled.dtype), dtype=np.float64)
        everywhere = np.einsum("ij,ij->i", scaled, scaled) * elsewhere if elsewhere else 0
        return along @ (1 / self.variances - elsewhere) + everywhere

    def whiten(self, scaled: Array) -> Array:
        """To unit variance in every direction."""
        return self._raise(scaled, -0.5, turn_back=False)

    def solve(self, scaled: Array) -> Array:
        """Each row times the inverse of the covariance."""
        return self._raise(scaled, -1, turn_back=True)

    def _raise(self, rows: Array, power: float, turn_back: bool) -> Array:
        if self.rest is None:
            along = rows @ (self.axes * self.variances**power).astype(rows.dtype)
            return along @ self.axes.T.astype(rows.dtype) if turn_back else along
        axes, changes = self.axes.astype(rows.dtype), (self.variances / self.rest) ** power - 1
        result = (rows @ axes * changes.astype(rows.dtype)) @ axes.T
        result += rows
        result *= float(self.rest) ** power
        return result


def fit_noise(
    context: Context,
    table: Features,
    rows: Indices,
    labels: Indices,
    means: Doubles,
    folds: Indices,
    keep_residuals: bool,
) -> tuple[Noise, Singles]:
    """The noise about each label's mean, and the residuals in its scales: all, if they are kept.

    The axes come from some rows and the variances along them from others, which keeps a small
    sample from showing structure that is not there.

    Args:
        folds: Rows with the same number, such as those of one episode, stay on the same side.
    """
    shares = np.bincount(labels, minlength=len(means)) / len(labels)
    cheap, affordable = table.shape[1] <= _CHEAP_WIDTH, table.shape[1] <= _AFFORDABLE_WIDTH
    wanted = _ROWS_PER_FEATURE * table.shape[1] * affordable
    sample = context.rng.permutation(len(rows))[: max(_ROWS, wanted)]
    held = folds[sample] % 3 == 0
    if held.all() or not held.any():
        held = np.arange(len(sample)) % 3 == 0
    # Those that are held out go last, so that each part is a slice.
    sample, fitting = sample[np.argsort(held, kind="stable")], np.count_nonzero(~held)
    if not keep_residuals:
        rows, labels = rows[sample], labels[sample]
    # A feature with no noise would make the slightest drift look like a new state.
    floor = (means - shares @ means) * np.sqrt(_FLOOR * shares)[:, None]
    residuals, scales = context.kernels.scaled_residuals(
        table, rows, labels, means, np.square(floor).sum(axis=0)
    )
    # In a constant feature, the rounding of the means would be scaled up into a signal.
    constant = scales * np.abs(means[0]) > 1 / _ROUNDING
    scales[constant], residuals[:, np.flatnonzero(constant)] = 0, 0
    floor = floor * scales
    own, other = np.split(residuals[sample] if keep_residuals else residuals, [fitting])
    if not cheap:
        few = [each[: 1 + len(each) * _ROWS // len(sample)] for each in (own, other)]
        for count in [_FEW_AXES] if affordable else [_FEW_AXES, _MANY_AXES]:
            noise, enough = _strong_axes(context, few[0], few[1], floor, scales, count)
            if enough:
                break
        if enough or not affordable:
            return noise, residuals
    return _all_axes(own, other, floor, scales), residuals


def shrunk_noise(context: Context, features: Features, labels: Indices, means: Doubles) -> Noise:
    """The same with a few axes, drawn toward one variance for all features of a like range.

    Under clutter that is safer, since a pixel which has hardly varied yet may soon be covered.
    """
    (n, width), ranges = features.shape, np.ptp(features, axis=0).astype(np.float64)
    units = np.minimum(_SAME_UNIT * ranges, ranges.max())
    scales = np.divide(1, units, out=0 * units, where=units > 0)
    residuals = features - means.astype(np.float32)[labels]
    residuals *= scales.astype(np.float32)
    axes = _leading_axes(context, residuals, min(_MANY_AXES, n, width))
    along = np.square(residuals @ axes.astype(np.float32)).mean(axis=0, dtype=np.float64)
    total = float(np.einsum("ij,ij->j", residuals, residuals).sum(dtype=np.float64)) / n
    share = min(_SHRINKAGE + width / (width + 2 * n), 1)
    rest = max(total - float(along.sum()), 0) / max(width - len(along), 1)
    ridge = share * total / width or 1.0
    variances = (1 - share) * along + ridge
    return Noise(scales, axes, variances, (1 - share) * rest + ridge, width)


def fit_drift(
    kernels: Kernels, residuals: Singles, table: Indices, visits: Visits
) -> Singles | None:
    """What each level adds to the residuals whatever the state, as beside a clock, if anything.

    Args:
        table: The number of those visits for each state and level.
    """
    rows, shares = np.arange(len(visits)), table / table.sum(axis=1, keepdims=True).clip(1)
    by_state = kernels.group_sums(residuals, rows, visits.states, table.shape[0])
    by_level = kernels.group_sums(residuals, rows, visits.levels, table.shape[1])
    normal = np.diag(table.sum(axis=0) + _DRIFT_PENALTY) - table.T @ shares
    drift = np.linalg.solve(normal, excess := by_level - shares.T @ by_state)
    # In the noise's scales, chance explains about one for each level and feature that varies.
    explained = (drift * excess).sum(axis=0) / np.count_nonzero(table.any(axis=0))
    drifting = explained > _LEAST_DRIFT
    return (drift * drifting).astype(np.float32) if drifting.any() else None


def remove_drift(residuals: Singles, drift: Singles, table: Indices, visits: Visits) -> None:
    """From each state as far as it shows that drift, which may be only the mix in another state."""
    drifting, states = drift.any(axis=0), visits.states
    own = slice(None) if drifting.all() else np.flatnonzero(drifting)
    # Each state's mean already holds the drift of the levels that it was seen at.
    shares = (table / table.sum(axis=1, keepdims=True).clip(1)).astype(np.float32)
    shifts = drift[:, own][visits.levels] - (shares @ drift[:, own])[states]
    shown, whole = (
        np.bincount(states, np.einsum("ij,ij->i", shifts, each))
        for each in (residuals[:, own], shifts)
    )
    shifts *= np.clip(shown / whole.clip(1e-30), 0, 1).astype(np.float32)[states, None]
    residuals[:, own] -= shifts


def principal_axes(context: Context, rows: Singles, most: int) -> Singles:
    start = context.rng.standard_normal((rows.shape[1], min(most, *rows.shape)), np.float32)
    return context.kernels.principal_axes(rows, start)


def _all_axes(fitting: Singles, held: Singles, floor: Doubles, scales: Doubles) -> Noise:
    parts = (each.astype(np.float64) for each in (fitting, held))
    own, other = (each.T @ each / max(1, len(each)) for each in parts)
    fitted, axes = np.linalg.eigh(own + floor.T @ floor)
    measured = np.maximum(((other @ axes) * axes).sum(axis=0), 0)
    variances = np.maximum(measured + np.square(floor @ axes).sum(axis=0), _HELD_OUT_SHARE * fitted)
    # A direction that has never varied gets no weight, like a constant feature.
    varies = variances > _LEAST_VARIANCE
    dimensions = max(1.0, float((measured[varies] / variances[varies]).sum()))
    return Noise(scales, axes[:, varies], variances[varies], None, dimensions)


def _strong_axes(
    context: Context, own: Singles, other: Singles, floor: Doubles, scales: Doubles, count: int
) -> tuple[Noise, bool]:
    """Also says whether so few axes, in single precision, are enough."""
    # Features that never vary are not directions that the noise could take.
    width = max(1, int(np.count_nonzero(scales)))
    total = float(np.einsum("ij,ij->j", other, other).sum(dtype=np.float64)) / len(other)
    least = max(float(np.square(floor).sum()) / width, _LEAST_WIDE_VARIANCE)
    axes = _leading_axes(context, own, min(count, len(own)))
    measured = np.square(other @ axes.astype(np.float32)).mean(axis=0, dtype=np.float64)
    strong = measured > STRONG * max((total - measured.sum()) / width, least)
    left = max(total - measured[strong].sum(), 0)
    rest = left / max(1, width - strong.sum()) + least
    dimensions = max(1.0, strong.sum() + left / rest)
    noise = Noise(scales, axes[:, strong], measured[strong], rest, dimensions)
    return noise, not strong.all() and rest > _PRECISE * _LEAST_WIDE_VARIANCE


def _leading_axes(context: Context, rows: Singles, count: int) -> Doubles:
    """By two steps of subspace iteration, orthonormalised through the small Gram matrix."""
    axes = context.rng.standard_normal((count, len(rows)), np.float32) @ rows
    for step in range(2):
        spanning = (axes @ rows.T @ rows if step else axes).astype(np.float64)
        sizes, turn = np.linalg.eigh(spanning @ spanning.T)
        kept = sizes > _LEAST_VARIANCE * sizes.max(initial=0)
        precise = (turn[:, kept] / np.sqrt(sizes[kept])).T @ spanning
        axes = precise.astype(np.float32)
    return precise.T
