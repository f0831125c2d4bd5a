"""Pictures of observations that are images."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from pcid_fast._model.model import Model
from pcid_fast._types import Array

_STATES_SHOWN = 4
_EXAMPLES_SHOWN = 4
_SMALLEST_IMAGE = 3
_SHARP_SIDE = 64
"""A picture with more pixels is shrunk, and its thin lines must not drop out."""


def channels_last(images: Array) -> Array | None:
    """Shape (n, height, width, 1 or 3), if these are images. Of a stack, it is the newest frame."""
    if images.ndim == 5:
        images = images[:, -1]
    elif images.ndim == 3:
        images = images[..., None]
    if images.ndim != 4:
        return None
    if images.shape[3] not in (1, 3) and images.shape[1] <= images.shape[3]:
        images = np.moveaxis(images, 1, 3)
    if images.shape[3] == 4 and not np.ptp(images[..., 3], axis=(1, 2)).any():
        images = images[..., :3]  # The fourth is opacity.
    elif images.shape[3] != 3:
        images = images[..., -1:]
    return images if min(images.shape[1:3]) >= _SMALLEST_IMAGE else None


def has_images(model: Model) -> bool:
    return channels_last(np.zeros((0, *model._parts.featurizer.shape))) is not None


def shaded(observations: list[Array]) -> list[Array]:
    """On one scale from 0 to 1, with colours last."""
    if not observations:
        return []
    images = channels_last(np.array(observations, float))
    assert images is not None
    # An ended episode is one flat colour, outside the range of the real pictures.
    varied = np.ptp(images, axis=(1, 2, 3)) > 0
    real = images[varied] if varied.any() else images
    # A typical picture's extremes: one wild picture sets no scale, and one small agent does.
    low, high = np.median(real.min(axis=(1, 2, 3))), np.median(real.max(axis=(1, 2, 3)))
    scaled = np.clip((images - low) / (high - low if high > low else 1), 0, 1)
    return list(scaled[..., 0] if scaled.shape[3] == 1 else scaled)


def place(axes: Axes, image: Array, x: float, y: float, side: float = 0.92) -> None:
    """Upright, on axes whose y runs downward."""
    half = np.array(image.shape[:2]) * side / 2 / max(image.shape[:2])
    extent = x - half[1], x + half[1], y + half[0], y - half[0]
    axes.imshow(
        image,
        "gray_r",
        vmin=0,
        vmax=1,
        extent=extent,
        origin="upper",
        interpolation="antialiased" if max(image.shape) > _SHARP_SIDE else "nearest",
        zorder=5,
    )
    # Without an outline, a picture that is mostly white would be lost on the page.
    corner, size = (x - half[1], y - half[0]), 2 * half[::-1]
    axes.add_artist(Rectangle(corner, *size, fill=False, edgecolor="0.45", linewidth=0.5, zorder=6))


def draw_examples(axes: Axes, model: Model, level: int) -> None:
    count = model.n_states[level]
    shown = np.linspace(0, count - 1, min(count, _STATES_SHOWN)).round().astype(int).tolist()
    images = {
        (row, column): image
        for row, state in enumerate(shown)
        for column, image in enumerate(model.examples(level, state)[:_EXAMPLES_SHOWN])
    }
    for (row, column), image in zip(images, shaded(list(images.values())), strict=True):
        place(axes, image, column, row)
    columns = max((column for _, column in images), default=0) + 1
    axes.set_title(f"Observations at level {level}")
    axes.set(xlim=(-0.5, columns - 0.5), ylim=(len(shown) - 0.5, -0.5), xticks=[])
    axes.set_yticks(range(len(shown)), list(map(str, shown)))
    axes.set_ylabel("state" if len(shown) == count else f"state, of {count}")
