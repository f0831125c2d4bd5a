"""One episode of the plan as an animated GIF, beside the state that the model takes it to be in."""

import os
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from pcid_fast import _files, _overwriting
from pcid_fast._checks import PCIDError
from pcid_fast._model.model import Model
from pcid_fast._protocol import BatchEnv
from pcid_fast._types import Array
from pcid_fast.plotting import _strip
from pcid_fast.plotting._model import draw_graph
from pcid_fast.plotting._output import is_film
from pcid_fast.plotting._stage import Stage, staged

_HERE = "#00a651"
_HALO_AREA = 2500
"""Of a hidden state that is certain, in square points."""
_FAINT = 0.01
_STEP_MILLISECONDS = 450
_LAST_MILLISECONDS = 2000
"""Longer, so that the loop's end shows."""


def save_episode(model: Model, env: BatchEnv, path: _files.PathLike) -> None:
    """Plays the plan once in `env`, and writes that as a GIF with the decoded state beside it."""
    if not is_film(path):
        raise PCIDError(f"save_episode writes a GIF, so {os.fspath(path)!r} must end in .gif.")
    _files.require_writable(path)
    with staged(model, env) as stage:
        first, *rest = _pictures(model, stage)
    durations = [_STEP_MILLISECONDS] * len(rest) + [_LAST_MILLISECONDS]
    fill = partial(
        first.save, format="GIF", save_all=True, append_images=rest, duration=durations, loop=0
    )
    _overwriting.write_picture(path, fill)


def _pictures(model: Model, stage: Stage) -> Iterator[Image.Image]:
    episode, views = stage.episode, _strip.views(stage.episode)
    figure = Figure(figsize=(11.5, 6.5), dpi=90, layout="constrained")
    canvas, names = FigureCanvasAgg(figure), list(views) or ["observation"]
    axes = figure.subplot_mosaic([[name, "graph"] for name in names], width_ratios=[2, 3])
    place = draw_graph(axes["graph"], model, stage)
    shows = [_screen(axes[name], name, images) for name, images in views.items()]
    shows = shows or [_bars(axes["observation"], episode.observations)]
    (ring,) = axes["graph"].plot([], [], "o", ms=22, mfc="none", mec=_HERE, mew=4, animated=True)
    halos = axes["graph"].scatter([], [], color=_HERE, alpha=0.4, zorder=5, animated=True)
    title = figure.suptitle(" ", parse_math=False, animated=True, fontsize="x-large")
    canvas.draw()  # type: ignore[no-untyped-call]
    background = canvas.copy_from_bbox(figure.bbox)  # type: ignore[no-untyped-call]
    for level in episode.observations:
        state = episode.states[level]
        text = f"Step {level}:  state {state},  return {sum(episode.rewards[:level]):.3g}"
        if level < len(episode.actions):
            text += f",  next: {_strip.action_name(stage, episode.actions[level])}"
        title.set_text(text)
        ring.set_data(*place(level, state)[:, None])
        if model.emissions is not None:
            likely = np.flatnonzero((belief := episode.beliefs[level]) > _FAINT)
            halos.set_offsets([place(level, each) for each in likely.tolist()] or np.zeros((0, 2)))
            halos.set_sizes(_HALO_AREA * belief[likely])
        canvas.restore_region(background)  # type: ignore[no-untyped-call]
        for artist in (title, halos, ring, *(show(level) for show in shows)):
            figure.draw_artist(artist)
        yield Image.fromarray(np.array(canvas.buffer_rgba())[..., :3])  # type: ignore[no-untyped-call]


def _screen(axes: Axes, name: str, images: dict[int, Array]) -> Callable[[int], Artist]:
    screen = axes.imshow(images[0], "gray_r", vmin=0, vmax=1, origin="upper", animated=True)
    axes.set(title=name, xticks=[], yticks=[])

    def show(level: int) -> Artist:
        screen.set_data(images[level])
        return screen

    return show


def _bars(axes: Axes, observations: dict[int, Array]) -> Callable[[int], Artist]:
    """For observations that are no pictures."""
    values = {level: np.ravel(each).astype(float) for level, each in observations.items()}
    bars = axes.stairs(values[0], fill=True, animated=True)
    axes.update_datalim([(0, np.min(list(values.values()))), (0, np.max(list(values.values())))])
    axes.autoscale_view()
    axes.set(title="observation", xlabel="feature")

    def show(level: int) -> Artist:
        bars.set_data(values[level])
        return bars

    return show
