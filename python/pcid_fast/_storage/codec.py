"""Dataclasses to and from JSON that names their arrays. cattrs follows the annotations."""

import dataclasses
import functools
import hashlib
import json
import math
import operator
import pickle
import types
import typing
from collections.abc import Callable
from typing import Any

import numpy as np

from pcid_fast._checks import PCIDError
from pcid_fast._encoder import Encoder
from pcid_fast._storage.names import STORED
from pcid_fast._storage.npz import RefusalError, require
from pcid_fast._types import Array, Doubles, Indices, Pickled, Singles

_ARRAYS = Array, Indices, Singles, Doubles


class Writer:
    """Gathers in `arrays` those that the entries name.

    Args:
        merge_equal: Whether to look for equal arrays, and store them once.
    """

    def __init__(self, allow_pickle: bool = False, merge_equal: bool = False) -> None:
        import cattrs  # Slow to import, and most programs save nothing.

        self.arrays: dict[str, Array] = {}
        self._allow_pickle, self._merge_equal = allow_pickle, merge_equal
        self._by_content: dict[object, str] = {}
        self._by_identity: dict[int, tuple[object, str]] = {}
        self._converter = converter = cattrs.Converter(unstruct_collection_overrides={tuple: list})
        self._fields_of: Callable[[type], Any] = functools.cache(
            lambda kind: cattrs.gen.make_dict_unstructure_fn(kind, converter, **_renamings(kind))
        )
        for plain, convert in ((int, operator.index), (float, float), (bool, bool)):
            converter.register_unstructure_hook(plain, convert)
        converter.register_unstructure_hook_func(_holds_dataclass, self.entry)
        converter.register_unstructure_hook_func(_ARRAYS.__contains__, self._name)
        converter.register_unstructure_hook_func(lambda hint: hint == Pickled, self._pickled)
        # An encoder is code, so a file only says that there was one.
        converter.register_unstructure_hook_func(lambda hint: hint == Encoder, lambda _: True)

    def entry(self, part: Any) -> Any:
        if part is None:
            return None
        kind, fields = _stored_kind(type(part)), self._fields_of(type(part))(part)
        return {"kind": kind, **fields} if kind else fields

    def _name(self, array: Array, owner: object = None) -> str:
        owner = array if owner is None else owner
        if id(owner) not in self._by_identity:
            array, name = np.ascontiguousarray(array), f"array_{len(self.arrays)}"
            if self._merge_equal:
                content = array.shape, array.dtype.str, hashlib.sha256(array.tobytes()).digest()
                name = self._by_content.setdefault(content, name)
            self.arrays[name] = array
            self._by_identity[id(owner)] = owner, name
        return self._by_identity[id(owner)][1]

    def _pickled(self, regressor: Any) -> str:
        kind = type(regressor).__name__
        if not self._allow_pickle:
            raise PCIDError(
                f"This model holds your own regressor ({kind}), which only pickle can store. "
                "Pass allow_pickle=True to save, and again to load."
            )
        try:
            return self._name(np.frombuffer(pickle.dumps(regressor), np.uint8), regressor)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise PCIDError(f"Your regressor ({kind}) cannot be pickled: {error}") from error


class Reader:
    """Checks types, and leaves shapes and ranges to its caller. Equal entries become one object."""

    def __init__(self, arrays: dict[str, Array], allow_pickle: bool = False) -> None:
        import cattrs

        self._arrays, self._allow_pickle = arrays, allow_pickle
        self._built: dict[tuple[type, str], Any] = {}
        self._converter = converter = cattrs.Converter(detailed_validation=False)
        self._builder_of = functools.cache(
            lambda kind: cattrs.gen.make_dict_structure_fn(kind, converter, **_renamings(kind))
        )
        for plain in (int, float, bool, str):
            converter.register_structure_hook(plain, _plain)
        converter.register_structure_hook_func(_holds_dataclass, self._dataclass)
        converter.register_structure_hook_func(_ARRAYS.__contains__, lambda name, _: arrays[name])
        converter.register_structure_hook_func(lambda hint: hint == Pickled, self._unpickled)
        converter.register_structure_hook_func(
            lambda hint: hint == Encoder, lambda entry, _: _plain(entry, bool) or None
        )

    def read(self, entry: Any, hint: Any) -> Any:
        return self._converter.structure(entry, hint)

    def _dataclass(self, entry: Any, hint: Any) -> Any:
        if entry is None and type(None) in typing.get_args(hint):
            return None
        require(isinstance(entry, dict), f"an entry cannot be {entry!r:.40}")
        kinds = {_stored_kind(each): each for each in _dataclasses_in(hint)}
        kind = kinds.get(None) or kinds.get(entry["kind"])
        if kind is None:
            raise ValueError(f"kind cannot be {entry['kind']!r:.40} here")
        if (key := (kind, json.dumps(entry))) not in self._built:
            self._built[key] = self._builder_of(kind)(entry, kind)
        return self._built[key]

    def _unpickled(self, name: str, _: Any) -> Any:
        if not self._allow_pickle:
            raise RefusalError(
                "holds a pickled regressor, and unpickling can run any code. If you trust the "
                "file, pass allow_pickle=True, or --allow-pickle on the command line."
            )
        return pickle.loads(self._arrays[name].tobytes())


def _plain(entry: Any, kind: type) -> Any:
    """cattrs would convert anything, as `bool("no")` does."""
    fits = type(entry) is kind or (kind is float and type(entry) is int)
    require(
        fits and (kind is not float or math.isfinite(entry)), f"a value cannot be {entry!r:.40}"
    )
    return kind(entry)


def _dataclasses_in(hint: Any) -> list[type]:
    """Those that a value with this annotation may be."""
    if typing.get_origin(hint) in (typing.Union, types.UnionType):
        return [kind for each in typing.get_args(hint) for kind in _dataclasses_in(each)]
    if not isinstance(hint, type) or not hint.__module__.startswith("pcid_fast."):
        return []
    return [each for each in _with_subclasses(hint) if dataclasses.is_dataclass(each)]


def _with_subclasses(kind: type) -> list[type]:
    subclasses: list[type] = kind.__subclasses__()
    return [kind, *(below for each in subclasses for below in _with_subclasses(each))]


def _holds_dataclass(hint: Any) -> bool:
    return bool(_dataclasses_in(hint))


def _stored_kind(kind: type) -> str | None:
    return STORED[kind.__name__][0] if kind.__name__ in STORED else kind.__name__


def _renamings(kind: type) -> dict[str, Any]:
    import cattrs

    if kind.__name__ not in STORED:
        return {}
    pairs = zip(dataclasses.fields(kind), STORED[kind.__name__][1].split(), strict=True)
    return {field.name: cattrs.override(rename=stored) for field, stored in pairs}
