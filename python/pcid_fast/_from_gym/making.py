"""From a Gymnasium id to a function that makes the environment, in any process."""

import functools
import importlib
import importlib.metadata
import inspect
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium

from pcid_fast import _checks
from pcid_fast._checks import PCIDError
from pcid_fast._from_gym.bsuite import BsuiteEnv

_PROVIDERS = {"ALE/": "ale_py", "MiniGrid-": "minigrid", "BabyAI-": "minigrid", "popgym-": "popgym"}
"""Gymnasium loads no plug-ins, and these well-known ids come from packages that declare none."""


def factory_of(name: str, options: Mapping[str, Any]) -> Callable[[], Any]:
    if found := re.fullmatch(r"(?:bsuite/)?([a-z_]+/\d+)", name):
        if options:
            raise PCIDError(
                f"The id {name!r} fixes all of bsuite's settings, so it takes no option."
            )
        return functools.partial(BsuiteEnv, found[1])
    if found := re.fullmatch(r"bsuite/([a-z_]+)-v0", name):
        raise PCIDError(f"Write bsuite's tasks with their own ids, such as {found[1]}/0.")
    module, _, plain_name = name.rpartition(":")
    if not module and name not in gymnasium.registry:
        module = next((each for start, each in _PROVIDERS.items() if name.startswith(start)), "")
    try:
        if module:
            importlib.import_module(module)
        if plain_name not in gymnasium.registry:
            _load_plug_in(plain_name.rpartition("/")[0])
    except ModuleNotFoundError as error:
        raise _checks.MissingPackageError(
            f"{name!r} needs a package that is missing: {error}. Install it with pip."
        ) from None
    # A worker has the specification even of an id that only the calling script registered.
    return functools.partial(_make, name, gymnasium.registry.get(plain_name, name), **options)


def made_to_draw(make: Callable[..., Any]) -> Any:
    """A new environment, with a `render_mode` of "rgb_array" if it has that mode."""
    env = make()
    modes = env.metadata.get("render_modes", ()) if isinstance(env, gymnasium.Env) else ()
    if "rgb_array" not in modes or env.render_mode == "rgb_array":
        return env
    # A constructor may set up its canvas only if it is told the mode.
    keywords = inspect.signature(make).parameters
    if "render_mode" in keywords or getattr(make, "func", None) is _make:
        env.close()
        return make(render_mode="rgb_array")
    env.unwrapped.render_mode = "rgb_array"
    return env


def _load_plug_in(namespace: str) -> None:
    """As Gymnasium did before 1.0, which packages such as MinAtar still rely on."""
    for entry in importlib.metadata.entry_points(group="gymnasium.envs", name=namespace):
        with gymnasium.envs.registration.namespace(namespace), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of ids that name their namespace themselves.
            if callable(register := entry.load()):
                register()


def _make(name: str, specification: Any, /, **options: Any) -> Any:
    try:
        return gymnasium.make(specification, **{"disable_env_checker": True, **options})
    except gymnasium.error.DependencyNotInstalled as error:
        raise _checks.MissingPackageError(
            f"{name!r} needs a package that is missing: {error}"
        ) from None
    except gymnasium.error.Error as error:
        raise PCIDError(
            f"Gymnasium cannot make {name!r}: {error} If another package provides it, install "
            "that, and write the id as module:ID, with the module whose import registers it."
        ) from None
    except (TypeError, ValueError, KeyError) as error:
        if not options:
            raise
        raise PCIDError(f"Gymnasium cannot make {name!r} with {options}: {error!r}") from error
