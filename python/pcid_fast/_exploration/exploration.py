"""A fit that can pause, be saved, and go on."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from pcid_fast import _checks, _files, _kernels
from pcid_fast._exploration import checkpoints, logs
from pcid_fast._exploration.collector import Collector
from pcid_fast._exploration.judging import judged_parts
from pcid_fast._exploration.knowledge import Knowledge
from pcid_fast._exploration.review import Reviewer
from pcid_fast._exploration.rounds import next_round
from pcid_fast._exploration.settings import Settings
from pcid_fast._kernels.blas import single_blas_thread
from pcid_fast._learners.learner import Progress
from pcid_fast._model.model import Model
from pcid_fast._model.verdict import warn_of
from pcid_fast._protocol import exclusively
from pcid_fast._trajectories import Trajectories

_CHECKPOINT_SECONDS = 2.0
_CHECKPOINT_COST = 0.05
"""The share of the time that saving may take, which makes large checkpoints rarer."""


class Exploration:
    """An adaptive fit in progress. Get one from `AdaptivePCID.start`, or from `pcid_fast.resume`.

    An error or Ctrl-C during `run` loses only the batch in progress, which the next `run` repeats.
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

    @property
    def finished(self) -> bool:
        """Whether it has nothing left to do within `max_episodes`."""
        return bool(self._known.schedule.ending)

    @property
    def episodes(self) -> int:
        """Those of the batches that are complete."""
        return self._known.episodes

    @property
    def trajectories(self) -> Trajectories:
        """The episodes whose observations are all still kept, as the encoder gave them if any."""
        return logs.kept_trajectories(self._known)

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
            checkpoint: Is saved to now and then, and whenever this call ends.
        """
        more = _checks.optional_integer("episodes", episodes, 0)
        pause = np.inf if more is None else self.episodes + more
        if checkpoint is not None:
            _files.require_writable(checkpoint)
        saved, due = self._known, 0.0
        try:
            with (
                exclusively(self._collector.env),
                _kernels.using(self._kernels),
                single_blas_thread(),
            ):
                while not self.finished and (
                    self.episodes < pause or (more and not self._has_model)
                ):
                    self._advance(progress)
                    if checkpoint is not None and (began := time.monotonic()) >= due:
                        self.save(checkpoint)
                        wait = (time.monotonic() - began) / _CHECKPOINT_COST
                        saved, due = self._known, began + max(wait, _CHECKPOINT_SECONDS)
        finally:
            if checkpoint is not None and self._known is not saved:
                self.save(checkpoint)
        model = self._model()
        if self.finished:
            warn_of(model.verdict)
        return model

    def save(self, path: _files.PathLike) -> None:
        """Writes a checkpoint for `pcid_fast.resume`. If that fails, an older one stays whole."""
        checkpoints.save(path, self._settings, self._known)

    def __repr__(self) -> str:
        state = "finished" if self.finished else "paused"
        return f"<Exploration, {state} after {self.episodes:,} episodes>"

    @property
    def _has_model(self) -> bool:
        return self._known.store.episodes > 0

    def _advance(self, progress: Progress | None) -> None:
        def report() -> None:
            if progress:
                progress(self._known.schedule.level, self.episodes)

        # One assignment, so whatever interrupts a round leaves the last one whole.
        self._known = next_round(self._reviewer(report), self._collector, self._known)
        self._collector.sampler = None
        report()

    def _reviewer(self, tick: Callable[[], object]) -> Reviewer:
        number = self._known.schedule.batches
        return Reviewer.of_round(number, self._settings, self._regressor, self._threads, tick)

    def _model(self) -> Model:
        if not self._has_model:
            raise _checks.PCIDError("No batch of episodes has finished, so there is no model yet.")
        with single_blas_thread():
            parts = judged_parts(self._reviewer(lambda: None).context, self._settings, self._known)
        if cut_short := self._collector.sampler:
            # Episodes of a batch that was interrupted taught nothing, but they were started.
            returns, last = np.append(parts.returns, cut_short.returns), parts.diagnostics[-1]
            last = replace(last, episodes=last.episodes + cut_short.episodes)
            steps, diagnostics = parts.steps + cut_short.steps, (*parts.diagnostics[:-1], last)
            parts = replace(parts, returns=returns, steps=steps, diagnostics=diagnostics)
        return Model(parts, self._settings.backend, self._threads)
