"""Pictures of a fitted model."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pcid_fast import _checks
from pcid_fast._model.model import Model
from pcid_fast.plotting._graph import PLAN, draw_levels_graph
from pcid_fast.plotting._images import draw_examples, draw_path, has_images

_RETURN_POINTS = 50


def plot_model(model: Model, level: int | None = None) -> Figure:
    """All the pictures on one page. `level` is the one to show close up; by default the middle."""
    level, images = _level(model, level), has_images(model)
    close_up = "examples" if images else "embeddings"
    rows: list[Any]
    if model.stationary:
        rows = [["graph", "graph", "returns", close_up], ["graph", "graph", "reach", "states"]]
    else:
        panels = ["embeddings", "reach", "episodes", "returns", *["examples"] * images]
        rows = [["graph"] * len(panels), panels]
    rows += [["path"] * len(rows[0])] * images
    figure = Figure(
        figsize=(15 if model.stationary else 17, 7.5 + 2 * images), layout="constrained"
    )
    axes = figure.subplot_mosaic(rows, height_ratios=[1, 1, 0.45][: len(rows)])
    _draw_graph(axes["graph"], model)
    _draw_reach(axes["reach"], model)
    if model.stationary:
        _draw_states(axes["states"], model)
    else:
        _draw_episodes(axes["episodes"], model)
    _draw_returns(axes["returns"], model)
    if "embeddings" in axes:
        _draw_embeddings(axes["embeddings"], model, level)
    if images:
        draw_examples(axes["examples"], model, level)
        draw_path(axes["path"], model)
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
    """The states, the transitions between them, and the planned policy's route.

    A stationary model is one graph, and any other has a column of states for each level.
    """
    figure = Figure(figsize=(9, 8.5) if model.stationary else (15, 4), layout="constrained")
    _draw_graph(figure.subplots(), model)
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
    _draw_reach(reach, model)
    _draw_episodes(episodes, model)
    return figure


def plot_examples(model: Model, level: int | None = None) -> Figure:
    """A row of observations for each of a few of a level's states. They must be images."""
    figure = Figure(figsize=(6, 5), layout="constrained")
    draw_examples(figure.subplots(), _of_images(model), _level(model, level))
    return figure


def plot_path(model: Model) -> Figure:
    """Observations along the planned policy's likeliest route. They must be images."""
    figure = Figure(figsize=(15, 2.4), layout="constrained")
    draw_path(figure.subplots(), _of_images(model))
    return figure


def plot_returns(model: Model) -> Figure:
    """The mean return against the episodes started, with the plan's measured value."""
    figure = Figure(figsize=(6, 4), layout="constrained")
    _draw_returns(figure.subplots(), model)
    return figure


def _of_images(model: Model) -> Model:
    if not has_images(model):
        shape = model._parts.featurizer.shape
        raise _checks.PCIDError(f"Observations of shape {shape} are not images.")
    return model


def _draw_graph(axes: Axes, model: Model) -> None:
    if not model.stationary:
        return draw_levels_graph(axes, model)
    # Its layout needs libraries that are slow to import.
    from pcid_fast.plotting._shared_graph import draw_shared_graph

    return draw_shared_graph(axes, model)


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


def _draw_reach(axes: Axes, model: Model) -> None:
    axes.plot([each.reach for each in model.diagnostics], marker="." if model.horizon <= 40 else "")
    axes.set_ylim(-0.03, 1.05)
    _label_by_level(axes, "Reach of the hardest state", "predicted probability")


def _draw_states(axes: Axes, model: Model) -> None:
    axes.stairs(model.n_states, np.arange(model.horizon + 2) - 0.5, fill=True)
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    _label_by_level(axes, "States that occur", "states")


def _draw_episodes(axes: Axes, model: Model) -> None:
    levels, edges = model.diagnostics, np.arange(model.horizon + 2) - 0.5
    for reused, label in ((False, "new decoder"), (True, "reused decoder")):
        spent = [each.episodes * (each.reused == reused) for each in levels]
        if any(spent):
            axes.stairs(spent, edges, fill=True, label=label, color=f"C{2 * reused}")
    axes.margins(y=0.25)
    if any(each.episodes for each in levels):
        axes.legend(fontsize="small", loc="upper center")
    _label_by_level(axes, "Episodes spent", "episodes")


def _label_by_level(axes: Axes, title: str, quantity: str) -> None:
    axes.set_title(title, loc="left")
    axes.set(xlabel="level", ylabel=quantity)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))


def _draw_returns(axes: Axes, model: Model) -> None:
    returns, verdict = model.returns, model.verdict
    axes.set_title("Return while exploring", loc="left")
    axes.set(xlabel="episodes", ylabel="mean return")
    if not len(returns):
        axes.text(0.5, 0.5, "No episode was started", ha="center", transform=axes.transAxes)
        return
    groups = np.array_split(returns, min(len(returns), _RETURN_POINTS))
    axes.plot(np.cumsum(list(map(len, groups))), list(map(np.mean, groups)), label="episodes")
    if verdict.value is not None and verdict.value_interval:
        axes.axhspan(*verdict.value_interval, color=PLAN, alpha=0.15, linewidth=0)
        axes.axhline(verdict.value, color=PLAN, label="the plan, measured")
        axes.legend(fontsize="small")
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
