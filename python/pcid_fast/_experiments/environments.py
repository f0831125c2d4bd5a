"""From a run's settings to its environment."""

import importlib
import inspect
import json
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

from pcid_fast import envs
from pcid_fast._checks import PCIDError
from pcid_fast._experiments.settings import BUILT_IN_ENVS, OPTIONS, Settings, is_pomdp_file
from pcid_fast._experiments.sources import noting_sources, source_digests
from pcid_fast._protocol import checked_sizes


def make_env(settings: Settings) -> envs.BatchEnv:
    with noting_sources(settings["env"]):
        return _made(settings)


def sources_of(settings: Settings) -> dict[str, str]:
    """A digest of each of the user's files that went into an environment which has been made."""
    if settings["env"] not in BUILT_IN_ENVS:
        return source_digests(settings["env"])
    # A built-in problem reads only the files that its options name.
    named = json.dumps(settings["env_option"], ensure_ascii=False)
    digests = source_digests(settings["env"]) if settings["env_option"] else {}
    return {path: digest for path, digest in digests.items() if os.path.basename(path) in named}


def _made(settings: Settings) -> envs.BatchEnv:
    name, horizon, options = settings["env"], settings["horizon"], settings["env_option"] or {}
    if name in BUILT_IN_ENVS:
        return _built_in(settings, options)
    if is_pomdp_file(name):
        _require_no_workers(settings)
        if set(options) - {"noise"} or settings["layout_seed"] is not None:
            raise PCIDError("A .pomdp file has one layout, and no option but noise.")
        return envs.from_pomdp(name, horizon, **options)
    if not name.startswith("gym:"):
        return _from_factory(settings, options)
    _search_working_directory()
    return envs.from_gymnasium(
        name.removeprefix("gym:"), horizon, settings["layout_seed"], settings["workers"], options
    )


def close_env(env: object) -> None:
    if callable(close := getattr(env, "close", None)):
        close()


def require_findable(settings: Settings) -> None:
    """Refuses an environment that does not exist, without calling a user's factory."""
    if (
        settings["env"].startswith("gym:")
        or is_pomdp_file(settings["env"])
        or (settings["env_option"] and settings["env"] in BUILT_IN_ENVS)
    ):
        close_env(make_env(settings))
    elif settings["env"] not in BUILT_IN_ENVS:
        with noting_sources(settings["env"]):
            find_callable(settings["env"])


def _built_in(settings: Settings, options: dict[str, Any]) -> envs.BatchEnv:
    name = settings["env"]
    _require_no_workers(settings)
    lock = partial(envs.combination_lock, observations=name.removeprefix("lock-"))
    makers: dict[str, Callable[..., envs.BatchEnv]] = {
        "diabolical-lock": envs.diabolical_lock,
        "ppe-lock": envs.ppe_lock,
        "random-block-mdp": envs.random_block_mdp,
        "visual-maze": envs.visual_maze,
        "room": envs.room,
        "t-maze": envs.t_maze,
        "tiger": envs.tiger,
        "cheese-maze": envs.cheese_maze,
    }
    make = makers.get(name, lock)
    own = [
        key for key in inspect.signature(make).parameters if key not in (*OPTIONS, "observations")
    ]
    for key in options:
        if key not in own:
            hint = (
                f"Use --{key.replace('_', '-')}."
                if key in OPTIONS
                else f"It has {', '.join(own) or 'none'}."
            )
            raise PCIDError(f"{name} has no option {key!r}. {hint}")
    seed = settings["seed"] if settings["layout_seed"] is None else settings["layout_seed"]
    flags = {key: settings[key] for key in ("noise", "switch_prob") if settings[key] is not None}
    if "seed" in inspect.signature(make).parameters:
        flags["seed"] = seed
    elif settings["layout_seed"] is not None:
        raise PCIDError(f"{name} has only one layout, so layout_seed would do nothing.")
    return make(settings["horizon"], **flags, **options)


def _from_factory(settings: Settings, options: dict[str, Any]) -> envs.BatchEnv:
    name, horizon = settings["env"], settings["horizon"]
    factory = find_callable(name)
    signature = inspect.signature(factory)
    keywords = {"horizon": horizon} if horizon and "horizon" in signature.parameters else {}
    try:
        signature.bind(**keywords | options)
    except TypeError as error:
        raise PCIDError(
            f"Cannot call {name}: {error}. A factory is given nothing but each --env-option, and "
            "the horizon if it has that keyword and --horizon is set."
        ) from None
    factory = partial(factory, **keywords | options)
    env = factory()
    if hasattr(env, "action_space") and not hasattr(env, "n_actions"):
        close_env(env)
        return envs.from_gymnasium(factory, horizon, settings["layout_seed"], settings["workers"])
    with ExitStack() as on_failure:
        on_failure.callback(close_env, env)
        _require_no_workers(settings)
        if settings["layout_seed"] is not None:
            raise PCIDError(
                f"layout_seed is for built-in and Gymnasium environments, and {name} is neither. "
                "Pass its seed with --env-option."
            )
        own_horizon, _ = checked_sizes(env)
        if horizon not in (None, own_horizon):
            raise PCIDError(
                f"{name} made an environment with horizon {own_horizon}, not {horizon}."
            )
        on_failure.pop_all()
    return env


def _require_no_workers(settings: Settings) -> None:
    if (settings["workers"] or 1) > 1:
        raise PCIDError(f"workers is for Gymnasium environments, and {settings['env']} is not one.")


def find_callable(name: str) -> Any:
    module_name, _, attribute = name.partition(":")
    _search_working_directory()
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise  # The user's module was found, and something that it imports was not.
        raise PCIDError(
            f"There is no module {module_name!r}. Run from its folder, or install it."
        ) from None
    factory: Any = module
    for part in attribute.split("."):
        factory = getattr(factory, part, None)
    if not callable(factory):
        raise PCIDError(f"The module {module_name!r} has no function or class {attribute!r}.")
    return factory


def _search_working_directory() -> None:
    """`python -m` finds modules there, and `pcid` must be the same command."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
