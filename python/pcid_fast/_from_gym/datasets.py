"""Minari's recordings of Gymnasium environments, as plain arrays."""

from typing import Any

import minari
import numpy as np

from pcid_fast import _checks
from pcid_fast._checks import PCIDError, PCIDTypeError
from pcid_fast._from_gym.copies import single_rewards
from pcid_fast._from_gym.spaces import ObservationCodec, action_decoder, action_numberer
from pcid_fast._protocol import Endings
from pcid_fast._terms import Terms
from pcid_fast._types import Array


def read_dataset(
    dataset: Any, horizon: int | None
) -> tuple[tuple[Array, Array, Array], int, Endings, Array, Terms]:
    """The arrays of the steps; the number of actions; the endings, filler and terms."""
    if isinstance(dataset, str):
        dataset = minari.load_dataset(dataset)
    if not isinstance(dataset, minari.MinariDataset):
        raise PCIDTypeError(f"dataset must be a MinariDataset or its id, not {dataset!r}.")
    codec, action_space = ObservationCodec(dataset.observation_space), dataset.action_space
    n_actions, number = action_decoder(action_space)[0], action_numberer(action_space)
    if not (n := dataset.total_episodes):
        raise PCIDError("The data set has no episodes.")
    horizon = horizon or max(len(each.rewards) for each in dataset.iterate_episodes())
    _checks.integer("The horizon", horizon, 1, _checks.MAX_HORIZON)
    _checks.within_memory(
        f"Padded to the horizon, the observations of {n:,} episodes",
        n * (horizon + 1) * codec.filler.size,
        "Lower the horizon, or take fewer episodes with the data set's filter_episodes.",
    )
    observations = np.broadcast_to(codec.filler, (n, horizon + 1, *codec.filler.shape)).copy()
    actions, rewards = np.zeros((n, horizon), np.int64), np.zeros((n, horizon))
    endings = Endings.none(np.zeros(n, np.int64))
    for row, episode in enumerate(dataset.iterate_episodes()):
        steps = min(len(episode.rewards), horizon)
        try:
            _require_complete(episode)
            seen = [_at(episode.observations, step) for step in range(steps + 1)]
            observations[row, : steps + 1] = codec.encode(seen)
            rewards[row, :steps] = single_rewards(list(episode.rewards[:steps]))
        except PCIDError as error:
            raise PCIDError(f"In episode {row}: {error}") from None
        # `Trajectories` names the step of an action that is not in the space.
        actions[row, :steps] = [number(_at(episode.actions, step)) for step in range(steps)]
        endings.steps[row], endings.terminated[row] = steps, np.any(episode.terminations[:steps])
        endings.truncated[row] = np.any(episode.truncations[:steps])
    return (
        (observations, actions, rewards),
        n_actions,
        endings,
        codec.filler,
        codec.terms(action_space),
    )


def _require_complete(episode: Any) -> None:
    steps = len(episode.rewards)
    for name, wanted in (("observations", steps + 1), ("actions", steps), ("terminations", steps)):
        if (count := _length(getattr(episode, name))) < wanted:
            raise PCIDError(
                f"there are {count} {name} for {steps} rewards, and there must be {wanted}."
                + " One observation follows the last step." * (name == "observations")
            )


def _length(column: Any) -> int:
    if isinstance(column, dict | tuple):
        return min(map(_length, column.values() if isinstance(column, dict) else column))
    return len(column)


def _at(column: Any, step: int) -> Any:
    if isinstance(column, dict):
        return {key: _at(each, step) for key, each in column.items()}
    if isinstance(column, tuple):
        return tuple(_at(each, step) for each in column)
    return column[step]
