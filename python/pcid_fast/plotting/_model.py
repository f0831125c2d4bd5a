"""Pictures of a fitted model."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pcid_fast import _checks
from pcid_fast._model.model import Model
from pcid_fast._types import Array
from pcid_fast.plotting._graph import draw_graph

_STATES_SHOWN = 8
_EXAMPLES_SHOWN = 6
_SMALLEST_IMAGE = 3


def plot_model(model: Model, level: int | None = None) -> Figure:
    """All the pictures on one page. `level` is the one to show close up; by default the middle."""
    level = _level(model, level)
    panels = ["embeddings", "reach", "episodes", *["examples"] * _has_images(model)]
    figure = Figure(figsize=(15, 7.5), layout="constrained")
    axes = figure.subplot_mosaic([["graph"] * len(panels), panels])  # type: ignore[list-item]
    draw_graph(axes["graph"], model)
    _draw_embeddings(axes["embeddings"], model, level)
    _draw_levels(axes["reach"], axes["episodes"], model)
    if "examples" in axes:
        _draw_examples(axes["examples"], model, level)
    title = f"{model._parts.algorithm}: horizon {model.horizon}, {model.episodes:,} episodes"
    verdict = model.verdict
    if verdict.value is not None and verdict.value_interval:
        title += ", measured value {:.3g} ({:.3g} to {:.3g})".format(
            verdict.value, *verdict.value_interval
        )
    if kinds := ", ".join(each.kind.replace("_", " ") for each in verdict.problems):
        title += f"\nProblems: {kinds}"
    figure.suptitle(title, parse_math=False)
    return figure


def plot_graph(model: Model) -> Figure:
    """The states of each level, the transitions between them, and the planned policy's route."""
    figure = Figure(figsize=(15, 4), layout="constrained")
    draw_graph(figure.subplots(), model)
    return figure


def plot_embeddings(model: Model, level: int | None = None) -> Figure:
    """The observations kept of one level, as its decoder sees them, coloured by state."""
    figure = Figure(figsize=(5.5, 4.5), layout="constrained")
    _draw_embeddings(figure.subplots(), model, _level(model, level))
    return figure


def plot_levels(model: Model) -> Figure:
    """The predicted reach of each level, and the episodes spent on it."""
    figure = Figure(figsize=(10, 3.5), layout="constrained")
    reach, episodes = figure.subplots(1, 2)
    _draw_levels(reach, episodes, model)
    return figure


def plot_examples(model: Model, level: int | None = None) -> Figure:
    """A row of observations for each of a level's first states. They must be images."""
    if not _has_images(model):
        raise _checks.PCIDError(
            f"Observations of shape {model._parts.featurizer.shape} are not images."
        )
    figure = Figure(figsize=(6, 5), layout="constrained")
    _draw_examples(figure.subplots(), model, _level(model, level))
    return figure


def _level(model: Model, level: int | None) -> int:
    if level is not None:
        return _checks.integer("level", level, 0, model.horizon)
    informative = [each for each, count in enumerate(model.n_states) if count > 1] or [0]
    return informative[len(informative) // 2]


def _draw_embeddings(axes: Axes, model: Model, level: int) -> None:
    kept, count = model._parts.examples[level], model.n_states[level]
    axes.set_title(f"Embeddings at level {level} ({count} state{'s' * (count > 1)})", loc="left")
    axes.set(xlabel="first principal axis", ylabel="second principal axis")
    if len(kept.states) == 0:
        return
    points = model._parts.decoders[level].embed(model._kernels(), kept.features).astype(float)
    # A state that does not occur at this level has a huge constant score, which must cancel.
    points -= points[0]
    vectors, values, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    x, y = np.pad(vectors * values, ((0, 0), (0, 1)))[:, :2].T
    if count > 10:
        axes.scatter(x, y, 14, kept.states, cmap="turbo", alpha=0.8, linewidths=0)
        return
    for state in range(count):
        own = kept.states == state
        axes.scatter(x[own], y[own], 22, color=colormaps["tab10"](state), alpha=0.7, label=state)
    axes.legend(title="state", fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5))


def _draw_levels(reach: Axes, episodes: Axes, model: Model) -> None:
    levels, edges = model.diagnostics, np.arange(model.horizon + 2) - 0.5
    reach.plot([each.reach for each in levels], marker="." if model.horizon <= 40 else "")
    reach.set_title("Predicted reach of the hardest state", loc="left")
    reach.set(ylim=(-0.03, 1.05), ylabel="probability")
    for reused, label in ((False, "new decoder"), (True, "reused decoder")):
        spent = [each.episodes * (each.reused == reused) for each in levels]
        if any(spent):
            episodes.stairs(spent, edges, fill=True, label=label, color=f"C{2 * reused}")
    episodes.set_title("Episodes spent", loc="left")
    episodes.set(ylabel="episodes")
    episodes.margins(y=0.25)
    if any(each.episodes for each in levels):
        episodes.legend(fontsize="small", loc="upper center", ncols=2)
    for axes in (reach, episodes):
        axes.set_xlabel("level")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def _channels_last(images: Array) -> Array | None:
    """Shape (n, height, width, 1 or 3), if these are images."""
    if images.ndim == 3:
        images = images[..., None]
    elif images.ndim == 4 and images.shape[3] not in (1, 3, 4):
        images = np.moveaxis(images, 1, 3)
    if images.ndim != 4 or images.shape[3] not in (1, 3, 4):
        return None
    return images[..., :3] if min(images.shape[1:3]) >= _SMALLEST_IMAGE else None


def _has_images(model: Model) -> bool:
    return _channels_last(np.zeros((0, *model._parts.featurizer.shape))) is not None


def _draw_examples(axes: Axes, model: Model, level: int) -> None:
    shown = range(min(model.n_states[level], _STATES_SHOWN))
    rows = [_channels_last(model.examples(level, state)[:_EXAMPLES_SHOWN]) for state in shown]
    images = {
        (r, c): image
        for r, row in enumerate(rows)
        if row is not None
        for c, image in enumerate(row)
    }
    cut = f" (first {len(shown)} states)" * (len(shown) < model.n_states[level])
    axes.set_title(f"Observations at level {level}{cut}", loc="left")
    values = np.array([*images.values(), *[[0]] * (not images)], float)
    scaled = (values - values.min()) / (np.ptp(values) or 1)
    for (row, column), image in zip(images, scaled, strict=False):
        extent = (column - 0.46, column + 0.46, row + 0.46, row - 0.46)
        axes.imshow(image.squeeze(), "gray_r", vmin=0, vmax=1, extent=extent, interpolation="none")
    columns = max((column for _, column in images), default=0) + 1
    axes.set(xlim=(-0.5, columns - 0.5), ylim=(len(shown) - 0.5, -0.5), ylabel="state")
    axes.set(xticks=[], yticks=list(shown))
