"""Writes a model in the format that docs/formats.md describes."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pcid_fast import _files, _overwriting
from pcid_fast._checks import PCIDError
from pcid_fast._features import Featurizer
from pcid_fast._model.decoders import Decoder
from pcid_fast._model.diagnostics import LevelDiagnostics
from pcid_fast._model.dynamics import TransitionCounts
from pcid_fast._model.parts import BestEpisodes, Examples, Parts
from pcid_fast._model.verdict import Verdict
from pcid_fast._storage import npz
from pcid_fast._storage.codec import Writer
from pcid_fast._storage.migrations import MODEL_VERSION
from pcid_fast._terms import Terms
from pcid_fast._types import Array, Doubles, Indices
from pcid_fast._version import __version__

COUNT_COLUMNS = "transitions", "counts", "reward_sums", "reward_squares"
_CUT_SHORT = "unfinished", "out_of_episodes", "out_of_time"


@dataclass(frozen=True)
class SharedEntry:
    """`SharedStates` without its counts, which are arrays of their own."""

    decoder: Decoder
    examples: Examples
    of_level: tuple[Indices, ...]
    rewards: Doubles


@dataclass(frozen=True)
class ModelManifest:
    package_version: str
    algorithm: str
    backend: str
    n_actions: int
    steps: int
    prefers_sooner: bool
    verdict: Verdict
    featurizer: Featurizer
    decoders: tuple[Decoder, ...]
    examples: tuple[Examples, ...]
    diagnostics: tuple[LevelDiagnostics, ...]
    shared: SharedEntry | None = None
    best_episodes: BestEpisodes | None = None
    pessimistic: bool = False
    terms: Terms | None = None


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
    writer, dynamics, shared = Writer(allow_pickle, merge_equal=True), parts.dynamics, parts.shared
    manifest = ModelManifest(
        __version__,
        parts.algorithm,
        backend,
        dynamics.n_actions,
        parts.steps,
        parts.prefers_sooner,
        parts.verdict,
        parts.featurizer,
        parts.decoders,
        parts.examples,
        parts.diagnostics,
        SharedEntry(shared.decoder, shared.examples, shared.of_level, shared.rewards)
        if shared
        else None,
        parts.best_episodes,
        parts.pessimistic,
        parts.terms,
    )
    arrays = {
        "format_version": np.int64(MODEL_VERSION),
        "start": dynamics.start,
        **_columns("", dynamics.transitions),
        **(_columns("shared_", shared.transitions) if shared else {}),
        "returns": parts.returns,
    }
    entry = writer.entry(manifest)
    return npz.filling(arrays | writer.arrays, entry)


def _columns(prefix: str, transitions: TransitionCounts) -> dict[str, Array]:
    columns = np.stack(transitions.fields, axis=1), *transitions.columns[1:]
    return {prefix + name: column for name, column in zip(COUNT_COLUMNS, columns, strict=True)}
