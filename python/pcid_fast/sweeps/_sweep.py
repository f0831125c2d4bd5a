"""Runs what a sweep's folder lacks."""

import os
import signal
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import closing
from typing import Any

from pcid_fast import _checks, _files, _signals
from pcid_fast._experiments.environments import require_findable
from pcid_fast._experiments.settings import BUILT_IN_ENVS, Settings, key_of
from pcid_fast._experiments.trial import Record, Trial, make_record
from pcid_fast.sweeps._executors import Workers
from pcid_fast.sweeps._grid import expand, read_grid
from pcid_fast.sweeps._results import Results, open_results

SweepProgress = Callable[[int, int], object]


def run_sweep(
    grid: _files.PathLike | Mapping[str, Any],
    out: _files.PathLike,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    executor: Executor | None = None,
    retry_failed: bool = False,
    progress: SweepProgress | None = None,
) -> list[Record]:
    """Runs every combination that `out` lacks, and returns all the grid's records in its order.

    A run that raises or kills its worker gets a record whose `status` is "failed".

    Args:
        grid: A TOML file, or a dictionary of the same. A list is an axis.
        out: The folder of `results.jsonl`.
        jobs: The number of local processes. By default, one for each core.
        scheduler: The address of a Dask scheduler to use instead.
        executor: Any `concurrent.futures.Executor`, or a Dask `Client`, to use instead. It is not
            shut down. If a run breaks it, the sweep finishes on local processes.
        retry_failed: Runs again what failed before.
        progress: Called as `progress(done, total)`, counting only the runs that were missing.
    """
    runs = runs_of(grid, local=scheduler is None)
    with _signals.sigterm_as_ctrl_c(), Workers(executor, jobs, scheduler) as workers:
        if scheduler is None:
            _require_known_to_workers(runs, workers)
        with open_results(out) as results:
            return complete_runs(runs, results, workers, retry_failed, progress)


def _require_known_to_workers(runs: list[Settings], workers: Workers) -> None:
    """A worker does not run the calling script, so it lacks whatever that defined or registered."""
    for name, run in {run["env"]: run for run in runs if run["env"] not in BUILT_IN_ENVS}.items():
        try:
            workers.executor.submit(require_findable, run).result()
        except _checks.ExplainedError as error:
            raise _checks.PCIDError(
                f"{name} is known here, but not in the sweep's workers, which do not run the "
                "calling script. Move it to a module, and name it as gym:module:ID or "
                "module:factory."
            ) from error
        except BrokenExecutor:
            workers.recover()


def runs_of(grid: _files.PathLike | Mapping[str, Any], local: bool) -> list[Settings]:
    runs = expand(read_grid(grid) if isinstance(grid, str | os.PathLike) else grid)
    distinct = {(run["env"], run["horizon"], repr(run["env_option"])): run for run in runs}
    # A cluster's workers may have modules that this machine lacks.
    for settings in distinct.values() if local else ():
        require_findable(settings)
    return runs


def complete_runs(
    runs: Sequence[Settings],
    results: Results,
    workers: Workers,
    retry_failed: bool = False,
    progress: SweepProgress | None = None,
) -> list[Record]:
    keys = list(map(key_of, runs))
    results.forget_outdated(keys)
    if retry_failed:
        results.forget_failures(keys)
    missing = {key: run for key, run in zip(keys, runs, strict=True) if key not in results.records}
    report = progress or (lambda *_: None)
    report(0, len(missing))
    # In the order of their keys, long and short runs are mixed, so the pace predicts the rest.
    waiting = deque(missing[key] for key in sorted(missing))
    for done, record in enumerate(_carry_out(waiting, workers), 1):
        results.append(record)
        report(done, len(missing))
    return [results.records[key] for key in keys]


def _carry_out(waiting: deque[Settings], workers: Workers) -> Iterator[Record]:
    """A dying worker fails every run in flight, so each of those is then tried on its own."""
    while waiting:
        suspects: list[Settings] = []
        yield from _until_a_worker_dies(waiting, workers, suspects)
        for settings in suspects:
            guilty: list[Settings] = []
            yield from _until_a_worker_dies(deque([settings]), workers, guilty)
            if guilty:
                yield make_record(
                    settings, "Its worker died: it crashed, exited or ran out of memory."
                )


def _until_a_worker_dies(
    waiting: deque[Settings], workers: Workers, suspects: list[Settings]
) -> Iterator[Record]:
    running: dict[Future[Record], Settings] = {}
    try:
        while running or (waiting and not suspects):
            while waiting and not suspects and len(running) < workers.in_flight:
                settings = waiting.popleft()
                try:
                    running[workers.executor.submit(_run, settings)] = settings
                except BrokenExecutor:
                    suspects.append(settings)
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                settings = running.pop(future)
                error = "it was cancelled" if future.cancelled() else future.exception()
                if error is None:
                    yield future.result()
                elif isinstance(error, BaseException) and workers.worker_died(error):
                    suspects.append(settings)
                else:
                    raise _checks.PCIDError(
                        f"The executor could not carry out a run: {error!r}. "
                        "What has finished is kept, so run the sweep again to resume."
                    )
    finally:
        for future in running:
            future.cancel()
    if suspects:
        workers.recover()


def _run(settings: Settings) -> Record:
    try:
        with closing(Trial(settings, default_threads=1)) as trial:
            return trial.judge(*trial.learn())
    except _checks.ExplainedError as error:
        return make_record(settings, str(error))
    except _signals.Terminated:
        # The run is not at fault, so its worker dies as it would have, and leaves no record.
        signal.raise_signal(signal.SIGTERM)
        raise
    except (Exception, SystemExit):
        return make_record(settings, traceback.format_exc())
