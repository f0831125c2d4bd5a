"""Checkpoints, in the format that docs/formats.md describes."""

import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pcid_fast import _checks, _files
from pcid_fast._exploration.codebooks import Codebook, Codebooks
from pcid_fast._exploration.knowledge import Knowledge
from pcid_fast._exploration.settings import Settings
from pcid_fast._kernels import Kernels
from pcid_fast._model import npz, typed
from pcid_fast._model.loading import read_featurizer
from pcid_fast._model.npz import require
from pcid_fast._model.saving import Writer
from pcid_fast._overwriting import Work
from pcid_fast._types import Array
from pcid_fast._verdict.problems import BREACHES
from pcid_fast._version import __version__

FORMAT_VERSION = 2
CACHE_LAYOUT = 1
"""Of what is derived from the episodes. A cache of any other layout is derived again."""

_CACHED = "states", "labels", "tally", "eras", "spent", "schedule", "backgrounds"
_ENDINGS = "", "done", "budget", "crowded", "continuous"


@dataclass(frozen=True, eq=False)
class Checkpoint:
    settings: Settings
    known: Knowledge
    """In one that was read, it still lacks its encoder and its regressors."""
    flags: tuple[str, ...] = ()
    """Those that name the problem, if a command made it."""
    has_cache: bool = True


def save(path: _files.PathLike, checkpoint: Checkpoint, work: Work) -> None:
    writer = Writer(allow_pickle=False, merge_equal=False)
    history = writer.describe(_with_bodies(checkpoint.known, lambda lesson: None))
    manifest = {
        "package_version": __version__,
        "settings": writer.describe(checkpoint.settings),
        "flags": checkpoint.flags,
        "cache": {"layout": CACHE_LAYOUT, **{name: history.pop(name) for name in _CACHED}},
        "history": history,
    }
    arrays = {"checkpoint_version": np.int64(FORMAT_VERSION), **writer.arrays}
    npz.write(path, work, arrays, manifest)


def load(path: _files.PathLike) -> Checkpoint:
    with npz.opened(path, "checkpoint") as arrays:
        if "format_version" in arrays:
            raise npz.RefusalError("is a model, not a checkpoint. Open it with pcid_fast.load.")
        version = npz.require_version(arrays["checkpoint_version"], FORMAT_VERSION)
        manifest = json.loads(arrays["manifest"].tobytes())
        if version == 1:
            manifest = _from_version_1(manifest, arrays)
        history, cache = manifest["history"], manifest["cache"]
        has_cache = _checks.integer("layout", cache["layout"], 1) == CACHE_LAYOUT
        if not has_cache:
            cache = _empty_cache(arrays[history["store"]["actions"]].shape[1], arrays)
        cached = {name: cache[name] for name in _CACHED}
        known = typed.built(Knowledge, history | cached | {"featurizer": None}, arrays)
        if history["featurizer"] is not None:
            featurizer = read_featurizer(history["featurizer"], arrays, version > 1)
            known = replace(known, featurizer=featurizer)
        _require_whole_history(known)
        if has_cache:
            _require_whole_cache(known)
        # Version 1 counted large rewards from zero.
        has_cache &= version > 1 or not known.store.reward_origin
        flags = manifest["flags"]
        require(type(flags) is list and all(type(each) is str for each in flags), "bad flags")
        settings = typed.built(Settings, manifest["settings"], arrays)
        return Checkpoint(settings, known, tuple(flags), has_cache)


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
    return manifest | {"flags": [], "history": history, "cache": history | {"layout": 1}}


def _empty_cache(horizon: int, arrays: dict[str, Array]) -> dict[str, Any]:
    writer = Writer(allow_pickle=False, name="empty_".__add__)
    cache: dict[str, Any] = writer.describe(Knowledge.of_nothing(horizon, 1))
    arrays.update({"empty_" + name: array for name, array in writer.arrays.items()})
    return cache


def _require_within(*ranges: tuple[Array, Any]) -> None:
    within = (v.dtype.kind == "i" and ((v >= 0) & (v < bound)).all() for v, bound in ranges)
    require(all(within), "an index is out of range")


def _require_whole_history(known: Knowledge) -> None:
    store, aside = known.store, known.measurements
    horizon = _checks.integer("horizon", store.horizon, 1, _checks.MAX_HORIZON)
    n_actions = _checks.integer("n_actions", known.n_actions, 1, _checks.MAX_ACTIONS)
    require(known.breach in ("", *BREACHES), f"breach cannot be {known.breach!r:.40}")
    require(
        store.rewards.shape == store.actions.shape == (*store.lengths.shape, horizon)
        and store.places.shape == store.rows.shape == (len(store.rows),)
        and aside.returns.shape == aside.after.shape == (len(aside.after),)
        and aside.probes <= len(aside.after)
        and known.logged <= store.episodes
        and (
            not store.episodes
            or store.table.shape[1:] == (known.featurizer and known.featurizer.width,)
        )
        and all(
            each.actions.shape == each.rewards.shape == (horizon, each.sketches.shape[1])
            and each.sketches.shape[:-1] == (horizon + 1,)
            for each in known.witnesses.distinct
        ),
        "its arrays do not agree in shape",
    )
    _require_within(
        (store.actions, n_actions),
        (store.lengths, horizon + 1),
        (store.places, store.episodes * (horizon + 1)),
        (store.rows, len(store.table)),
        (aside.after - known.logged, store.episodes - known.logged + 1),
        *((each.actions, n_actions) for each in known.witnesses.distinct),
    )


def _require_whole_cache(known: Knowledge) -> None:
    store, horizon, n_states = known.store, known.store.horizon, known.n_states
    books = known.states.books if isinstance(known.states, Codebooks) else ()
    backgrounds, schedule = known.backgrounds, known.schedule
    require(schedule.ending in _ENDINGS, f"ending cannot be {schedule.ending!r:.40}")
    require(
        known.labels.shape == (store.episodes, horizon + 1)
        and (known.eras.shape, known.spent.shape) == ((horizon,), (horizon + 1,))
        and len(n_states) == horizon + 1
        and schedule.level <= horizon
        and len({each.shape for each in known.tally.columns}) == 1
        and backgrounds.directions.ndim == backgrounds.scores.ndim == 2
        and backgrounds.gradual <= len(backgrounds.directions)
        and (
            not len(backgrounds.directions)
            or (
                backgrounds.scores.shape == (store.episodes, len(backgrounds.directions))
                and backgrounds.directions.shape[1:]
                == backgrounds.centre.shape
                == store.table.shape[1:]
            )
        )
        and (books or max(n_states) <= max(len(store.table), 1))
        and all(_is_whole(book, store.table) for book in books),
        "its arrays do not agree in shape",
    )
    bounds = horizon, max(n_states), known.n_actions, max(n_states)
    _require_within(
        (known.eras, horizon),
        (known.labels + 1, np.array(n_states) + 1),
        *zip(known.tally.fields, bounds, strict=True),
    )
    require(known.dynamics.visits.sum() <= store.actions.size, "it counts more steps than it has")


def _is_whole(book: Codebook, table: Array) -> bool:
    decoder, head, count = book.decoder, book.decoder.head, len(book)
    reads_features = decoder.body is None and not (book.lesson and book.lesson.in_use)
    return (
        book.tested.shape == decoder.margins.shape == head.bias.shape == (count,)
        and np.array_equal(decoder.states, np.arange(count))
        and book.separations.shape == (count, count)
        and head.weights.shape[1:] == (count,)
        and (not reads_features or len(head.weights) == table.shape[1])
    )
