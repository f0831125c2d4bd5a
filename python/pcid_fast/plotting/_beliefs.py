"""How the belief moves in one episode."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from pcid_fast._model.model import Model
from pcid_fast.plotting._stage import Stage

_MAX_STEPS = 40
_MAX_NAMED_STEPS = 21
"""With more there is room only for the actions' numbers."""
_MAX_LABELS = 16
"""States that are named one by one."""


def draw_beliefs(axes: Axes, model: Model, stage: Stage) -> None:
    episode = stage.episode
    rows = episode.beliefs[: _MAX_STEPS + 1]
    width = max(map(len, rows))
    table = np.stack([np.pad(each, (0, width - len(each))) for each in rows], axis=1)
    image = axes.imshow(table, "Blues", vmin=0, vmax=1, aspect="auto", origin="upper")
    axes.figure.colorbar(image, ax=axes, label="belief", pad=0.01)
    described, named = model._description, len(rows) <= _MAX_NAMED_STEPS
    steps = zip(episode.actions[:_MAX_STEPS], episode.rewards, strict=False)
    names = ((_short(described.terms.action(a)) if named else str(a), r) for a, r in steps)
    labels = ["\n".join([*name.split()[:2], f"{reward:.3g}"]) for name, reward in names]
    axes.set_xticks(range(len(labels)), labels, fontsize="small", parse_math=False)
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    if model.stationary and width <= _MAX_LABELS:
        shown = [f"{at}: {_short(described.observation(0, at))}" for at in range(width)]
        axes.set_yticks(range(width), shown, parse_math=False)
    axes.set(xlabel="each step's action, and its reward", ylabel="state, and what it shows")
    axes.set_title("The belief in an episode of the plan", loc="left")


def _short(value: object) -> str:
    return str(value)[:14]
