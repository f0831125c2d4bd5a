"""Builds dataclasses from a file's manifest, and checks each field against its annotation."""

import functools
import math
import types
import typing
from typing import Any, TypeVar

from pcid_fast import _checks
from pcid_fast._model.npz import require
from pcid_fast._types import Array, Doubles, Indices, Singles

_T = TypeVar("_T")
_ARRAY_KINDS: dict[Any, str] = {Array: "biuf", Indices: "i", Singles: "f", Doubles: "f"}


def built(kind: type[_T], entry: Any, arrays: dict[str, Array], name: str = "") -> _T:
    """The inverse of `Writer.describe`. Raises ValueError, naming a field of the wrong type."""
    return _built(name or kind.__name__, kind, entry, arrays)


def _built(name: str, hint: Any, entry: Any, arrays: dict[str, Array]) -> Any:
    is_union = typing.get_origin(hint) in (typing.Union, types.UnionType)
    for option in typing.get_args(hint) if is_union else (hint,):
        if option in _ARRAY_KINDS:
            # Checkpoints of version 1 wrap the name.
            key = entry.get("array") if isinstance(entry, dict) else entry
            if isinstance(key, str) and arrays[key].dtype.kind in _ARRAY_KINDS[option]:
                return arrays[key]
        elif typing.get_origin(option) is tuple and isinstance(entry, list):
            return tuple(_built(name, typing.get_args(option)[0], each, arrays) for each in entry)
        elif isinstance(entry, dict):
            if hasattr(option, "__dataclass_fields__") and entry["kind"] == option.__name__:
                fields = _annotations(option).items()
                values = {key: _built(key, own, entry[key], arrays) for key, own in fields}
                return option(**values)
        elif option is type(entry) or (option is float and type(entry) is int):
            # Every number in a manifest counts or measures something.
            if isinstance(entry, int | float):
                require(
                    0 <= entry <= _checks.MAX_SEED and math.isfinite(entry), f"{name} is absurd"
                )
            return entry
    raise ValueError(f"{name} cannot be {entry!r:.40}")


@functools.cache
def _annotations(kind: Any) -> dict[str, Any]:
    return typing.get_type_hints(kind)
