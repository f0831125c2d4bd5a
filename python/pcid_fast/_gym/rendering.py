"""One copy of a Gymnasium environment that draws itself, and the names of its actions."""

import enum
import re
from typing import Any

import gymnasium
import numpy as np

from pcid_fast._checks import logger
from pcid_fast._gym.batch import GymnasiumBatch
from pcid_fast._types import Array


class Rendered(GymnasiumBatch):
    """Runs one episode at a time of the same problem as another batch."""

    def __init__(self, like: GymnasiumBatch) -> None:
        self._copy = copy = like.new_copy()
        super().__init__(lambda: copy, like.horizon, like.layout_seed, None)
        base = copy.unwrapped
        self._draws = isinstance(copy, gymnasium.Env) and "rgb_array" in base.metadata.get(
            "render_modes", ()
        )
        if self._draws:
            base.render_mode = "rgb_array"
        same = isinstance(copy, gymnasium.Env) and copy.action_space is base.action_space
        names = _action_names(base) if same else []
        self.action_names = names if len(names) == self.n_actions else None

    def frame(self) -> Array | None:
        """The present state, or None if it cannot be drawn."""
        try:
            frame = self._copy.unwrapped.render() if self._draws else None
        except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
            logger.warning(f"The picture lacks the task's own frames: {error}")
            frame = None
        self._draws = frame is not None and np.ndim(frame) == 3
        return np.array(frame) if self._draws else None


def _action_names(base: Any) -> list[str]:
    """As ALE gives them, as MiniGrid does, or as Gymnasium's own tasks list them."""
    if hasattr(base, "get_action_meanings"):
        return [str(each).lower() for each in base.get_action_meanings()]
    if isinstance(actions := getattr(base, "actions", None), enum.EnumType):
        return list(actions.__members__)
    section = (type(base).__doc__ or "").partition("## Action Space")[2].partition("##")[0]
    return [name.strip().lower() for name in re.findall(r"- \d+: ([^(\n]+)", section)]
