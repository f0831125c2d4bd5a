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
from pcid_fast._adaptive.checking import judged_parts
from pcid_fast._adaptive.checkpoints import Checkpoint
from pcid_fast._adaptive.collector import Collector
from pcid_fast._adaptive.knowledge import Knowledge
from pcid_fast._adaptive.review import Reviewer
from pcid_fast._adaptive.rounds import next_round
from pcid_fast._adaptive.settings import Settings
from pcid_fast._kernels.blas import single_blas_thread
from pcid_fast._model.model import Model
from pcid_fast._model.verdict import warn_of
from pcid_fast._protocol import exclusively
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
        known: Knowledge,
    ) -> None:
        self._settings, self._regressor, self._threads = settings, regressor, threads
        self._kernels = _kernels.select(settings.backend, threads)
        self._collector, self._known = collector, known
        self._flags: tuple[str, ...] = ()
        self._own_file: tuple[int, ...] | None = None
        """The stamp of the last checkpoint that it wrote or read, which it need not read again."""

    @property
    def finished(self) -> bool:
        """Whether it has nothing left to do within its limits."""
        return bool(self._known.schedule.ending)

    @property
    def episodes(self) -> int:
        """Those of the batches that are complete."""
        return self._known.started

    @property
    def trajectories(self) -> Trajectories:
        """The episodes whose observations are all still kept, as the encoder gave them if any."""
        return logs.kept_trajectories(self._known, self._collector.env)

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
        with (
            _signals.sigterm_as_ctrl_c(),
            exclusively(self._collector.env),
            self._saving_to(checkpoint) as save_if_due,
            _kernels.using(self._kernels),
            single_blas_thread(),
            self._collector.clock.running(),
        ):
            pause = np.inf if more is None else self.episodes + more
            while not self.finished and (self.episodes < pause or (more and not self._has_model)):
                self._advance(progress)
                save_if_due()
        model = self._model()
        if self.finished:
            warn_of(model.verdict)
        return model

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
        known, settings, seconds = self._known, self._settings, self._collector.clock.seconds
        budget = f" of {settings.max_episodes:,}" if settings.max_episodes else ""
        limit = f" of {settings.max_seconds:g}" if settings.max_seconds else ""
        spent = f"{self.episodes:,}{budget} episodes, {seconds:.0f}{limit} s"
        if not self._has_model:
            return spent
        states = len(known.memory.machine) if known.memory else max(known.n_states)
        best = np.append(known.episodes.returns, known.measured).max()
        target = "" if settings.target_return is None else f" (target {settings.target_return:g})"
        return f"{spent}: {states:,} state{'s' * (states > 1)}, best return {best:.3g}{target}"

    @property
    def _has_model(self) -> bool:
        return len(self._known.episodes) > 0

    @property
    def _checkpoint(self) -> Checkpoint:
        return Checkpoint(self._settings, self._known, self._flags, self._collector.clock.seconds)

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
            saved, own = checkpoints.load(path), self._checkpoint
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
        reviewer = self._reviewer(saved.known, lambda: None)
        self._known = resuming.resumed(path, saved, reviewer, self._collector)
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
        absolute, saved, due, failing = os.path.abspath(path), self._known, 0.0, False

        def save() -> None:
            nonlocal saved, due, failing
            began = time.monotonic()
            try:
                self.save(absolute)
                saved, failing = self._known, False
            except (OSError, MemoryError) as error:
                was_failing, failing = failing, True
                if not was_failing:
                    _warn_of_unsaved(path, error)
            due = began + max((time.monotonic() - began) / _CHECKPOINT_COST, _CHECKPOINT_SECONDS)

        with self._claim(path):
            self._catch_up(path)
            saved = self._known
            try:
                yield lambda: save() if time.monotonic() >= due else None
            finally:
                if self._known is not saved:
                    save()

    def _advance(self, progress: Progress | None) -> None:
        def report() -> None:
            if progress:
                progress(self._known.schedule.level, self.episodes)

        collector, reviewer = self._collector, self._reviewer(self._known, report)
        collector.samplers.clear()
        try:
            with collector.clock.until(clock.LEARNING):
                collector.clock.check()
                known = next_round(reviewer, collector, self._known)
        except clock.OutOfTime:
            known = endings.out_of_time(reviewer, collector, self._known)
        steps = sum(each.steps for each in collector.samplers)
        # One assignment, so whatever interrupts a round leaves the last one whole.
        self._known, collector.samplers = replace(known, steps_taken=known.steps_taken + steps), []
        report()

    def _reviewer(self, known: Knowledge, tick: Callable[[], object]) -> Reviewer:
        tools = self._regressor, self._threads, tick, self._collector.clock
        return Reviewer.of_round(known.schedule.rounds, self._settings, *tools)

    def _model(self) -> Model:
        if not self._has_model:
            raise _checks.PCIDError("No batch of episodes has finished, so there is no model yet.")
        with single_blas_thread():
            context = self._reviewer(self._known, lambda: None).context
            parts = judged_parts(context, self._settings, self._known)
        for cut_short in self._collector.samplers:
            # Episodes of a round that was interrupted taught nothing, but they were started.
            returns, last = np.append(parts.returns, cut_short.returns), parts.diagnostics[-1]
            last = replace(last, episodes=last.episodes + cut_short.episodes)
            steps, diagnostics = parts.steps + cut_short.steps, (*parts.diagnostics[:-1], last)
            parts = replace(parts, returns=returns, steps=steps, diagnostics=diagnostics)
        return Model(parts, self._settings.backend, self._threads)


def reopened(path: _files.PathLike, start: Callable[[Settings], Exploration]) -> Exploration:
    """The exploration that `start` makes of a checkpoint's settings, gone on from that file."""
    stamp, saved = _stamp(path), checkpoints.load(path)
    exploration = start(saved.settings)
    resuming.require_same_setup(path, saved, exploration._checkpoint, exploration._collector.env)
    exploration._adopt(path, saved, stamp)
    return exploration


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
