"""A row of frames along the plan: from the model's examples, or from episodes that are played."""

import textwrap

import numpy as np
from matplotlib.axes import Axes

from pcid_fast._model.model import Model
from pcid_fast._types import Array
from pcid_fast.plotting._images import channels_last, place, shaded
from pcid_fast.plotting._route import likeliest_route
from pcid_fast.plotting._stage import Episode, Stage

_FRAMES_SHOWN = 12
_LABEL_LETTERS = 13
"""That fit under a frame."""
_GAP = 0.4
"""Between two episodes, in frames."""

Column = tuple[list[Array], str]
"""A picture for each row, and their label."""


def views(episode: Episode) -> dict[str, dict[int, Array]]:
    """By level: the task's own frames, and observations that are other images than those."""
    seen, found = episode.observations, {"task": episode.frames} if episode.frames else {}
    same = np.array_equal(seen[0], episode.frames.get(0, ()))
    if channels_last(seen[0][None]) is not None and not same:
        found["observation"] = dict(zip(seen, shaded(list(seen.values())), strict=True))
    return found


def action_name(stage: Stage, action: int) -> str:
    return stage.action_names[action] if stage.action_names else f"action {action}"


def draw_path(axes: Axes, model: Model) -> None:
    route = likeliest_route(model)
    last = len(route) - 1
    if model.stationary:
        last = _arrival([model.shared_states(level)[state] for level, state in enumerate(route)])
    levels = _spread(list(range(last + 1)))
    kept = {level: own[0] for level in levels if len(own := model.examples(level, route[level]))}
    images = zip(shaded(list(kept.values())), kept, strict=True)
    _draw_columns(axes, [[([image], str(level)) for image, level in images]], ["observation"])
    axes.set_title("Observations along the planned path", loc="left")
    axes.set_xlabel("level")


def draw_episodes(axes: Axes, model: Model, stage: Stage) -> None:
    """One, or as many short ones as fit."""
    episodes, groups = [stage.episode], [_columns(model, stage, stage.episode)]
    for episode in stage.more_episodes() if 2 * len(groups[0]) <= _FRAMES_SHOWN else ():
        columns = _columns(model, stage, episode)
        if sum(map(len, groups)) + len(columns) > _FRAMES_SHOWN:
            break
        episodes.append(episode)
        groups.append(columns)
    _draw_columns(axes, groups, list(views(stage.episode)))
    earned = ", ".join(f"{sum(each.rewards):.3g}" for each in episodes)
    one = "One of the plan's better episodes" if stage.returns_vary else "An episode of the plan"
    title = f"{one}, which earns" if len(episodes) == 1 else "Episodes of the plan, which earn"
    axes.set_title(f"{title} {earned}", loc="left")
    axes.set_xlabel("level, and the action taken there")


def _columns(model: Model, stage: Stage, episode: Episode) -> list[Column]:
    rows, last = views(episode).values(), len(episode.actions)
    last = _arrival(episode.states) if model.stationary and last == model.horizon else last
    names = [*(action_name(stage, action) for action in episode.actions), "the end"]
    names = [textwrap.fill(each, _LABEL_LETTERS) for each in names]
    levels = _spread([level for level in episode.observations if level <= last])
    return [([row[level] for row in rows], f"{level}\n{names[level]}") for level in levels]


def _arrival(states: list[int]) -> int:
    """A plan that has arrived often stays put, up to a last step that may go anywhere."""
    level = len(states) - 2
    while level > 0 and states[level - 1] == states[-2]:
        level -= 1
    return level if level < len(states) - 2 else len(states) - 1


def _spread(levels: list[int]) -> list[int]:
    places = np.linspace(0, len(levels) - 1, min(len(levels), _FRAMES_SHOWN))
    return [levels[place] for place in places.round().astype(int)]


def _draw_columns(axes: Axes, groups: list[list[Column]], rows: list[str]) -> None:
    places: list[float] = []
    for number, group in enumerate(groups):
        for images, _ in group:
            places.append(len(places) + _GAP * number)
            for row, image in enumerate(images):
                place(axes, image, places[-1], row)
    axes.set(xlim=(-0.5, max(places, default=0) + 0.5), ylim=(len(rows) - 0.5, -0.5))
    axes.set_xticks(places, [label for group in groups for _, label in group], parse_math=False)
    axes.set_yticks(range(len(rows) * (len(rows) > 1)), rows * (len(rows) > 1))
    axes.set_frame_on(False)
    axes.tick_params(length=0)
