"""From a Gymnasium id to a function that makes the environment, in any process."""

import contextlib
import functools
import importlib
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium

from pcid_fast import _checks
from pcid_fast._checks import PCIDError


def factory_of(name: str, options: Mapping[str, Any]) -> Callable[[], Any]:
    module, _, plain_name = name.rpartition(":")
    try:
        if module:
            importlib.import_module(module)
        elif name not in gymnasium.registry:
            # Gymnasium has no plug-in loading, and this package from our extra is often wanted.
            with contextlib.suppress(ImportError):
                importlib.import_module("minigrid")
    except ModuleNotFoundError as error:
        raise _checks.MissingPackageError(
            f"{name!r} needs a package that is missing: {error}. Install it with pip."
        ) from None
    # A worker has the specification even of an id that only the calling script registered.
    return functools.partial(_make, name, gymnasium.registry.get(plain_name, name), dict(options))


def _make(name: str, specification: Any, options: dict[str, Any]) -> Any:
    try:
        return gymnasium.make(specification, **{"disable_env_checker": True, **options})
    except gymnasium.error.DependencyNotInstalled as error:
        raise _checks.MissingPackageError(
            f"{name!r} needs a package that is missing: {error}"
        ) from None
    except gymnasium.error.Error as error:
        raise PCIDError(
            f"Gymnasium cannot make {name!r}: {error} If another package provides it, install "
            "that (pip install minigrid, for MiniGrid) and write the id as package:ID."
        ) from None
    except (TypeError, ValueError, KeyError) as error:
        if not options:
            raise
        raise PCIDError(f"Gymnasium cannot make {name!r} with {options}: {error!r}") from error
