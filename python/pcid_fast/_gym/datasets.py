"""Minari's recordings of Gymnasium environments, as plain arrays."""

from typing import Any

import minari
import numpy as np
from gymnasium import spaces

from pcid_fast._checks import PCIDError, PCIDTypeError
from pcid_fast._gym.spaces import ObservationCodec, action_decoder
from pcid_fast._types import Array


def read_dataset(dataset: Any, horizon: int) -> tuple[Array, Array, Array, int]:
    """Observations, actions, rewards, and the number of actions."""
    if isinstance(dataset, str):
        dataset = minari.load_dataset(dataset)
    if not isinstance(dataset, minari.MinariDataset):
        raise PCIDTypeError(f"dataset must be a MinariDataset or its id, not {dataset!r}.")
    codec, action_space = ObservationCodec(dataset.observation_space), dataset.action_space
    n_actions, action = action_decoder(action_space)
    numbers = {_key(action_space, action(number)): number for number in range(n_actions)}
    n = dataset.total_episodes
    observations = np.broadcast_to(codec.ended, (n, horizon + 1, *codec.ended.shape)).copy()
    # After the end every action does the same, so none of them is left untried.
    actions, rewards = (
        np.random.default_rng(0).integers(n_actions, size=(n, horizon)),
        np.zeros((n, horizon)),
    )
    for row, episode in enumerate(dataset.iterate_episodes()):
        steps = min(len(episode.rewards), horizon)
        try:
            seen = [_at(episode.observations, step) for step in range(steps + 1)]
            observations[row, : steps + 1] = codec.encode(seen)
        except PCIDError as error:
            raise PCIDError(f"In episode {row}, {error}") from None
        # `Trajectories` names the step of an action that is not in the space.
        taken = (_key(action_space, _at(episode.actions, step)) for step in range(steps))
        actions[row, :steps] = [numbers.get(key, -1) for key in taken]
        rewards[row, :steps] = episode.rewards[:steps]
    return observations, actions, rewards, n_actions


def _at(column: Any, step: int) -> Any:
    if isinstance(column, dict):
        return {key: _at(each, step) for key, each in column.items()}
    if isinstance(column, tuple):
        return tuple(_at(each, step) for each in column)
    return column[step]


def _key(space: Any, action: Any) -> Any:
    if isinstance(space, spaces.Dict):
        return tuple(_key(space[key], action[key]) for key in space)
    if isinstance(space, spaces.Tuple):
        return tuple(map(_key, space, action))
    return tuple(np.ravel(action).tolist())
