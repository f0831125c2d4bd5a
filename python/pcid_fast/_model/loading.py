"""Reads a model file."""

import json
from dataclasses import replace

import numpy as np

from pcid_fast import _checks, _kernels
from pcid_fast._encoder import Encoder, require_encoder
from pcid_fast._files import PathLike
from pcid_fast._model import validation
from pcid_fast._model.dynamics import Dynamics, TransitionCounts
from pcid_fast._model.model import Model
from pcid_fast._model.parts import Parts, SharedStates
from pcid_fast._model.saving import COUNT_COLUMNS, ModelManifest
from pcid_fast._storage import migrations, npz
from pcid_fast._storage.codec import Reader
from pcid_fast._storage.npz import checked_array, require, require_indices
from pcid_fast._types import Array

_MAX_COUNT = 100 * _checks.MAX_EPISODES


def load(
    path: PathLike,
    *,
    allow_pickle: bool = False,
    backend: str | None = None,
    encoder: Encoder | None = None,
) -> Model:
    """Opens a file written by `Model.save`. A damaged or foreign file raises ValueError.

    Args:
        allow_pickle: Needed for a model that holds a user's own regressor. Unpickling can run any
            code, so allow it only for a file that you trust.
        backend: By default, the one that the model was fitted with.
        encoder: The one that the model was fitted with, if any. A file does not hold it.
    """
    require_encoder(encoder)
    if backend is not None:
        _checks.choice("backend", backend, _kernels.BACKENDS)
    with npz.opened(path, "model") as arrays:
        if "checkpoint_version" in arrays:
            raise npz.RefusalError("is a checkpoint, not a model. Open it with pcid_fast.resume.")
        npz.require_finite(arrays)
        version = npz.require_version(arrays["format_version"], migrations.MODEL_VERSION)
        entry = json.loads(arrays["manifest"].tobytes())
        migrations.upgrade_model(version, entry)
        manifest: ModelManifest = Reader(arrays, allow_pickle).read(entry, ModelManifest)
        validation.check_manifest(manifest)
        parts = _parts(manifest, arrays)
    parts = replace(parts, featurizer=npz.with_encoder(parts.featurizer, encoder, path))
    return Model(parts, backend or manifest.backend, None)


def _parts(manifest: ModelManifest, arrays: dict[str, Array]) -> Parts:
    n_states, n_actions = [each.n_states for each in manifest.decoders], manifest.n_actions
    start = checked_array("start", arrays["start"], "d", n_states[0])
    require(start.min() >= 0 and abs(start.sum() - 1) < 1e-6, "start is not a distribution")
    shared = None
    if entry := manifest.shared:
        counts = _counts(arrays, "shared_", [entry.decoder.n_states] * 2, n_actions)
        shared = SharedStates(entry.decoder, entry.examples, entry.of_level, counts, entry.rewards)
    return Parts(
        manifest.algorithm,
        manifest.featurizer,
        manifest.decoders,
        Dynamics(_counts(arrays, "", n_states, n_actions), start, n_states, n_actions),
        manifest.examples,
        manifest.diagnostics,
        checked_array("returns", arrays["returns"], "d", None),
        manifest.steps,
        manifest.verdict,
        shared,
        manifest.prefers_sooner,
        manifest.best_episodes,
        manifest.pessimistic,
        manifest.terms,
    )


def _counts(
    arrays: dict[str, Array], prefix: str, n_states: list[int], n_actions: int
) -> TransitionCounts:
    entries, counts, sums, squares = (arrays[prefix + name] for name in COUNT_COLUMNS)
    levels, states, actions, successors = checked_array("transitions", entries, "q", None, 4).T
    sizes = np.array(n_states)
    require(
        (entries >= 0).all()
        and (levels < len(sizes) - 1).all()
        and ((states < sizes[levels]) & (successors < sizes[levels + 1])).all()
        and (actions < n_actions).all(),
        "a transition is out of range",
    )
    require_indices("counts", counts, len(entries), _MAX_COUNT, least=1)
    rewards = (checked_array("the rewards", each, "d", len(entries)) for each in (sums, squares))
    return TransitionCounts.of(list(entries.T), counts, *rewards)
