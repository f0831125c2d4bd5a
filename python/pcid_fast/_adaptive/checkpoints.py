"""Checkpoints, in the format that docs/formats.md describes."""

import hashlib
import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pcid_fast import _checks, _files, _overwriting
from pcid_fast._adaptive.emissions.exact import Exact
from pcid_fast._adaptive.emissions.learned import Learned
from pcid_fast._adaptive.episodes import Episodes
from pcid_fast._adaptive.knowledge import Knowledge, Measurements, Schedule
from pcid_fast._adaptive.remembered import Memory
from pcid_fast._adaptive.settings import Settings
from pcid_fast._adaptive.witnesses import Witnesses
from pcid_fast._features import Featurizer
from pcid_fast._kernels import Kernels
from pcid_fast._model import npz, typed
from pcid_fast._model.dynamics import Tally
from pcid_fast._model.embeddings import Coarse
from pcid_fast._model.loading import read_coarse, read_featurizer
from pcid_fast._model.npz import require
from pcid_fast._model.saving import Writer
from pcid_fast._types import Array, Indices
from pcid_fast._verdict.problems import BREACHES
from pcid_fast._version import __version__

FORMAT_VERSION = 2
CACHE_LAYOUT = 5
"""Of what is derived from the episodes. A cache of any other layout is derived again."""


_HISTORY: dict[str, Any] = {
    "n_actions": int,
    "measurements": Measurements,
    "logged": int,
    "breach": str,
    "steps_taken": int,
    "witnesses": Witnesses,
}


@dataclass(frozen=True)
class Store:
    """The episodes as a file holds them."""

    actions: Array
    rewards: Array
    lengths: Array
    table: Array
    places: Indices
    """Of each observation that is kept: episode × (horizon + 1) + level."""
    rows: Array
    """Its row in the table."""


@dataclass(frozen=True)
class Cache:
    emissions: Exact | Learned
    labels: Array
    tally: Tally
    eras: Indices
    spent: Indices
    schedule: Schedule
    memory: Memory | None


@dataclass(frozen=True, eq=False)
class Checkpoint:
    settings: Settings
    known: Knowledge
    """In one that was read, it still lacks its encoder and its regressors."""
    flags: tuple[str, ...] = ()
    """Those that name the problem, if a command made it."""
    seconds: float = 0.0
    """That it has run for."""
    has_cache: bool = True


def save(path: _files.PathLike, checkpoint: Checkpoint, supersedes: bool) -> None:
    writer = Writer(allow_pickle=False, merge_equal=False)
    known = _with_bodies(checkpoint.known, lambda lesson: None)
    episodes, kept = known.episodes, known.episodes.looks >= 0
    places = episodes.first_kept * (known.horizon + 1) + np.flatnonzero(kept)
    steps = episodes.actions, episodes.rewards, episodes.lengths
    history = {
        "store": writer.describe(Store(*steps, episodes.table, places, episodes.looks[kept])),
        **{name: writer.describe(getattr(known, name)) for name in (*_HISTORY, "featurizer")},
    }
    if episodes.lens:
        history |= {
            name: writer.describe(getattr(episodes, name)) for name in ("lens", "originals")
        }
    cache = writer.describe(Cache(*(getattr(known, name) for name in Cache.__annotations__)))
    cache["digest"] = _digest(history, cache, writer.arrays)
    manifest = {
        "package_version": __version__,
        "settings": writer.describe(checkpoint.settings),
        "flags": checkpoint.flags,
        "seconds": checkpoint.seconds,
        "history": history,
        "cache": cache | {"layout": CACHE_LAYOUT},
    }
    arrays = {"checkpoint_version": np.int64(FORMAT_VERSION), **writer.arrays}
    _overwriting.write(path, npz.filling(arrays, manifest), lambda _: supersedes)


def load(path: _files.PathLike) -> Checkpoint:
    with npz.opened(path, "checkpoint") as arrays:
        if "format_version" in arrays:
            raise npz.RefusalError("is a model, not a checkpoint. Open it with pcid_fast.load.")
        version = npz.require_version(arrays["checkpoint_version"], FORMAT_VERSION)
        manifest = json.loads(arrays["manifest"].tobytes())
        if version == 1:
            manifest = _from_version_1(manifest, arrays)
        history, cache, flags = manifest["history"], manifest["cache"], manifest["flags"]
        require(type(flags) is list and all(type(each) is str for each in flags), "bad flags")
        known = _known_from(history, arrays, has_sample=version > 1)
        if has_cache := _checks.integer("layout", cache.pop("layout"), 1) == CACHE_LAYOUT:
            require(cache.pop("digest") == _digest(history, cache, arrays), "it has been edited")
            known = replace(known, **vars(typed.built(Cache, cache, arrays)))
        settings, seconds = _settings_from(manifest["settings"]), manifest.get("seconds", 0)
        return Checkpoint(
            settings, known, tuple(flags), _checks.number("seconds", seconds, 0), has_cache
        )


def _settings_from(entry: dict[str, Any]) -> Settings:
    """Not every file has the limits, and a target is the one number that may be negative."""
    target = entry.get("target_return")
    settings = typed.built(Settings, {"max_seconds": None, **entry, "target_return": None}, {})
    target = None if target is None else _checks.number("target_return", target, -np.inf)
    return replace(settings, target_return=target)


