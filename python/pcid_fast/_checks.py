"""The package's limits, and checks of arguments that name what is wrong."""

import difflib
import importlib
import inspect
import logging
import math
import numbers
import warnings
from collections.abc import Collection
from types import ModuleType

import numpy as np

from pcid_fast._types import Array, Indices

MAX_HORIZON = 10_000
MAX_ACTIONS = 1_024
MAX_STATES = 4_096
MAX_WIDTH = 262_144
MAX_THREADS = 1_024
MAX_EPISODES = 100_000_000
MAX_SEED = 2**64 - 1
MAX_PAIRS = 2**25
"""Of horizon × states × actions."""
MAX_VALUES = 2**28
"""The most numbers in any one sample or table."""


class ExplainedError(Exception):
    """A fault in the arguments, data or installation, whose message is all that a user needs."""


class PCIDError(ExplainedError, ValueError):
    pass


class PCIDTypeError(ExplainedError, TypeError):
    pass


class MissingPackageError(ExplainedError, ImportError):
    pass


class PCIDWarning(UserWarning):
    """A learner returned a model that it has found a problem in."""


class FileWarning(PCIDWarning):
    """A file could not be written, or another was moved out of its way."""


logger = logging.getLogger("pcid_fast")


def warn(message: str, category: type[Warning] = PCIDWarning) -> None:
    """In the name of the first caller outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("pcid_fast."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def integer(name: str, value: object, low: int, high: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise PCIDTypeError(f"{name} must be an integer, not {value!r}.")
    whole = int(value)
    if whole < low or (high is not None and whole > high):
        bounds = f"at least {low:,}" if high is None else f"from {low:,} to {high:,}"
        raise PCIDError(f"{name} must be {bounds}, not {whole}.")
    return whole


def optional_integer(name: str, value: object, low: int, high: int | None = None) -> int | None:
    return None if value is None else integer(name, value, low, high)


def number(
    name: str, value: object, low: float, high: float = math.inf, *, above: bool = False
) -> float:
    """A finite number in [low, high], or in (low, high] with `above`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise PCIDTypeError(f"{name} must be a number, not {value!r}.")
    real = float(value)
    if not (math.isfinite(real) and low <= real <= high) or (above and real == low):
        bounds = f"above {low:g}" if above else f"at least {low:g}"
        bounds += f" and at most {high:g}" if high < math.inf else ""
        bounds = f", {bounds}" if low > -math.inf else ""
        raise PCIDError(f"{name} must be a finite number{bounds}, not {real:g}.")
    return real


def choice(name: str, value: object, options: Collection[str]) -> str:
    if isinstance(value, str) and value in options:
        return value
    raise PCIDError(
        f"{name} must be one of {', '.join(options)}, not {value!r}.{suggestion(value, options)}"
    )


def suggestion(value: object, options: Collection[str], cutoff: float = 0.6) -> str:
    close = difflib.get_close_matches(str(value), list(options), n=1, cutoff=cutoff)
    return f" Did you mean {close[0]!r}?" if close else ""


def real_array(name: str, value: object) -> Array:
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise PCIDError(f"{name} must be a rectangular array: {error}") from None
    if array.dtype.kind not in "biuf":
        raise PCIDTypeError(f"{name} must be real numbers or booleans, not of dtype {array.dtype}.")
    return array


def finite_array(name: str, value: object, shape: tuple[int, ...] | None = None) -> Array:
    array = real_array(name, value)
    if shape is not None and array.shape != shape:
        raise PCIDError(f"{name} must have shape {shape}, not {array.shape}.")
    if not np.isfinite(array).all():
        raise PCIDError(f"{name} must be finite, but there is a NaN or an infinity.")
    return array


def action_array(actions: object, n: int) -> Indices:
    """One integer for each episode. The caller checks their range."""
    array = np.asarray(actions)
    if array.dtype.kind not in "iu":
        raise PCIDTypeError(f"actions must be integers, not of dtype {array.dtype}.")
    if array.shape != (n,):
        raise PCIDError(f"actions must have shape {(n,)}, not {array.shape}.")
    return array.astype(np.int64, copy=False)


def within_memory(what: str, values: int, remedy: str) -> None:
    if values > MAX_VALUES:
        raise PCIDError(
            f"{what} would hold {values:,} numbers, and the limit is {MAX_VALUES:,}. {remedy}"
        )


def within_pair_limit(horizon: int, n_states: int, n_actions: int) -> None:
    if (pairs := horizon * n_states * n_actions) > MAX_PAIRS:
        raise PCIDError(
            f"A horizon of {horizon:,} × {n_states:,} states × {n_actions:,} actions is {pairs:,}, "
            f"and the limit is {MAX_PAIRS:,}. Lower the horizon or the number of states."
        )


def optional_module(module: str, purpose: str, package: str | None = None) -> ModuleType:
    """Imports a heavy library at the moment that it is needed."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = package or module.partition(".")[0]
        raise MissingPackageError(
            f"{purpose} needs {package}, which cannot be imported ({error}). "
            f"Run: pip install {package}"
        ) from None
