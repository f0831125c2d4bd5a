"""Whether a checkpoint is of this exploration, and what is known once it goes on from there."""

import dataclasses
import os
from dataclasses import replace

import numpy as np

from pcid_fast import _files, _kernels
from pcid_fast._adaptive import checkpoints
from pcid_fast._adaptive.checkpoints import Checkpoint
from pcid_fast._adaptive.collector import Collector
from pcid_fast._adaptive.knowledge import Knowledge
from pcid_fast._adaptive.review import Reviewer
from pcid_fast._adaptive.settings import Settings
from pcid_fast._checks import PCIDError
from pcid_fast._kernels.blas import single_blas_thread
from pcid_fast._model import npz
from pcid_fast._protocol import BatchEnv, checked_sizes, exclusively

_REMEDY = "Use the same problem and settings, or another file."


def require_same_shape(
    source: str, horizon: int, n_actions: int, shape: tuple[int, ...] | None, env: BatchEnv
) -> None:
    """An environment that does not declare its observations' shape is caught at its first reset."""
    own = (
        *checked_sizes(env),
        None if shape is None else tuple(getattr(env, "observation_shape", shape)),
    )
    names = "horizon", "n_actions", "observations of shape"
    for name, before, now in zip(names, (horizon, n_actions, shape), own, strict=True):
        if before != now:
            raise PCIDError(f"{source} is of an environment with {name} {before}, not {now}.")


def require_same_setup(
    path: _files.PathLike, saved: Checkpoint, own: Checkpoint, env: BatchEnv
) -> None:
    """All that can be compared without running anything."""
    source, known, horizon = _source(path), saved.known, saved.known.horizon
    shape = known.featurizer.shape if known.featurizer and not known.featurizer.encoder else None
    require_same_shape(source, horizon, known.n_actions, shape, env)
    raised = own.settings.budget(horizon) > saved.settings.budget(horizon)
    may_change = {"max_episodes": raised, "max_seconds": True, "target_return": True}
    for key, before in dataclasses.asdict(saved.settings).items():
        now = getattr(own.settings, key)
        if before != now and not may_change.get(key):
            raise PCIDError(
                f"{source} was made with {key}={before!r}, not {now!r}. Use the same settings, or "
                "another file. Only max_seconds and target_return may change, and max_episodes "
                "can only rise."
            )
    # A program has no flags, so it is compared with a command by the replay alone.
    if saved.flags and own.flags and saved.flags != own.flags:
        before, now = (
            " ".join(each for each in ours if each not in theirs) or "the defaults"
            for ours, theirs in ((saved.flags, own.flags), (own.flags, saved.flags))
        )
        raise PCIDError(
            f"{source} is of another problem: it was made with {before}, not {now}. {_REMEDY}"
        )


def continues(later: Checkpoint, earlier: Checkpoint) -> bool:
    """Whether `later` is the same exploration as `earlier`, and at least as far."""
    new, old, n = later.known, earlier.known, len(earlier.known.episodes)
    first, other = old.witnesses.first, new.witnesses.first
    return (
        _without_limits(later.settings) == _without_limits(earlier.settings)
        and (new.horizon, new.n_actions) == (old.horizon, old.n_actions)
        and new.started >= old.started
        and np.array_equal(new.episodes.actions[:n], old.episodes.actions)
        and np.array_equal(new.episodes.rewards[:n], old.episodes.rewards)
        and not (first and other and first.difference(other))
    )


def resumed(
    path: _files.PathLike, saved: Checkpoint, reviewer: Reviewer, collector: Collector
) -> Knowledge:
    """Refuses another encoder or another problem. The episodes that show this are not counted."""
    known, kernels = saved.known, reviewer.context.kernels
    if known.featurizer:
        featurizer = npz.with_encoder(known.featurizer, collector.encoder, path)
        known = replace(known, featurizer=featurizer)
    with exclusively(collector.env), _kernels.using(kernels), single_blas_thread():
        if difference := _difference(kernels, collector, known):
            raise PCIDError(
                f"{_source(path)} is of another problem: the seed and actions of its episodes now "
                f"give {difference}. Perhaps an option or the layout differs. {_REMEDY}"
            )
        if not saved.has_cache:
            return reviewer.derived_again(known)
        known = checkpoints.retaught(kernels, known, reviewer.regressor)
    return _under_new_limits(known, saved.settings, reviewer.settings)


def _without_limits(settings: Settings) -> Settings:
    return replace(settings, max_episodes=None, max_seconds=None, target_return=None)


def _under_new_limits(known: Knowledge, before: Settings, now: Settings) -> Knowledge:
    """It goes on if the limit that stopped it has changed."""
    changed = {
        "budget": now.budget(known.horizon) > before.budget(known.horizon),
        "time": now.max_seconds != before.max_seconds,
        "target": now.target_return != before.target_return,
    }
    if changed["target"]:
        known = known.scheduling(target_missed_at=0)
    if not changed.get(known.schedule.ending):
        return known
    return known.scheduling(ending="", checked=False, missed_level=None, past_predicts="")


def _difference(kernels: _kernels.Kernels, collector: Collector, known: Knowledge) -> str:
    """An environment that never repeats itself cannot be known again, and has to be trusted."""
    for witness in known.witnesses.distinct if known.breach != "unrepeatable" else ():
        replayed = collector.replay(kernels, known, witness)
        if difference := witness.difference(replayed):
            # The opening probe showed that batches such as the first did repeat.
            probed = witness is known.witnesses.first and known.measurements.probes
            if probed or not replayed.difference(collector.replay(kernels, known, witness)):
                return difference
    return ""


def _source(path: _files.PathLike) -> str:
    return f"The checkpoint {os.fspath(path)!r}"