def retaught(kernels: Kernels, known: Knowledge, regressor: Any) -> Knowledge:
    # Without a regressor of the user's, a lesson is for the network that the learner chose.
    regressor = "mlp" if regressor == "linear" else regressor
    return _with_bodies(known, lambda lesson: lesson.teach(kernels, regressor))


def _with_bodies(known: Knowledge, body_of: Any) -> Knowledge:
    books = tuple(
        replace(book, gaussians=replace(book.gaussians, body=body_of(book.lesson)))
        if book.lesson and book.lesson.in_use
        else book
        for book in known.emissions.books
    )
    return replace(known, emissions=Learned(books)) if books else known


def _digest(history: Any, cache: Any, arrays: dict[str, Array]) -> str:
    """Of all that the cache relies on fitting together. The archive has the values' checksums."""
    shapes = {
        name: (each.dtype.name, each.shape) for name, each in arrays.items() if "array" in name
    }
    return hashlib.sha256(json.dumps([history, cache, shapes], sort_keys=True).encode()).hexdigest()


def _from_version_1(manifest: dict[str, Any], arrays: dict[str, Array]) -> dict[str, Any]:
    """It has whole episodes only, counts their padding as steps, and lacks the problem's marks."""
    history = manifest["knowledge"]
    stored, horizon = arrays[history["store"]["actions"]["array"]].shape
    aside = len(arrays[history["measurements"]["returns"]["array"]])
    arrays["lengths"] = np.full(stored, horizon, np.int16)
    history["store"]["lengths"] = "lengths"
    history["steps_taken"] = (stored - history["logged"] + aside) * horizon
    roles = dict.fromkeys(("first", "best_paid", "latest", "measuring"))
    history["witnesses"] = {"kind": "Witnesses", **roles}
    return manifest | {"flags": [], "history": history, "cache": {"layout": 1}}


def _known_from(history: dict[str, Any], arrays: dict[str, Array], has_sample: bool) -> Knowledge:
    """With nothing derived yet."""
    fields = {
        name: typed.built(kind, history[name], arrays, name) for name, kind in _HISTORY.items()
    }
    store = typed.built(Store, history["store"], arrays)
    horizon = _checks.integer("horizon", store.actions.shape[1], 1, _checks.MAX_HORIZON)
    known = replace(Knowledge.of_nothing(horizon, 1), **fields)
    if history["featurizer"] is not None:
        known = replace(
            known, featurizer=read_featurizer(history["featurizer"], arrays, has_sample)
        )
    lens, originals = None, known.episodes.originals
    if "lens" in history and known.featurizer:
        lens = read_coarse(history["lens"], width := known.featurizer.width)
        originals = arrays[history["originals"]]
        fits = originals.shape[1:] == (horizon + 1, width)
        require(fits and 0 < len(originals) <= len(store.actions), "its pictures do not fit")
    _require_whole(known, store, lens or known.featurizer)
    first = int(store.places.min(initial=store.actions.size * 2)) // (horizon + 1)
    looks = np.full((max(len(store.actions) - first, 0), horizon + 1), -1, np.int32)
    looks.ravel()[store.places - first * (horizon + 1)] = store.rows
    steps = store.actions.astype(np.int16), store.rewards, store.lengths
    return replace(known, episodes=Episodes(*steps, store.table, looks, lens, originals))


def _require_whole(known: Knowledge, store: Store, source: Coarse | Featurizer | None) -> None:
    aside, horizon, n = known.measurements, known.horizon, len(store.actions)
    n_actions = _checks.integer("n_actions", known.n_actions, 1, _checks.MAX_ACTIONS)
    require(known.breach in ("", *BREACHES), f"breach cannot be {known.breach!r:.40}")
    require(
        store.rewards.shape == store.actions.shape == (*store.lengths.shape, horizon)
        and store.places.shape == store.rows.shape == (len(store.rows),)
        and aside.returns.shape == aside.after.shape == (len(aside.after),)
        and aside.probes <= len(aside.after)
        and known.logged <= n
        and (not n or store.table.shape[1:] == (source and source.width,))
        and all(
            each.actions.shape == each.rewards.shape == (horizon, each.sketches.shape[1])
            and each.sketches.shape[:-1] == (horizon + 1,)
            for each in known.witnesses.distinct
        ),
        "its arrays do not agree in shape",
    )
    # What is derived from these may hold −inf, the log likelihood of a state that is ruled out.
    npz.require_finite({"table": store.table, "rewards": store.rewards, "returns": aside.returns})
    ranges = [
        (store.actions, n_actions),
        (store.lengths, horizon + 1),
        (store.places, n * (horizon + 1)),
        (store.rows, len(store.table)),
        (aside.after - known.logged, n - known.logged + 1),
        *((each.actions, n_actions) for each in known.witnesses.distinct),
    ]
    within = (v.dtype.kind == "i" and ((v >= 0) & (v < bound)).all() for v, bound in ranges)
    require(all(within), "an index is out of range")
