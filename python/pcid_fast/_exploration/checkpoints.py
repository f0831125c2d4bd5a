"""Checkpoints, in the format that docs/formats.md describes."""

import dataclasses
import json
from dataclasses import replace
from typing import Any

import numpy as np

from pcid_fast import _checks, _files
from pcid_fast._encoder import Encoder
from pcid_fast._exploration.codebooks import Codebook, Codebooks
from pcid_fast._exploration.knowledge import Knowledge, Measurements, Schedule
from pcid_fast._exploration.look_table import LookTable
from pcid_fast._exploration.settings import Settings
from pcid_fast._exploration.store import Store
from pcid_fast._features import Featurizer
from pcid_fast._kernels import Kernels
from pcid_fast._model import npz
from pcid_fast._model.decoders import Discriminant
from pcid_fast._model.dynamics import Tally
from pcid_fast._model.embeddings import Folds, Joined, Linear, Squashed
from pcid_fast._model.npz import require
from pcid_fast._model.saving import Writer
from pcid_fast._states.backgrounds import Backgrounds
from pcid_fast._states.lessons import Lesson
from pcid_fast._types import Array
from pcid_fast._version import __version__

FORMAT_VERSION = 1

_KINDS = {
    kind.__name__: kind
    for kind in (
        Settings,
        Knowledge,
        Schedule,
        Featurizer,
        Store,
        Tally,
        LookTable,
        Codebooks,
        Codebook,
        Discriminant,
        Linear,
        Joined,
        Folds,
        Squashed,
        Lesson,
        Backgrounds,
        Measurements,
    )
}


def save(path: _files.PathLike, settings: Settings, known: Knowledge) -> None:
    writer = Writer(allow_pickle=False, name=lambda name: {"array": name}, merge_equal=False)
    manifest = {
        "package_version": __version__,
        "settings": writer.describe(settings),
        "knowledge": writer.describe(_with_bodies(known, lambda lesson: None)),
    }
    npz.write(path, {"checkpoint_version": np.int64(FORMAT_VERSION), **writer.arrays}, manifest)


def load(path: _files.PathLike, encoder: Encoder | None) -> tuple[Settings, Knowledge]:
    """The knowledge still lacks its regressors, which `retaught` fits."""
    with npz.opened(path, "checkpoint") as arrays:
        if "format_version" in arrays:
            raise npz.RefusalError("is a model, not a checkpoint. Open it with pcid_fast.load.")
        npz.require_version(arrays["checkpoint_version"], FORMAT_VERSION)
        manifest = json.loads(arrays["manifest"].tobytes())
        settings, known = (_built(manifest[name], arrays) for name in ("settings", "knowledge"))
        require(isinstance(settings, Settings) and isinstance(known, Knowledge), "wrong kinds")
        _require_consistent(known)
        if known.featurizer:
            npz.require_same_encoding(bool(known.featurizer.encoder), encoder)
            known = replace(known, featurizer=replace(known.featurizer, encoder=encoder))
        return settings, known


def retaught(kernels: Kernels, known: Knowledge, regressor: Any) -> Knowledge:
    return _with_bodies(known, lambda lesson: lesson.teach(kernels, regressor))


def _with_bodies(known: Knowledge, body_of: Any) -> Knowledge:
    if not isinstance(known.states, Codebooks):
        return known
    books = (
        replace(book, decoder=replace(book.decoder, body=body_of(book.lesson)))
        if book.lesson and book.lesson.in_use
        else book
        for book in known.states.books
    )
    return replace(known, states=Codebooks(tuple(books)))


def _built(entry: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(entry, list):
        return tuple(_built(each, arrays) for each in entry)
    if not isinstance(entry, dict):
        return entry
    if "array" in entry:
        return arrays[entry["array"]]
    kind = _KINDS[entry["kind"]]
    return kind(**{f.name: _built(entry[f.name], arrays) for f in dataclasses.fields(kind)})


def _require_consistent(known: Knowledge) -> None:
    store, n_states = known.store, known.n_states
    horizon = _checks.integer("horizon", store.horizon, 1, _checks.MAX_HORIZON)
    n_actions = _checks.integer("n_actions", known.n_actions, 1, _checks.MAX_ACTIONS)
    books = known.states.books if isinstance(known.states, Codebooks) else ()
    require(
        store.rewards.shape == store.actions.shape
        and known.labels.shape == (store.episodes, horizon + 1)
        and store.places.shape == store.rows.shape
        and (known.eras.shape, known.spent.shape) == ((horizon,), (horizon + 1,))
        and len(n_states) == horizon + 1
        and 0 <= known.logged <= store.episodes
        and (
            not len(known.backgrounds.directions) or len(known.backgrounds.scores) == store.episodes
        )
        and all(len(book.tested) == len(book) == book.decoder.n_states for book in books)
        and (
            not store.episodes
            or store.table.shape[1] == (known.featurizer and known.featurizer.width)
        ),
        "its arrays do not agree in shape",
    )
    ranges = [
        (store.actions, n_actions),
        (store.places, known.labels.size),
        (store.rows, len(store.table)),
        (known.eras, horizon),
        (known.labels + 1, np.array(n_states) + 1),
        *zip(known.tally.fields, (horizon, max(n_states), n_actions, max(n_states)), strict=True),
    ]
    within = (v.dtype.kind == "i" and ((v >= 0) & (v < bound)).all() for v, bound in ranges)
    require(all(within), "an index is out of range")
    require(known.dynamics.visits.sum() <= store.actions.size, "it counts more steps than it has")
