"""One copy of a Gymnasium environment that draws itself, and the names of its actions."""

import enum
import re
from typing import Any

import gymnasium
import numpy as np

from pcid_fast._checks import logger
from pcid_fast._from_gym.batch import GymnasiumBatch
from pcid_fast._from_gym.making import made_to_draw
from pcid_fast._types import Array


class Rendered(GymnasiumBatch):
    """Runs one episode at a time of the same problem as another batch."""

    def __init__(self, like: GymnasiumBatch) -> None:
        self._copy = copy = made_to_draw(like.factory)
        super().__init__(lambda: copy, like.horizon, like.layout_seed, None)
        single = isinstance(copy, gymnasium.Env)
        self._draws = single and copy.render_mode == "rgb_array"
        names = _action_names(copy) if single else []
        self.action_names = names if len(names) == self.n_actions else None

    def frame(self) -> Array | None:
        """The present state, or None if it cannot be drawn."""
        try:
            frame = self._copy.render() if self._draws else None
        except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
            logger.warning(f"The picture lacks the task's own frames: {error}")
            frame = None
        self._draws = frame is not None and np.ndim(frame) == 3
        return np.array(frame) if self._draws else None


def _action_names(env: Any) -> list[str]:
    """As ALE gives them, as MiniGrid does, or as Gymnasium's own tasks list them."""
    if hasattr(env, "get_action_meanings"):
        return [str(each).lower() for each in env.get_action_meanings()]
    if isinstance(env, gymnasium.Wrapper):
        return _action_names(env.env) if _passes_actions_on(env) else []
    if isinstance(actions := getattr(env, "actions", None), enum.EnumType):
        return list(actions.__members__)
    section = (type(env).__doc__ or "").partition("## Action Space")[2].partition("##")[0]
    return [name.strip().lower() for name in re.findall(r"- \d+: ([^(\n]+)", section)]


def _passes_actions_on(wrapper: Any) -> bool:
    """Gymnasium's own `step`s do, except in action wrappers. Any other may change the action."""
    return (
        type(wrapper).step.__module__.startswith("gymnasium.")
        and not isinstance(wrapper, gymnasium.ActionWrapper)
        and wrapper.action_space is wrapper.env.action_space
    )
