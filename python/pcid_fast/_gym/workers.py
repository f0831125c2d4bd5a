"""Copies of a Gymnasium environment, shared out between processes."""

import contextlib
import os
import signal
import time
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector.utils import CloudpickleWrapper

from pcid_fast import _checks
from pcid_fast._gym.copies import Copies, Env, Outcome
from pcid_fast._types import Array, Indices

_CLOSING_SECONDS = 5.0
_AWAKE_SECONDS = 0.005
"""Longer than the gap between two steps. Workers that sleep are often woken on one core."""


class Workers:
    """The processes start at the first `reset`, and again after any of them has failed."""

    def __init__(self, make: Callable[[], Env], layout_seed: int | None, count: int) -> None:
        self._arguments, self._count = (CloudpickleWrapper(make), layout_seed), count
        self._pipes: list[Any] = []
        self._processes: list[Any] = []

    def reset(self, numbers: Indices, seeds: Indices) -> Array:
        return self._call("reset", numbers, seeds)[0]

    def step(self, numbers: Indices, actions: Indices) -> Outcome:
        observations, rewards, ended = self._call("step", numbers, actions)
        return observations, rewards, ended

    def close(self) -> None:
        while self._pipes:
            self._pipes.pop().close()
        while self._processes:
            process = self._processes.pop()
            process.join(_CLOSING_SECONDS)
            if process.is_alive():
                process.terminate()
                process.join()

    def _start(self) -> None:
        # These processes neither fork, which is unsafe beside threads, nor rerun the user's script.
        context = _checks.optional_module("loky.backend", "workers").get_context("loky")
        for _ in range(self._count):
            ours, theirs = context.Pipe()
            self._pipes.append(ours)
            with theirs:
                process = context.Process(
                    target=_serve, args=(theirs, *self._arguments), daemon=True
                )
                process.start()
            self._processes.append(process)

    def _call(self, method: str, numbers: Indices, values: Indices) -> list[Array]:
        shares = [np.flatnonzero(numbers % self._count == each) for each in range(self._count)]
        busy = [worker for worker, share in enumerate(shares) if len(share)]
        try:
            if not self._pipes:
                self._start()
            for worker in busy:
                # If it has died, reading from it says so.
                with contextlib.suppress(OSError):
                    self._pipes[worker].send(
                        (method, numbers[shares[worker]], values[shares[worker]])
                    )
            answers = list(map(self._answer, busy))
        except BaseException:
            # Answers that are still on their way would be taken for those of the next call.
            self.close()
            raise
        order = np.argsort(np.concatenate(shares))
        return [np.concatenate(column)[order] for column in zip(*answers, strict=True)]

    def _answer(self, worker: int) -> tuple[Array, ...]:
        try:
            answer = self._pipes[worker].recv()
        except (EOFError, OSError):
            self._processes[worker].join(_CLOSING_SECONDS)
            raise _checks.PCIDError(
                f"A worker died with exit code {self._processes[worker].exitcode}: the environment "
                "crashed, exited or ran out of memory. Leave workers unset to see where."
            ) from None
        if isinstance(answer, str):
            raise _checks.PCIDError(answer)
        return answer


def _serve(pipe: Any, make: Callable[[], Env], layout_seed: int | None) -> None:
    """Answers until the pipe is closed, which also happens if the fit is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with contextlib.ExitStack() as stack, contextlib.suppress(EOFError, OSError):
        copies = None
        while True:
            awake_until = time.monotonic() + _AWAKE_SECONDS
            while not pipe.poll() and time.monotonic() < awake_until:
                os.sched_yield()
            method, *arguments = pipe.recv()
            try:
                if copies is None:
                    copies = stack.enter_context(contextlib.closing(Copies(make, layout_seed)))
                answer = getattr(copies, method)(*arguments)
            except _checks.ExplainedError as error:
                answer = str(error)
            except Exception as error:
                answer = f"The environment raised {error!r} in a worker.\n{traceback.format_exc()}"
            pipe.send((answer,) if isinstance(answer, np.ndarray) else answer)
