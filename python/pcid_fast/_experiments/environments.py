"""From a run's settings to its environment."""

import importlib
import inspect
import os
import sys
from typing import Any

from pcid_fast import envs
from pcid_fast._checks import PCIDError
from pcid_fast._experiments.settings import BUILT_IN_ENVS, Settings
from pcid_fast._protocol import checked_sizes


def make_env(settings: Settings) -> envs.BatchEnv:
    name, horizon, seed = settings["env"], settings["horizon"], settings["seed"]
    if name.startswith("gym:"):
        _search_working_directory()
        return envs.from_gymnasium(name.removeprefix("gym:"), horizon, settings["layout_seed"])
    if name not in BUILT_IN_ENVS:
        return _from_factory(name, horizon)
    seed = seed if settings["layout_seed"] is None else settings["layout_seed"]
    if name == "diabolical-lock":
        return envs.diabolical_lock(horizon, seed)
    if name == "random-block-mdp":
        return envs.random_block_mdp(horizon, noise=settings["noise"], seed=seed)
    observations = name.removeprefix("lock-")
    return envs.combination_lock(
        horizon, observations, settings["noise"], settings["switch_prob"], seed
    )


def require_findable(settings: Settings) -> None:
    """Refuses an environment that does not exist, without calling a user's factory."""
    if settings["env"].startswith("gym:"):
        make_env(settings)
    elif settings["env"] not in BUILT_IN_ENVS:
        _find_factory(settings["env"])


def _from_factory(name: str, horizon: int | None) -> envs.BatchEnv:
    factory = _find_factory(name)
    signature = inspect.signature(factory)
    keywords = {"horizon": horizon} if horizon and "horizon" in signature.parameters else {}
    try:
        signature.bind(**keywords)
    except TypeError as error:
        raise PCIDError(
            f"Cannot call {name}: {error}. A factory is given nothing but the horizon, "
            "if it has that keyword and --horizon is set."
        ) from None
    env = factory(**keywords)
    own_horizon, _ = checked_sizes(env)
    if horizon not in (None, own_horizon):
        raise PCIDError(f"{name} made an environment with horizon {own_horizon}, not {horizon}.")
    return env


def _find_factory(name: str) -> Any:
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
