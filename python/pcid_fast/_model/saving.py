"""Writes a model in the format that docs/formats.md describes."""

import dataclasses
import hashlib
import json
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from pcid_fast import _files, _overwriting
from pcid_fast._checks import PCIDError
from pcid_fast._features import Featurizer
from pcid_fast._model import npz
from pcid_fast._model.dynamics import Tally
from pcid_fast._model.embeddings import Foreign
from pcid_fast._model.parts import Parts
from pcid_fast._types import Array
from pcid_fast._version import __version__

FORMAT_VERSION = 3
_CUT_SHORT = "unfinished", "out_of_episodes", "out_of_time"


def save(parts: Parts, backend: str, path: _files.PathLike, allow_pickle: bool) -> None:
    fill = _filling(parts, backend, allow_pickle)
    _overwriting.write(path, fill, lambda old: _continues(parts, old))


def save_beside(parts: Parts, backend: str, path: _files.PathLike) -> str:
    """For a model that nobody asked for at this point. Returns where it went."""
    return _overwriting.write_beside(path, _filling(parts, backend, allow_pickle=False))


def _continues(parts: Parts, path: Path) -> bool:
    """Whether the file holds a model of this very fit, from a pause or a limit on the way."""
    with suppress(PCIDError), npz.opened(path, "model") as arrays:
        problems = json.loads(arrays["manifest"].tobytes())["verdict"]["problems"]
        returns = arrays["returns"]
        cut_short = any(each["kind"] in _CUT_SHORT for each in problems)
        further = len(returns) < len(parts.returns)
        return cut_short and further and np.array_equal(returns, parts.returns[: len(returns)])
    return False


def _filling(parts: Parts, backend: str, allow_pickle: bool) -> _overwriting.Fill:
    writer, dynamics, shared = Writer(allow_pickle), parts.dynamics, parts.shared
    manifest = {
        "package_version": __version__,
        "algorithm": parts.algorithm,
        "backend": backend,
        "n_actions": dynamics.n_actions,
        "steps": parts.steps,
        "prefers_sooner": parts.prefers_sooner,
        "verdict": dataclasses.asdict(parts.verdict),
        "observations": writer.describe(parts.featurizer),
        "decoders": writer.describe(parts.decoders),
        "examples": writer.describe(parts.examples),
        "diagnostics": list(map(dataclasses.asdict, parts.diagnostics)),
        "shared": shared and writer.describe(shared, leaving_out="tally"),
        "best_episodes": writer.describe(parts.best_episodes),
        "earned": parts.earned,
    }
    arrays = {
        "format_version": np.int64(FORMAT_VERSION),
        "start": dynamics.start,
        **_columns("", dynamics.tally),
        **(_columns("shared_", shared.tally) if shared else {}),
        "returns": parts.returns,
    }
    return npz.filling(arrays | writer.arrays, manifest)


def _columns(prefix: str, tally: Tally) -> dict[str, Array]:
    names = "transitions", "counts", "reward_sums", "reward_squares"
    columns = np.stack(tally.fields, axis=1), *tally.columns[1:]
    return {prefix + name: column for name, column in zip(names, columns, strict=True)}


class Writer:
    """Turns dataclasses into JSON that names their arrays.

    Args:
        name: What stands for an array in the JSON, given its name.
        merge_equal: Whether to look for equal arrays, and store them once.
    """

    def __init__(
        self, allow_pickle: bool, name: Callable[[str], Any] = str, merge_equal: bool = True
    ) -> None:
        self.arrays: dict[str, Array] = {}
        self._allow_pickle, self._reference, self._merge_equal = allow_pickle, name, merge_equal
        self._by_content: dict[object, str] = {}
        self._by_identity: dict[int, tuple[object, str]] = {}

    def describe(self, part: Any, leaving_out: str = "") -> Any:
        if isinstance(part, np.ndarray):
            return self._reference(self._name(part))
        if isinstance(part, tuple):
            return list(map(self.describe, part))
        if isinstance(part, Featurizer) and callable(part.encoder):
            # An encoder is code, so a file only says that there was one.
            return self.describe(dataclasses.replace(part, encoder=None)) | {"encoder": True}
        if isinstance(part, Foreign):
            return {"kind": "Foreign", "pickle": self._name(part), "outputs": part.outputs}
        if dataclasses.is_dataclass(part):
            names = (each.name for each in dataclasses.fields(part) if each.name != leaving_out)
            fields = {name: self.describe(getattr(part, name)) for name in names}
            return {"kind": type(part).__name__, **fields}
        return part.item() if isinstance(part, np.generic) else part

    def _name(self, part: Array | Foreign) -> str:
        if id(part) not in self._by_identity:
            array = self._pickled(part) if isinstance(part, Foreign) else np.ascontiguousarray(part)
            name = f"array_{len(self.arrays)}"
            if self._merge_equal:
                content = (array.shape, array.dtype.str, hashlib.sha256(array.tobytes()).digest())
                name = self._by_content.setdefault(content, name)
            self.arrays[name] = array
            self._by_identity[id(part)] = part, name
        return self._by_identity[id(part)][1]

    def _pickled(self, part: Foreign) -> Array:
        kind = type(part.regressor).__name__
        if not self._allow_pickle:
            raise PCIDError(
                f"This model holds your own regressor ({kind}), which only pickle can store. "
                "Pass allow_pickle=True to save, and again to load."
            )
        try:
            return np.frombuffer(pickle.dumps(part.regressor), np.uint8)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise PCIDError(f"Your regressor ({kind}) cannot be pickled: {error}") from error
