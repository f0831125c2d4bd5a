"""Writes a model in the format that docs/formats.md describes."""

import dataclasses
import hashlib
import json
import pickle
from typing import Any

import numpy as np

from pcid_fast import _files
from pcid_fast._checks import PCIDError
from pcid_fast._model.embeddings import Foreign
from pcid_fast._model.parts import Parts
from pcid_fast._types import Array
from pcid_fast._version import __version__

FORMAT_VERSION = 1


def save(parts: Parts, backend: str, path: _files.PathLike, allow_pickle: bool) -> None:
    writer, dynamics = _Writer(allow_pickle), parts.dynamics
    manifest = {
        "package_version": __version__,
        "algorithm": parts.algorithm,
        "backend": backend,
        "n_actions": dynamics.n_actions,
        "steps": parts.steps,
        "warnings": parts.warnings,
        "observations": writer.describe(parts.featurizer),
        "decoders": list(map(writer.describe, parts.decoders)),
        "examples": list(map(writer.describe, parts.examples)),
        "diagnostics": list(map(dataclasses.asdict, parts.diagnostics)),
    }
    arrays: dict[str, Any] = {
        "format_version": np.int64(FORMAT_VERSION),
        "manifest": np.frombuffer(json.dumps(manifest, allow_nan=False).encode(), np.uint8),
        "start": dynamics.start,
        "transitions": np.stack(dynamics.tally.fields, axis=1),
        "counts": dynamics.tally.counts,
        "reward_sums": dynamics.tally.reward_sums,
        "reward_squares": dynamics.tally.reward_squares,
        "returns": parts.returns,
    }
    arrays.update(writer.arrays)
    with _files.replacing(path) as stream:
        np.savez(stream, **arrays)


class _Writer:
    """Turns a part of a model into JSON that names its arrays. Equal arrays are stored once."""

    def __init__(self, allow_pickle: bool) -> None:
        self.arrays: dict[str, Array] = {}
        self._allow_pickle = allow_pickle
        self._by_content: dict[object, str] = {}
        self._by_identity: dict[int, tuple[object, str]] = {}

    def describe(self, part: Any) -> Any:
        if isinstance(part, np.ndarray):
            return self._name(part)
        if isinstance(part, Foreign):
            return {"kind": "Foreign", "pickle": self._name(part), "outputs": part.outputs}
        if dataclasses.is_dataclass(part):
            fields = {
                f.name: self.describe(getattr(part, f.name)) for f in dataclasses.fields(part)
            }
            return {"kind": type(part).__name__, **fields}
        return part

    def _name(self, part: Array | Foreign) -> str:
        if id(part) not in self._by_identity:
            array = self._pickled(part) if isinstance(part, Foreign) else np.ascontiguousarray(part)
            content = (array.shape, array.dtype.str, hashlib.sha256(array.tobytes()).digest())
            name = self._by_content.setdefault(content, f"array_{len(self.arrays)}")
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
