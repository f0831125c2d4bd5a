"""A log as a Minari data set, with its observations back in the environment's own spaces."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer

from pcid_fast._checks import PCIDError
from pcid_fast._from_gym.copies import Env
from pcid_fast._from_gym.exporting import create_dataset, require_free
from pcid_fast._from_gym.spaces import Leaf, ObservationCodec, action_decoder, is_text, leaves
from pcid_fast._protocol import Endings
from pcid_fast._types import Array, Indices

Path = tuple[Any, ...]

_TEXT_TRIES = 1000
"""Resets in which to meet the texts again, of which a log holds only digests."""


def write_dataset(
    name: str,
    env: Env,
    steps: tuple[Array, Indices, Array],
    n_actions: int,
    endings: Endings,
) -> Any:
    """`steps` are the observations, actions and rewards."""
    require_free(name)
    _require_storable_keys(env)
    observations, actions, rewards = steps
    count, action = action_decoder(env.action_space)
    if count != n_actions:
        raise PCIDError(f"The log has {n_actions} actions, but the environment has {count}.")
    lengths, terminated, truncated = endings
    seen = _in_own_spaces(env, observations[np.arange(observations.shape[1]) <= lengths[:, None]])
    if not (kept := np.flatnonzero(lengths)).size:
        raise PCIDError("No episode of the log has a step, so there is nothing to write.")
    every = list(map(action, range(count)))
    played = {e.path: np.array([_at(a, e.path) for a in every]) for e in leaves(env.action_space)}
    firsts = np.cumsum(lengths + 1) - lengths - 1

    def episode(row: int) -> EpisodeBuffer:
        n, own = lengths[row], slice(firsts[row], firsts[row] + lengths[row] + 1)
        last = np.arange(n) == n - 1
        return EpisodeBuffer(
            observations=_nested(env.observation_space, lambda path, _: seen[path][own]),
            actions=_nested(env.action_space, lambda path, _: played[path][actions[row, :n]]),
            rewards=rewards[row, :n].tolist(),
            terminations=(last & terminated[row]).tolist(),
            truncations=(last & truncated[row]).tolist(),
        )

    return create_dataset(
        name, list(map(episode, kept.tolist())), env, _storable(env.observation_space, seen)
    )


def _require_storable_keys(env: Env) -> None:
    for leaf in (*leaves(env.observation_space), *leaves(env.action_space)):
        if any(isinstance(key, str) and ("/" in key or key in ("", ".")) for key in leaf.path):
            raise PCIDError(
                f"Minari could not read back the key in {leaf.place}, since its files take a key "
                "for a path. Rename it with a wrapper."
            )


def _in_own_spaces(env: Env, observations: Array) -> dict[Path, Any]:
    """A column of the observations for each leaf of the observation space."""
    space, codec = env.observation_space, ObservationCodec(env.observation_space)
    if (shape := observations.shape[1:]) != codec.filler.shape:
        if shape != space.shape or is_text(space):
            raise PCIDError(
                f"The log's observations have shape {shape}, but this environment's would have "
                f"{codec.filler.shape}. Pass the environment that was explored, with the same "
                "wrappers. Observations that went through an encoder cannot be written."
            )
        codec.encode(list(observations))
        return {(): observations.astype(space.dtype)}
    rows, columns, first = observations.reshape(len(observations), -1), {}, 0
    for leaf in leaves(space):
        own = rows[:, first : (first := first + leaf.width)]
        columns[leaf.path] = _texts(env, leaf, own) if is_text(leaf.space) else leaf.decoded(own)
    if rows[:, first:].any():
        raise PCIDError(
            "The log holds the filler that follows an episode's end. Give Trajectories the "
            "lengths= at which its episodes ended."
        )
    return columns


def _texts(env: Env, leaf: Leaf, digests: Array) -> list[str]:
    keys = [row.tobytes() for row in digests.astype(np.uint8)]
    missing, found = set(keys), {}
    for text in itertools.islice(_candidates(env, leaf), 2 * _TEXT_TRIES):
        found[key := leaf.encode([text])[0].tobytes()] = str(text)
        missing.discard(key)
        if not missing:
            return [found[key] for key in keys]
    raise PCIDError(
        f"A log holds only digests of the text in observation{leaf.place}, and {len(missing):,} of "
        "those match no text that the environment starts with. Explore it without that text, "
        "as with gymnasium.wrappers.FilterObservation."
    )


def _candidates(env: Env, leaf: Leaf) -> Iterator[Any]:
    for seed in itertools.count():
        yield _at(env.reset(seed=seed)[0], leaf.path)
        yield leaf.space.sample()


def _storable(space: spaces.Space[Any], seen: dict[Path, Any]) -> spaces.Space[Any]:
    """Minari cannot store another package's space of texts, such as MiniGrid's missions."""

    def plain(path: Path, own: spaces.Space[Any]) -> spaces.Space[Any]:
        if not is_text(own) or isinstance(own, spaces.Text):
            return own
        letters = "".join(sorted(set("".join(set(seen[path])))))
        return spaces.Text(max(map(len, seen[path])), min_length=0, charset=letters)

    return _nested(space, plain, (spaces.Dict, spaces.Tuple))


def _nested(
    space: spaces.Space[Any],
    leaf: Callable[[Path, spaces.Space[Any]], Any],
    kinds: tuple[Any, Any] = (dict, tuple),
    path: Path = (),
) -> Any:
    """In the shape of the space, with `kinds` for its Dicts and Tuples."""
    if isinstance(space, spaces.Dict):
        # As pairs, since Gymnasium would sort the keys of a dictionary.
        return kinds[0]([(key, _nested(space[key], leaf, kinds, (*path, key))) for key in space])
    if isinstance(space, spaces.Tuple):
        return kinds[1]([_nested(each, leaf, kinds, (*path, at)) for at, each in enumerate(space)])
    return leaf(path, space)


def _at(value: Any, path: Path) -> Any:
    return functools.reduce(operator.getitem, path, value)
