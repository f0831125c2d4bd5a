"""How the belief moves in one episode."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from pcid_fast._model.model import Model
from pcid_fast.plotting._stage import Stage

_MAX_STEPS = 40
_MAX_LABELS = 16
"""States that are named one by one."""


def draw_beliefs(axes: Axes, model: Model, stage: Stage) -> None:
    episode = stage.episode
    rows = episode.beliefs[: _MAX_STEPS + 1]
    width = max(map(len, rows))
    table = np.stack([np.pad(each, (0, width - len(each))) for each in rows], axis=1)
    image = axes.imshow(table, "Blues", vmin=0, vmax=1, aspect="auto", origin="upper")
    axes.figure.colorbar(image, ax=axes, label="belief", pad=0.01)
    steps = zip(episode.actions[:_MAX_STEPS], episode.rewards, strict=False)
    labels = [f"{action}\n{reward:.3g}" for action, reward in steps]
    axes.set_xticks(range(len(labels)), labels, fontsize="small")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    if model.emissions is not None and width <= _MAX_LABELS:
        shown = model.emissions.argmax(axis=1)
        axes.set_yticks(range(width), [f"{at} (shows {each})" for at, each in enumerate(shown)])
    axes.set(xlabel="each step's action, and its reward", ylabel="state")
    axes.set_title("The belief in an episode of the plan", loc="left")
