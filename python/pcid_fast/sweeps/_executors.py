"""Where a sweep's runs are carried out."""

import signal
from concurrent.futures import BrokenExecutor, Executor
from contextlib import ExitStack

from pcid_fast import _checks, _kernels

_CONNECT_SECONDS = 4
_REMOTE_IN_FLIGHT = 512
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Workers(ExitStack):
    """An executor, how many runs to give it at once, and how to replace it when it breaks."""

    def __init__(self, executor: Executor | None, jobs: int | None, scheduler: str | None) -> None:
        super().__init__()
        if sum(each is not None for each in (executor, jobs, scheduler)) > 1:
            raise _checks.PCIDError("Give only one of executor, jobs and scheduler.")
        self._jobs = _checks.optional_integer("jobs", jobs, 1, 1024) or _kernels.allowed_cores()
        if client_executor := getattr(executor, "get_executor", None):
            executor = client_executor(pure=False)
        self._executor, self._scheduler = executor, scheduler
        self.in_flight = _REMOTE_IN_FLIGHT if executor or scheduler else 2 * self._jobs

    @property
    def executor(self) -> Executor:
        if self._executor is None:
            self._executor = self._connect() if self._scheduler else self._start_processes()
        return self._executor

    def worker_died(self, error: BaseException) -> bool:
        # Dask is optional, so its exception is known by name.
        return isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker"

    def recover(self) -> None:
        """Dask restarts its own workers. A broken pool gives way to new local processes."""
        if self._scheduler is None and type(self._executor).__name__ != "ClientExecutor":
            self.close()
            self._executor, self.in_flight = None, 2 * self._jobs

    def _start_processes(self) -> Executor:
        loky = _checks.optional_module("loky", "A sweep")
        # The timeout ends workers whose sweep was killed.
        pool = loky.ProcessPoolExecutor(
            self._jobs, timeout=15, env=_ONE_THREAD, initializer=_ignore_ctrl_c
        )
        self.callback(pool.shutdown, kill_workers=True)
        return pool

    def _connect(self) -> Executor:
        distributed = _checks.optional_module("distributed", "--scheduler")
        try:
            client = distributed.Client(
                self._scheduler, timeout=_CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise _checks.PCIDError(
                f"Cannot reach a Dask scheduler at {self._scheduler!r}: {error}. "
                "Start one with `dask scheduler`, and give the address that it prints."
            ) from None
        self.enter_context(client)
        if not client.nthreads():
            _checks.logger.warning(
                "The scheduler has no workers yet. Waiting for `dask worker %s`.", self._scheduler
            )
        return client.get_executor(pure=False)


def _ignore_ctrl_c() -> None:
    """The terminal signals every process, and the sweep itself ends its workers."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
