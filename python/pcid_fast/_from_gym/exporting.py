"""Creates a Minari data set so that it appears whole or not at all, and replaces no other."""

import dataclasses
import json
import secrets
import shutil
import warnings
from typing import Any

import gymnasium
import minari
from gymnasium.envs.registration import EnvSpec
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_dataset import parse_dataset_id
from minari.storage import get_dataset_path

from pcid_fast._checks import PCIDError, PCIDTypeError
from pcid_fast._from_gym.copies import Env


def require_free(name: str) -> None:
    if not isinstance(name, str):
        raise PCIDTypeError(f'dataset_id must be text, such as "my/dataset-v0", not {name!r}.')
    try:
        parse_dataset_id(name)
    except (ValueError, TypeError):
        raise PCIDError(f'{name!r} is not a Minari id. Use the form "my/dataset-v0".') from None
    if get_dataset_path(name).exists():
        raise PCIDError(
            f"The Minari data set {name!r} exists already. Raise its version, or delete it with "
            "minari.delete_dataset."
        )


def create_dataset(
    name: str, episodes: list[EpisodeBuffer], env: Env, space: gymnasium.Space[Any]
) -> Any:
    """It is written under a random id, and then renamed, which fails if the name was taken."""
    temporary = f"{name.rpartition('-v')[0]}-unfinished-{secrets.token_hex(6)}-v0"
    # Minari takes only the specification from an environment, when it is given the spaces.
    described: Env = gymnasium.Env()
    described.spec, folder = _storable_spec(env), get_dataset_path(temporary)
    try:
        with warnings.catch_warnings():
            # Minari asks for an author and the like, which only a published data set needs.
            warnings.filterwarnings("ignore", r"`\w+` is set to None|env_spec is None")
            minari.create_dataset_from_buffers(
                temporary,
                episodes,
                described,
                algorithm_name="pcid_fast",
                observation_space=space,
                action_space=env.action_space,
                jpeg_encoding=False,
            )
        metadata = folder / "data" / "metadata.json"
        metadata.write_text(json.dumps(json.loads(metadata.read_text()) | {"dataset_id": name}))
        try:
            folder.rename(get_dataset_path(name))
        except OSError:
            require_free(name)
            raise
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    return minari.load_dataset(name)


def _storable_spec(env: Env) -> EnvSpec | None:
    """The same however the environment was made, or None if JSON cannot describe it."""
    if env.spec is None:
        return None
    entry: Any = env.spec.entry_point
    if callable(entry):
        entry = f"{entry.__module__}:{getattr(entry, '__qualname__', '<unnamed>')}"
    spec = dataclasses.replace(env.spec, entry_point=entry, disable_env_checker=False)
    try:
        spec.to_json()
    except (TypeError, ValueError):
        return None
    # What is defined inside a function cannot be imported again.
    return None if "<" in str(entry) else spec
