"""What varies within a state. Measured in units of that, noise and distractors drop out."""

from dataclasses import dataclass, replace

import numpy as np

from pcid_fast._tuning import Context
from pcid_fast._types import Array, Doubles, Features, Indices, Singles

_ROUNDING = 1e-12
"""Of a feature's size: above a double's rounding errors, and far below a float32's last digit."""


@dataclass(frozen=True)
class Noise:
    """A covariance: a scale for each feature, then a variance along each of some axes."""

    scales: Doubles
    axes: Doubles
    """(features, axes), orthonormal, for features that are already scaled."""
    variances: Doubles
    rest: float | None
    """The variance in every other direction, or None if the axes leave no other."""
    dimensions: float
    """The mean squared length of a whitened residual."""

    def whiten(self, scaled: Array) -> Array:
        """To unit variance in every direction."""
        return self._raise(scaled, -0.5, turn_back=self.rest is not None)

    def solve(self, scaled: Array) -> Array:
        """Each row times the inverse of the covariance."""
        return self._raise(scaled, -1, turn_back=True)

    def widened(self, directions: Doubles) -> "Noise":
        """With more variance along each of some unscaled directions, as much as its square."""
        if not len(directions):
            return self
        extra, rest = directions * self.scales, self.rest or 0
        basis = self.axes if self.rest is None else np.linalg.qr(np.c_[self.axes, extra.T])[0]
        old, new = basis.T @ self.axes, basis.T @ extra.T
        variances, turn = np.linalg.eigh((old * (self.variances - rest)) @ old.T + new @ new.T)
        least = self.variances.min(initial=self.rest or np.inf)
        return replace(self, axes=basis @ turn, variances=np.maximum(variances + rest, least))

    def _raise(self, rows: Array, power: float, turn_back: bool) -> Array:
        elsewhere = self.rest**power if self.rest else 0
        result = rows @ (self.axes * (self.variances**power - elsewhere)).astype(rows.dtype)
        if turn_back:
            result = result @ self.axes.T.astype(rows.dtype)
        if elsewhere:
            result += elsewhere * rows
        return result


def fit_noise(
    context: Context,
    table: Features,
    rows: Indices,
    labels: Indices,
    means: Doubles,
    folds: Indices,
    keep_residuals: bool,
) -> tuple[Noise, Singles | None]:
    """The noise about each label's mean, and if they are wanted, the residuals in its scales.

    The axes come from some rows and the variances along them from others, which keeps a small
    sample from showing structure that is not there.

    Args:
        folds: Rows with the same number, such as those of one episode, stay on the same side.
    """
    tuning, shares = context.tuning, np.bincount(labels, minlength=len(means)) / len(labels)
    narrow = table.shape[1] <= tuning.full_covariance_width
    most = tuning.noise_rows if narrow else tuning.wide_noise_rows
    sample = np.sort(context.rng.permutation(len(rows))[:most])
    held = folds[sample] % 3 == 0
    if held.all() or not held.any():
        held = np.arange(len(sample)) % 3 == 0
    if not keep_residuals:
        rows, labels, sample = rows[sample], labels[sample], np.arange(len(sample))
    # A feature with no noise would make the slightest drift look like a new state.
    floor = (means - shares @ means) * np.sqrt(tuning.noise_floor * shares)[:, None]
    residuals, scales = context.kernels.scaled_residuals(
        table, rows, labels, means, np.square(floor).sum(axis=0)
    )
    # In a constant feature, the rounding of the means would be scaled up into a signal.
    constant = scales * np.abs(means[0]) > 1 / _ROUNDING
    scales[constant], residuals[:, constant] = 0, 0
    fit = _all_axes if narrow else _strong_axes
    parts = fit(context, residuals, sample[~held], sample[held], floor * scales)
    return Noise(scales, *parts), residuals if keep_residuals else None


def _all_axes(
    context: Context, residuals: Singles, fitting: Indices, held: Indices, floor: Doubles
) -> tuple[Doubles, Doubles, None, float]:
    tuning = context.tuning
    own, other = (
        context.kernels.scatter(residuals, rows) / max(1, len(rows)) for rows in (fitting, held)
    )
    fitted, axes = np.linalg.eigh(own + floor.T @ floor)
    measured = np.maximum(((other @ axes) * axes).sum(axis=0), 0)
    variances = np.maximum(
        measured + np.square(floor @ axes).sum(axis=0), tuning.least_held_out_share * fitted
    )
    variances = np.maximum(variances, tuning.least_variance)
    return axes, variances, None, max(1.0, float((measured / variances).sum()))


def _strong_axes(
    context: Context, residuals: Singles, fitting: Indices, held: Indices, floor: Doubles
) -> tuple[Doubles, Doubles, float, float]:
    tuning, own, other = context.tuning, residuals[fitting], residuals[held]
    # Features that never vary are not directions that the noise could take.
    squares = sum(np.einsum("ij,ij->j", each, each) for each in (own, other, floor))
    width = max(1, int(np.count_nonzero(squares)))
    total = float(np.einsum("ij,ij->", other, other, dtype=np.float64)) / len(other)
    least = max(float(np.square(floor).sum()) / width, tuning.least_wide_variance)
    for count in tuning.strong_axes:
        axes = _leading_axes(context, own, min(count, len(own)))
        measured = np.square(other @ axes.astype(np.float32)).mean(axis=0, dtype=np.float64)
        strong = measured > tuning.strong_variance * max((total - measured.sum()) / width, least)
        if not strong.all():
            break
    left = max(total - measured[strong].sum(), 0)
    rest = left / max(1, width - strong.sum()) + least
    return axes[:, strong], measured[strong], rest, max(1.0, strong.sum() + left / rest)


def _leading_axes(context: Context, rows: Singles, count: int) -> Doubles:
    """By two steps of subspace iteration, orthonormalised through the small Gram matrix."""
    axes = context.rng.standard_normal((count, len(rows)), np.float32) @ rows
    for step in range(2):
        spanning = ((rows @ axes.T).T @ rows if step else axes).astype(np.float64)
        sizes, turn = np.linalg.eigh(spanning @ spanning.T)
        kept = sizes > context.tuning.least_variance * sizes.max(initial=0)
        precise = (turn[:, kept] / np.sqrt(sizes[kept])).T @ spanning
        axes = precise.astype(np.float32)
    return precise.T
