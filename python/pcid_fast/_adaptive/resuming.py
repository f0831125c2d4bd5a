"""Whether a checkpoint is of this exploration, and the state in which it goes on from there."""

import dataclasses
import os
from dataclasses import replace

import numpy as np

from pcid_fast import _files, _kernels
from pcid_fast._adaptive.checkpoints import Checkpoint
from pcid_fast._adaptive.collector import Collector
from pcid_fast._adaptive.history import History
from pcid_fast._adaptive.logs import revised_fully
from pcid_fast._adaptive.settings import Settings, Tools
from pcid_fast._adaptive.state import State
from pcid_fast._checks import PCIDError
from pcid_fast._kernels.blas import single_blas_thread
from pcid_fast._protocol import BatchEnv, checked_sizes, exclusively
from pcid_fast._storage import npz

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
    source, episodes, featurizer = _source(path), saved.history.episodes, saved.history.featurizer
    horizon, shape = (
        episodes.horizon,
        featurizer.shape if featurizer and not featurizer.encoder else None,
    )
    require_same_shape(source, horizon, episodes.n_actions, shape, env)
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
    new, old, n = later.history, earlier.history, len(earlier.history.episodes)
    first, other = old.fingerprints.first, new.fingerprints.first
    return (
        _without_limits(later.settings) == _without_limits(earlier.settings)
        and new.episodes.n_actions == old.episodes.n_actions
        and new.started >= old.started
        and np.array_equal(new.episodes.actions[:n], old.episodes.actions)
        and np.array_equal(new.episodes.rewards[:n], old.episodes.rewards)
        and not (first and other and first.difference(other))
    )


def resumed(path: _files.PathLike, saved: Checkpoint, tools: Tools, collector: Collector) -> State:
    """Refuses another encoder or another problem. The episodes that show this are not counted."""
    history, cache = saved.history, saved.cache
    if history.featurizer:
        featurizer = npz.with_encoder(history.featurizer, collector.encoder, path)
        history = replace(history, featurizer=featurizer)
    with exclusively(collector.env), _kernels.using(tools.kernels), single_blas_thread():
        if difference := _difference(tools.kernels, collector, history):
            raise PCIDError(
                f"{_source(path)} is of another problem: the seed and actions of its episodes now "
                f"give {difference}. Perhaps an option or the layout differs. {_REMEDY}"
            )
        if cache is None:
            # No earlier round had so high a number, so none of their random numbers come again.
            state = State.start(tools, history.unmeasured(), saved.observations)
            state = state.noting(rounds=history.started)
            return revised_fully(tools, state) if len(history.episodes) else state
        perception = cache.perception.with_mixtures(
            lambda each: each.with_regressor(tools.kernels, tools.regressor)
        )
    state = State(history, perception, cache.inference, cache.progress, cache.ending)
    return _under_new_limits(state, saved.settings, tools.settings)


def _without_limits(settings: Settings) -> Settings:
    return replace(settings, max_episodes=None, max_seconds=None, target_return=None)


def _under_new_limits(state: State, before: Settings, now: Settings) -> State:
    """It goes on if the limit that stopped it has changed."""
    changed = {
        "budget": now.budget(state.mdp.horizon) > before.budget(state.mdp.horizon),
        "time": now.max_seconds != before.max_seconds,
        "target": now.target_return != before.target_return,
    }
    if changed["target"]:
        state = state.noting(target_missed_at=0, target_tries=0)
    return (
        replace(state, ending=None) if state.ending and changed.get(state.ending.reason) else state
    )


def _difference(kernels: _kernels.Kernels, collector: Collector, history: History) -> str:
    """An environment that never repeats itself cannot be known again, and has to be trusted."""
    for batch in history.fingerprints.distinct if history.breach != "unrepeatable" else ():
        replayed = collector.replay(kernels, history, batch)
        if difference := batch.difference(replayed):
            # The opening probe showed that batches such as the first did repeat.
            probed = (
                batch is history.fingerprints.first
                and 0 in history.measurements.after - history.logged
            )
            if probed or not replayed.difference(collector.replay(kernels, history, batch)):
                return difference
    return ""


def _source(path: _files.PathLike) -> str:
    return f"The checkpoint {os.fspath(path)!r}"
