"""Checkpoints, in the format that docs/formats.md describes."""

import hashlib
import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pcid_fast import _checks, _files, _overwriting
from pcid_fast._adaptive.history import History
from pcid_fast._adaptive.inference.choosing import InferenceChoice
from pcid_fast._adaptive.observations import Observations
from pcid_fast._adaptive.perception.choosing import PerceptionChoice
from pcid_fast._adaptive.settings import Settings
from pcid_fast._adaptive.state import Ending, Progress, State
from pcid_fast._model import validation
from pcid_fast._storage import migrations, npz
from pcid_fast._storage.codec import Reader, Writer
from pcid_fast._storage.npz import require
from pcid_fast._types import Array
from pcid_fast._verdict.problems import BREACHES
from pcid_fast._version import __version__

CACHE_LAYOUT = 8
"""Raise it when any class in the cache changes. A cache of another layout is derived again."""


@dataclass(frozen=True, eq=False)
class Cache:
    """What was derived from the episodes. With it, resuming is exact."""

    perception: PerceptionChoice
    inference: InferenceChoice
    progress: Progress
    ending: Ending | None


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """One that was read still lacks its encoder and its regressors."""

    settings: Settings
    history: History
    observations: Observations
    cache: Cache | None
    flags: tuple[str, ...]
    """Those that name the problem, if a command made it."""
    seconds: float

    @classmethod
    def of(
        cls, settings: Settings, state: State, flags: tuple[str, ...], seconds: float
    ) -> "Checkpoint":
        # A regressor may need pickle, so only its training set is stored.
        perception = state.perception.with_mixtures(lambda each: each.without_regressor())
        cache = Cache(perception, state.inference, state.progress, state.ending)
        return cls(settings, state.history, perception.current.observations, cache, flags, seconds)


def save(path: _files.PathLike, checkpoint: Checkpoint, supersedes: bool) -> None:
    """`supersedes` says whether the file that is there holds nothing that this one lacks."""
    writer = Writer()
    manifest = {
        "package_version": __version__,
        "flags": checkpoint.flags,
        "seconds": checkpoint.seconds,
        **{
            name: writer.entry(getattr(checkpoint, name))
            for name in ("settings", "history", "observations", "cache")
        },
    }
    manifest["cache"] |= {"digest": _digest(manifest, writer.arrays), "layout": CACHE_LAYOUT}
    arrays = {"checkpoint_version": np.int64(migrations.CHECKPOINT_VERSION), **writer.arrays}
    _overwriting.write(path, npz.filling(arrays, manifest), lambda _: supersedes)


def load(path: _files.PathLike, filler: Array | None = None) -> Checkpoint:
    """`filler` is the environment's, if it has one."""
    with npz.opened(path, "checkpoint") as arrays:
        if "format_version" in arrays:
            raise npz.RefusalError("is a model, not a checkpoint. Open it with pcid_fast.load.")
        version = npz.require_version(arrays["checkpoint_version"], migrations.CHECKPOINT_VERSION)
        manifest = json.loads(arrays["manifest"].tobytes())
        migrations.upgrade_checkpoint(version, manifest, arrays, filler)
        read, cache = Reader(arrays).read, manifest["cache"]
        checkpoint = Checkpoint(
            read(manifest["settings"], Settings),
            read(manifest["history"], History),
            read(manifest["observations"], Observations),
            None,
            read(manifest["flags"], tuple[str, ...]),
            _checks.number("seconds", manifest.get("seconds", 0), 0),
        )
        _check_history(checkpoint.history)
        _check_observations(checkpoint.observations, checkpoint.history)
        if _checks.integer("layout", cache.pop("layout"), 1) != CACHE_LAYOUT:
            return checkpoint
        require(cache.pop("digest") == _digest(manifest, arrays), "it has been edited")
        return replace(checkpoint, cache=read(cache, Cache))


def _digest(manifest: dict[str, Any], arrays: dict[str, Array]) -> str:
    """Of all that the cache relies on fitting together. The archive has the values' checksums."""
    shapes = {name: (e.dtype.name, e.shape) for name, e in arrays.items() if "array" in name}
    parts = [manifest["history"], manifest["observations"], manifest["cache"], shapes]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def _check_history(history: History) -> None:
    episodes, aside, batches = history.episodes, history.measurements, history.fingerprints.distinct
    n, horizon = len(episodes), _checks.integer("horizon", episodes.horizon, 1, _checks.MAX_HORIZON)
    n_actions = _checks.integer("n_actions", episodes.n_actions, 1, _checks.MAX_ACTIONS)
    _checks.integer("steps_taken", history.steps_taken, 0, 2**62)
    require(history.breach in ("", *BREACHES), f"breach cannot be {history.breach!r:.40}")
    if history.featurizer:
        validation.check_featurizer(history.featurizer)
    for flags in (episodes.terminated, episodes.truncated):
        npz.checked_array("the endings", flags, "?", n)
    require(
        episodes.rewards.shape == episodes.actions.shape == (n, horizon)
        and episodes.lengths.shape == episodes.durations.shape == (n,)
        and aside.returns.shape == aside.after.shape == (len(aside.after),)
        and 0 <= aside.outdated <= len(aside.after)
        and 0 <= history.logged <= n
        and all(
            each.actions.shape == each.rewards.shape == (horizon, each.sketches.shape[1])
            and each.sketches.shape[:-1] == (horizon + 1,)
            and each.seed >= 0
            for each in batches
        ),
        "its arrays do not agree in shape",
    )
    npz.require_finite({"rewards": episodes.rewards})
    for returns in (aside.returns, history.baseline.random, history.baseline.constant):
        npz.require_finite({"the returns": npz.checked_array("the returns", returns, "d", None)})
    _require_within(episodes.lengths, 0, horizon)
    _require_within(episodes.durations, 0, horizon)
    _require_within(aside.after, history.logged, n)
    for actions in (episodes.actions, *(each.actions for each in batches)):
        _require_within(actions, 0, n_actions - 1)


def _check_observations(stored: Observations, history: History) -> None:
    n, levels = len(history.episodes), history.episodes.horizon + 1
    kept = n - _checks.integer("first", stored.first, 0, n * (not stored.distinct))
    npz.checked_array("the rows", stored.rows, "i", kept, levels)
    _require_within(stored.rows, -1, len(stored.table) - 1)
    npz.checked_array(
        "the flags of the rows", stored.ended, "?", len(stored.table) * stored.distinct
    )
    npz.require_finite({"the table": stored.table})
    if not n:
        return
    assert stored.featurizer and history.featurizer, "it has no featurizer"
    validation.check_featurizer(stored.featurizer)
    width = stored.featurizer.width
    if stored.pooling:
        validation.check_pooling(stored.pooling, width)
    require(
        stored.table.shape[1:] == (stored.pooling.width if stored.pooling else width,)
        and width == history.featurizer.width
        and (not stored.max_originals or stored.originals.shape[1:] == (levels, width))
        and len(stored.originals) <= n,
        "its observations do not agree in shape",
    )


def _require_within(values: Array, least: int, most: int) -> None:
    within = values.dtype.kind == "i" and ((values >= least) & (values <= most)).all()
    require(within, "an index is out of range")
