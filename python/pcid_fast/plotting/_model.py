"""Pictures of a fitted model."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pcid_fast import _checks
from pcid_fast._kernels.row_numbers import row_keys
from pcid_fast._model.decoders import BeliefDecoder, HistoryDecoder
from pcid_fast._model.lookup import Lookup
from pcid_fast._model.model import Model
from pcid_fast._protocol import BatchEnv
from pcid_fast._types import Doubles
from pcid_fast.plotting._beliefs import draw_beliefs
from pcid_fast.plotting._graph import PLAN, draw_levels_graph
from pcid_fast.plotting._images import draw_examples, has_images
from pcid_fast.plotting._stage import Stage, staged, staged_if_given
from pcid_fast.plotting._strip import draw_episodes, draw_path, views

_RETURN_POINTS = 50
_FLAT = 0.02
"""A change of reach that a panel would not show."""


def plot_model(model: Model, level: int | None = None, *, env: BatchEnv | None = None) -> Figure:
    """All the pictures that say something of this model, on one page.

    Args:
        level: The one to show close up. By default the middle.
        env: The environment that it was fitted on. A few episodes are then played for the picture,
            with a Gymnasium task's own frames if it can render.
    """
    level = _level(model, level)
    panels = _panels(model, level)
    with staged_if_given(model, env) as stage:
        strip_rows = len(views(stage.episode)) if stage else int(has_images(model))
        rows, width_ratios = _arranged(list(panels), model.stationary)
        hidden = stage is not None and model.emissions is not None
        strips = {"path": 0.42 * strip_rows, "beliefs": 0.8 * hidden}
        strips = {name: height for name, height in strips.items() if height}
        rows += [[name] * len(rows[0]) for name in strips]
        figure = Figure(figsize=(16, 8 + 4 * sum(strips.values())), layout="constrained")
        height_ratios = [1, 1, *strips.values()]
        axes = figure.subplot_mosaic(rows, width_ratios=width_ratios, height_ratios=height_ratios)
        draw_graph(axes["graph"], model, stage)
        if strip_rows:
            _draw_path(axes["path"], model, stage)
        if stage and hidden:
            draw_beliefs(axes["beliefs"], model, stage)
    for name, draw in panels.items():
        draw(axes[name], model)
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


def plot_graph(model: Model, *, env: BatchEnv | None = None) -> Figure:
    """The states, the transitions between them, and the planned policy's route.

    A stationary model is one graph, and any other has a column of states for each level.
    `env` is as for `plot_model`.
    """
    figure = Figure(figsize=(9, 8.5) if model.stationary else (15, 4), layout="constrained")
    with staged_if_given(model, env) as stage:
        draw_graph(figure.subplots(), model, stage)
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
    _draw_spending(episodes, model)
    return figure


def plot_examples(model: Model, level: int | None = None) -> Figure:
    """A row of observations for each of a few of a level's states. They must be images."""
    figure = Figure(figsize=(6, 5), layout="constrained")
    draw_examples(figure.subplots(), _of_images(model), _level(model, level))
    return figure


def plot_path(model: Model, *, env: BatchEnv | None = None) -> Figure:
    """Observations along the planned policy's likeliest route. They must be images.

    With `env` it shows an episode that is played there, and a task that can render needs no images.
    """
    with staged_if_given(model, env) as stage:
        rows = len(views(stage.episode)) if stage else 0
        figure = Figure(figsize=(15, 1.2 + 1.3 * max(rows, 1)), layout="constrained")
        _draw_path(figure.subplots(), model if rows else _of_images(model), stage if rows else None)
    return figure


def plot_beliefs(model: Model, env: BatchEnv) -> Figure:
    """The chance of each state at each step, in one episode of the plan that is played in `env`."""
    figure = Figure(figsize=(10, 4), layout="constrained")
    with staged(model, env) as stage:
        draw_beliefs(figure.subplots(), model, stage)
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


def _panels(model: Model, level: int) -> dict[str, Callable[[Axes, Model], None]]:
    """The small ones, without those that would show only what is plain anyway."""
    decoder = model._parts.decoders[level]
    exact = isinstance(
        decoder.symbols if isinstance(decoder, HistoryDecoder | BeliefDecoder) else decoder, Lookup
    )
    kept = model._parts.examples[level].features
    exact = exact or 2 * len(set(row_keys(kept))) <= len(kept)
    images, spent = has_images(model), [each.episodes for each in model.diagnostics[:-1]]
    embedded = not (exact or (images and model.stationary)) and model.n_states[level] > 1
    choices: dict[str, tuple[bool, Callable[[Axes, Model], None]]] = {
        "returns": (len(np.unique(model.returns)) > 1, _draw_returns),
        "examples": (images, partial(draw_examples, level=level)),
        "embeddings": (embedded, partial(_draw_embeddings, level=level)),
        "reach": (bool(np.ptp([each.reach for each in model.diagnostics]) > _FLAT), _draw_reach),
        "states": (model.stationary or not any(spent), _draw_states),
        "episodes": (not model.stationary and any(spent), _draw_spending),
    }
    return {name: draw for name, (wanted, draw) in choices.items() if wanted}


def _arranged(panels: list[str], stationary: bool) -> tuple[list[Any], list[float]]:
    """Rows of names, and their columns' widths. One graph is square, and a row of levels wide."""
    if not stationary:
        return [["graph"] * len(panels), panels], [1] * len(panels)
    # With an odd number, the first is twice as large.
    panels = panels[:1] * (len(panels) % 2) + panels
    half = len(panels) // 2
    return [["graph", *panels[:half]], ["graph", *panels[half:]]], [2.9, *[1] * half]


def _draw_path(axes: Axes, model: Model, stage: Stage | None) -> None:
    return draw_episodes(axes, model, stage) if stage else draw_path(axes, model)


def draw_graph(axes: Axes, model: Model, stage: Stage | None) -> Callable[[int, int], Doubles]:
    """Returns where a level's state is drawn, for states that are numbered as an episode's are."""
    if not model.stationary:
        heights = draw_levels_graph(axes, model, stage.action_names if stage else None)
        return lambda level, state: np.array([level, heights[level, state]])
    # Its layout needs libraries that are slow to import.
    from pcid_fast.plotting._shared_graph import draw_shared_graph

    points = draw_shared_graph(axes, model, stage)
    return lambda level, state: points[state]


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


def _draw_spending(axes: Axes, model: Model) -> None:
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
