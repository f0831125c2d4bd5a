"""A fit that can pause, be saved, and go on."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from pcid_fast import _checks, _files, _kernels, _signals
from pcid_fast._adaptive import checkpoints, clock, endings, logs, resuming
from pcid_fast._adaptive.checkpoints import Checkpoint
from pcid_fast._adaptive.collector import Collector
from pcid_fast._adaptive.loop import next_round
from pcid_fast._adaptive.settings import Settings, Tools
from pcid_fast._adaptive.state import State
from pcid_fast._adaptive.verdict import with_verdict
from pcid_fast._kernels.blas import single_blas_thread
from pcid_fast._model.model import Model
from pcid_fast._model.verdict import warn_of
from pcid_fast._protocol import BatchEnv, EpisodicEnv, exclusively
from pcid_fast._trajectories import Trajectories
from pcid_fast._types import Progress

_CHECKPOINT_SECONDS = 2.0
_CHECKPOINT_COST = 0.05
"""The share of the time that saving may take, which makes large checkpoints rarer."""


class Exploration:
    """An adaptive fit in progress. Get one from `AdaptivePCID.start`, or from `pcid_fast.resume`.

    An error, Ctrl-C or SIGTERM during `run` loses only the batch in progress, which the next `run`
    repeats.
    """

    def __init__(
        self,
        settings: Settings,
        regressor: Any,
        threads: int | None,
        collector: Collector,
        state: State,
    ) -> None:
        self._settings, self._regressor, self._threads = settings, regressor, threads
        self._kernels = _kernels.select(settings.backend, threads)
        self._collector, self._state = collector, state
        self._flags: tuple[str, ...] = ()
        self._own_file: tuple[int, ...] | None = None
        """The stamp of the last checkpoint that it wrote or read, which it need not read again."""

    @property
    def finished(self) -> bool:
        """Whether it has nothing left to do within its limits."""
        return self._state.ending is not None

    @property
    def episodes(self) -> int:
        """Those of the batches that are complete."""
        return self._state.history.started

    @property
    def trajectories(self) -> Trajectories:
        """The episodes whose observations are all still kept, as the encoder gave them if any."""
        return logs.kept_trajectories(self._state, self._collector.env)

    def run(
        self,
        episodes: int | None = None,
        *,
        progress: Progress | None = None,
        checkpoint: _files.PathLike | None = None,
    ) -> Model:
        """Explores to the end, and returns a new model of all that is known.

        Args:
            episodes: Pauses between batches, once this many more have started. With 0 it starts
                none. Pausing never changes what follows.
            progress: Called now and then as `progress(level, episodes)`, with the level up to which
                the states seem to be known.
            checkpoint: Is saved to now and then, and whenever this call ends. If it holds this
                exploration at a later point, the run goes on from there. Any other is refused.
        """
        more = _checks.optional_integer("episodes", episodes, 0)
        with single_blas_thread():
            self._explore(more, progress, checkpoint)
            model = self._model()
        if self.finished:
            warn_of(model.verdict)
        return model

    def _explore(
        self, more: int | None, progress: Progress | None, checkpoint: _files.PathLike | None
    ) -> None:
        with (
            _signals.sigterm_as_ctrl_c(),
            exclusively(self._collector.env),
            self._saving_to(checkpoint) as save_if_due,
            _kernels.using(self._kernels),
            self._collector.clock.running(),
        ):
            pause = np.inf if more is None else self.episodes + more
            while not self.finished and (self.episodes < pause or (more and not self._has_model)):
                self._advance(progress)
                save_if_due()

    def save(self, path: _files.PathLike) -> None:
        """Writes a checkpoint for `pcid_fast.resume`. If that fails, an older one stays whole.

        A model at `path`, or a checkpoint that this one does not hold, is renamed with a warning.
        """
        with self._claim(path), _signals.undisturbed():
            checkpoints.save(path, self._checkpoint, self._contains(path))
            self._own_file = _stamp(path)

    def __repr__(self) -> str:
        state = "finished" if self.finished else "paused"
        return f"<Exploration, {state} after {self.episodes:,} episodes>"

    def __str__(self) -> str:
        """How far it has got, in one line. It may be asked for during `run`."""
        state, settings, seconds = self._state, self._settings, self._collector.clock.seconds
        budget = f" of {settings.max_episodes:,}" if settings.max_episodes else ""
        limit = f" of {settings.max_seconds:g}" if settings.max_seconds else ""
        spent = f"{self.episodes:,}{budget} episodes, {seconds:.0f}{limit} s"
        if not self._has_model:
            return spent
        states = state.inference.current.n_found
        best = np.append(state.history.episodes.returns, state.history.measured).max()
        target = "" if settings.target_return is None else f" (target {settings.target_return:g})"
        return f"{spent}: {states:,} state{'s' * (states > 1)}, best return {best:.3g}{target}"

    @property
    def _has_model(self) -> bool:
        return len(self._state.history.episodes) > 0

    @property
    def _checkpoint(self) -> Checkpoint:
        return Checkpoint.of(
            self._settings, self._state, self._flags, self._collector.clock.seconds
        )

    def _claim(self, path: _files.PathLike) -> AbstractContextManager[None]:
        refusal = (
            f"Another run is using the checkpoint {os.fspath(path)!r}. "
            "Wait for it, or give each run its own file."
        )
        return _files.claimed(path, self, refusal)

    def _contains(self, path: _files.PathLike) -> bool:
        with suppress(OSError, _checks.PCIDError):
            return _stamp(path) == self._own_file or resuming.continues(
                self._checkpoint, checkpoints.load(path)
            )
        return False

    def _catch_up(self, path: _files.PathLike) -> None:
        """Goes on from the file if it is further, and refuses it unless one contains the other."""
        with self._claim(path), _files.explaining("read", path):
            if not _files.holds_anything(path) or (stamp := _stamp(path)) == self._own_file:
                return
            saved, own = _loaded(path, self._collector.env), self._checkpoint
        resuming.require_same_setup(path, saved, own, self._collector.env)
        if resuming.continues(saved, own):
            self._adopt(path, saved, stamp)
            state = "which had finished" if self.finished else "which was paused"
            _checks.logger.warning(
                f"Resumed from {os.fspath(path)!r}, {state} after {self.episodes:,} episodes."
            )
        elif not resuming.continues(own, saved):
            raise _checks.PCIDError(
                f"The checkpoint {os.fspath(path)!r} holds another exploration, whose episodes "
                "differ from this one's. Open it with pcid_fast.resume, or use another file."
            )

    def _adopt(self, path: _files.PathLike, saved: Checkpoint, stamp: tuple[int, ...]) -> None:
        self._state = resuming.resumed(path, saved, self._tools(0), self._collector)
        self._flags, self._own_file = self._flags or saved.flags, stamp
        self._collector.samplers.clear()
        self._collector.clock.set(saved.seconds)

    @contextmanager
    def _saving_to(self, path: _files.PathLike | None) -> Iterator[Callable[[], None]]:
        """Gives a function that saves if that is due, and saves once more at the end."""
        if path is None:
            yield lambda: None
            return
        _files.require_writable(path)
        # The environment may change the current folder.
        absolute, saved, due, failing = os.path.abspath(path), self._state, 0.0, False

        def save() -> None:
            nonlocal saved, due, failing
            began = time.monotonic()
            try:
                self.save(absolute)
                saved, failing = self._state, False
            except (OSError, MemoryError) as error:
                was_failing, failing = failing, True
                if not was_failing:
                    _warn_of_unsaved(path, error)
            due = began + max((time.monotonic() - began) / _CHECKPOINT_COST, _CHECKPOINT_SECONDS)

        with self._claim(path):
            self._catch_up(path)
            saved = self._state
            try:
                yield lambda: save() if time.monotonic() >= due else None
            finally:
                if self._state is not saved:
                    save()

    def _advance(self, progress: Progress | None) -> None:
        def report() -> None:
            if progress:
                state = self._state
                complete = state.ending and state.ending.reason == "done"
                progress(state.mdp.horizon if complete else state.progress.level, self.episodes)

        collector, tools = self._collector, self._tools(self._state.progress.rounds, report)
        collector.samplers.clear()
        try:
            with collector.clock.until(clock.LEARNING):
                collector.clock.check()
                state = next_round(tools, collector, self._state)
        except clock.OutOfTime:
            state = endings.out_of_time(tools, collector, self._state)
        steps = state.history.steps_taken + sum(each.steps for each in collector.samplers)
        state = replace(state, history=replace(state.history, steps_taken=steps))
        # One assignment, so whatever interrupts a round leaves the last one whole.
        self._state, collector.samplers = state.noting(rounds=state.progress.rounds + 1), []
        report()

    def _tools(self, number: int, tick: Callable[[], object] = lambda: None) -> Tools:
        kernels = self._collector.clock.watching(self._kernels)
        return Tools.of_round(number, kernels, self._settings, self._regressor, tick)

    def _model(self) -> Model:
        if not self._has_model:
            raise _checks.PCIDError("No batch of episodes has finished, so there is no model yet.")
        with single_blas_thread():
            parts = with_verdict(self._tools(self._state.progress.rounds), self._state)
        for cut_short in self._collector.samplers:
            # Episodes of a round that was interrupted taught nothing, but they were started.
            returns, last = np.append(parts.returns, cut_short.returns), parts.diagnostics[-1]
            last = replace(last, episodes=last.episodes + cut_short.episodes)
            steps, diagnostics = parts.steps + cut_short.steps, (*parts.diagnostics[:-1], last)
            parts = replace(parts, returns=returns, steps=steps, diagnostics=diagnostics)
        return Model(parts.named_by(self._collector.env), self._settings.backend, self._threads)


def reopened(
    path: _files.PathLike, env: BatchEnv, start: Callable[[Settings], Exploration]
) -> Exploration:
    """The exploration that `start` makes of a checkpoint's settings, gone on from that file."""
    stamp, saved = _stamp(path), _loaded(path, env)
    exploration = start(saved.settings)
    resuming.require_same_setup(path, saved, exploration._checkpoint, env)
    exploration._adopt(path, saved, stamp)
    return exploration


def _loaded(path: _files.PathLike, env: BatchEnv) -> Checkpoint:
    return checkpoints.load(path, env.filler if isinstance(env, EpisodicEnv) else None)


def _stamp(path: _files.PathLike) -> tuple[int, ...]:
    status = os.stat(path)
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def _warn_of_unsaved(path: _files.PathLike, error: Exception) -> None:
    cause = getattr(error, "strerror", None) or repr(error)
    _checks.warn(
        f"The checkpoint {os.fspath(path)!r} could not be written: {cause}. The fit goes on and "
        "tries again later. Until that succeeds, the file is as it was.",
        _checks.FileWarning,
    )
