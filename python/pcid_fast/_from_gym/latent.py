"""A Gymnasium environment that shows a model's state in place of its observation."""

from typing import Any, SupportsFloat

import gymnasium
import numpy as np

from pcid_fast._checks import PCIDError, PCIDTypeError
from pcid_fast._from_gym.copies import Env
from pcid_fast._from_gym.spaces import ObservationCodec, action_decoder, action_numberer
from pcid_fast._model.following import Follower
from pcid_fast._model.model import Model
from pcid_fast._types import Features

Info = dict[str, Any]


class LatentStates(
    gymnasium.Wrapper[np.int64, Any, Any, Any], gymnasium.utils.RecordConstructorArgs
):
    def __init__(self, env: Env, model: Model) -> None:
        if not isinstance(env, gymnasium.Env):
            raise PCIDTypeError(
                f"env must be one plain gymnasium.Env, as from gymnasium.make, not {env!r}."
            )
        if not isinstance(model, Model):
            raise PCIDTypeError(f"model must be a pcid_fast.Model, not {type(model).__name__}.")
        gymnasium.utils.RecordConstructorArgs.__init__(self, _disable_deepcopy=True, model=model)
        gymnasium.Wrapper.__init__(self, env)
        self._codec, self._number = _matching_codec(env, model), action_numberer(env.action_space)
        self._model, self._follower, shared = model, Follower(model), model._parts.shared
        self._firsts = np.cumsum([0, *([shared.decoder.n_states] if shared else model.n_states)])
        self.observation_space = gymnasium.spaces.Discrete(self._firsts[-1])

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[np.int64, Info]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._follower.begin(self._features(observation))[0], info

    def step(self, action: Any) -> tuple[np.int64, SupportsFloat, bool, bool, Info]:
        if self._follower.level in (None, self._model.horizon):
            raise gymnasium.error.ResetNeeded("No episode is in progress: call reset before step.")
        if (number := self._number(action)) < 0:
            raise PCIDError(f"{action!r} is not an action of {self.action_space}.")
        observation, reward, terminated, truncated, info = self.env.step(action)
        state = self._follower.after(np.array([number]), self._features(observation))[0]
        level = self._follower.level or 0
        truncated = truncated or (level == self._model.horizon and not terminated)
        return state + self._firsts[level], reward, terminated, truncated, info

    def _features(self, observation: Any) -> Features:
        return self._model._parts.featurizer(self._codec.encode([observation]), None)


def _matching_codec(env: Env, model: Model) -> ObservationCodec:
    remedy = "Pass the environment that it was fitted on through from_gymnasium, wrappers and all."
    if (count := action_decoder(env.action_space)[0]) != model.n_actions:
        raise PCIDError(
            f"The model has {model.n_actions} actions, but the action space {env.action_space} "
            f"has {count}. {remedy}"
        )
    codec = ObservationCodec(env.observation_space)
    if raw := model._parts.featurizer.raw_form:
        (shape, dtype), own = raw, codec.filler
        # One-hot rows are bytes, and so differ from as many measurements.
        if shape != own.shape or (own.ndim == 1 and (dtype.kind == "f") != (own.dtype.kind == "f")):
            raise PCIDError(
                f"The model reads {dtype} observations of shape {shape}, but the observation space "
                f"{env.observation_space} gives {own.dtype} of shape {own.shape}. {remedy}"
            )
    return codec
