"""From a grid to the settings of its runs."""

import codecs
import itertools
import math
import os
import tomllib
from collections.abc import Mapping
from typing import Any

import numpy as np

from pcid_fast import _checks, _files
from pcid_fast._checks import PCIDError
from pcid_fast._experiments.settings import (
    OPTIONS,
    Settings,
    applies,
    complete,
    default_algorithm,
    key_of,
    require_used,
)
from pcid_fast._experiments.trial import make_learner

MAX_RUNS = 100_000

_MAX_BYTES = 1 << 20


def read_grid(path: _files.PathLike) -> dict[str, list[Any]]:
    """Reads and checks a TOML grid. Every value of the result is a list."""
    with _files.explaining("read", path), open(os.fspath(path), "rb") as stream:
        data = stream.read(_MAX_BYTES + 1)
    try:
        if len(data) > _MAX_BYTES:
            raise ValueError("a grid can be at most 1 MiB")
        wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = data.decode("utf-16" if wide else "utf-8-sig", errors="replace")
        return _axes(tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n")))
    except (ValueError, TypeError, RecursionError) as error:
        kind = "" if isinstance(error, _checks.ExplainedError) else "not a valid TOML grid: "
        raise PCIDError(f"{os.fspath(path)}: {kind}{error}") from None


def expand(grid: Mapping[str, Any]) -> list[Settings]:
    """Every combination, once. A setting multiplies only the runs that it applies to."""
    axes = _axes(grid)
    algorithms, envs = (axes.pop(name, [OPTIONS[name].default]) for name in ("algorithm", "env"))
    pairs = itertools.product(algorithms, envs)
    kinds = [(algorithm or default_algorithm(env), env) for algorithm, env in pairs]
    for name, values in axes.items():
        if not any(applies(name, *kind) for kind in kinds):
            for value in values:
                require_used(name, value, "any run of this grid")
    grids = [
        {
            "algorithm": [algorithm],
            "env": [env],
            **{name: axes[name] for name in axes if applies(name, algorithm, env)},
        }
        for algorithm, env in kinds
    ]
    size = sum(math.prod(map(len, each.values())) for each in grids)
    if size > MAX_RUNS:
        raise PCIDError(f"The grid has {size:,} runs, and the limit is {MAX_RUNS:,}. Split it up.")
    runs = [
        complete(dict(zip(each, values, strict=True)))
        for each in grids
        for values in itertools.product(*each.values())
    ]
    for settings in runs:
        make_learner(settings)
    return list({key_of(settings): settings for settings in runs}.values())


def _axes(grid: Mapping[str, Any]) -> dict[str, list[Any]]:
    if not isinstance(grid, Mapping):
        raise _checks.PCIDTypeError(f"A grid must be a path or a dictionary, not {grid!r}.")
    if not grid:
        raise PCIDError("The grid is empty. Give at least one setting, such as horizon = [10, 20].")
    axes = {}
    for key, value in grid.items():
        name = str(key).strip().lower().replace("-", "_").strip("_")
        if name not in OPTIONS:
            raise PCIDError(f"Unknown key {key!r}.{_checks.suggestion(name, OPTIONS, cutoff=0)}")
        if name in axes:
            raise PCIDError(f"{name} is given twice, once as {key!r}.")
        values = value if isinstance(value, list | tuple | range | np.ndarray) else [value]
        if not 0 < len(values) <= MAX_RUNS:
            raise PCIDError(f"{name} must have from 1 to {MAX_RUNS:,} values, not {len(values):,}.")
        checked = (OPTIONS[name].check(name, each) for each in values)
        axes[name] = list({repr(each): each for each in checked}.values())
    return axes
