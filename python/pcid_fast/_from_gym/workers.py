"""Copies of a Gymnasium environment, shared out between processes."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection, Pipe
from typing import Any

import cloudpickle
import gymnasium
import numpy as np

from pcid_fast import _checks, _signals
from pcid_fast._from_gym.copies import Env, Outcome
from pcid_fast._from_gym.serving import CLOSING_SECONDS
from pcid_fast._types import Array, Indices

# The terminal sends Ctrl-C to every process, and the fit itself ends its workers.
_PROGRAM = """
import signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
pipe, parent, *sys.path[:] = sys.argv[1:]
from pcid_fast._from_gym.serving import serve
serve(int(pipe), int(parent))
"""


@dataclass(frozen=True)
class _Worker:
    process: "subprocess.Popen[bytes]"
    pipe: Connection


class Workers:
    """The processes start at the first `reset`, and again after any of them has failed.

    They are plain interpreters. So they neither fork, which is unsafe beside threads, nor rerun the
    user's script, and multiprocessing's rules about daemons do not apply to them or their parent.
    They are not loky's, which restarts a worker whose memory grows, and so would lose its copies.
    """

    def __init__(self, make: Callable[[], Env], layout_seed: int | None, count: int) -> None:
        self._make, self._layout_seed, self._count = make, layout_seed, count
        self._workers: list[_Worker] = []

    def make(self, numbers: Indices) -> None:
        self._call("make", numbers)

    def reset(self, numbers: Indices, seeds: Indices) -> Array:
        return self._call("reset", numbers, seeds)[0]

    def step(self, numbers: Indices, actions: Indices) -> Outcome:
        observations, rewards, terminated, truncated = self._call("step", numbers, actions)
        return observations, rewards, terminated, truncated

    def close(self) -> None:
        with _signals.undisturbed():
            workers, self._workers = self._workers, []
            for worker in workers:
                # A forked process may hold the pipe open, so closing it is not enough.
                with contextlib.suppress(OSError), worker.pipe:
                    os.set_blocking(worker.pipe.fileno(), False)
                    worker.pipe.send(None)
            deadline = time.monotonic() + CLOSING_SECONDS
            for worker in workers:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    worker.process.wait(max(deadline - time.monotonic(), 0))
                worker.process.kill()
                worker.process.wait()

    def _start(self) -> None:
        setup = sys.argv, _registrations(), self._pickled_factory(), self._layout_seed
        for _ in range(self._count):
            ours, theirs = Pipe()
            arguments = str(theirs.fileno()), str(os.getpid()), *map(os.fspath, sys.path)
            with theirs, _signals.undisturbed():
                process = subprocess.Popen(
                    [sys.executable, "-c", _PROGRAM, *arguments],
                    stdin=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                )
                self._workers.append(_Worker(process, ours))
        for number in range(self._count):
            self._send(number, setup)

    def _pickled_factory(self) -> bytes:
        try:
            return cloudpickle.dumps(self._make)
        except Exception as error:
            raise _checks.PCIDError(
                f"The environment's factory cannot be sent to workers: {error}. Let it create what "
                "it needs, instead of capturing it, or leave workers unset."
            ) from error

    def _call(self, method: str, numbers: Indices, *values: Indices) -> list[Array]:
        shares = [np.flatnonzero(numbers % self._count == each) for each in range(self._count)]
        busy = [worker for worker, share in enumerate(shares) if len(share)]
        folder = os.getcwd() if method != "step" else None
        try:
            if not self._workers:
                self._start()
            for worker in busy:
                arguments = (each[shares[worker]] for each in (numbers, *values))
                self._send(worker, (method, folder, *arguments))
            answers = list(map(self._answer, busy))
        except BaseException:
            # Answers that are still on their way would be taken for those of the next call.
            self.close()
            raise
        order = np.argsort(np.concatenate(shares))
        return [np.concatenate(column)[order] for column in zip(*answers, strict=True)]

    def _send(self, number: int, message: object) -> None:
        # If it has died, reading from it says so.
        with contextlib.suppress(OSError):
            self._workers[number].pipe.send(message)

    def _answer(self, number: int) -> tuple[Array, ...]:
        worker = self._workers[number]
        try:
            # A process that the environment forked keeps the pipe of a dead worker open.
            while not worker.pipe.poll(CLOSING_SECONDS):
                if worker.process.poll() is not None:
                    raise EOFError
            answer = worker.pipe.recv()
        except (EOFError, OSError):
            self.close()
            raise _checks.PCIDError(
                f"A worker died with exit code {worker.process.returncode}: the environment "
                "crashed, exited or ran out of memory. Leave workers unset to see where."
            ) from None
        if isinstance(answer, str):
            raise _checks.PCIDError(answer)
        return answer


def _registrations() -> dict[str, bytes]:
    """Every id that this process knows, each pickled alone so that an odd one spoils no other."""
    pickles = {}
    for name, specification in gymnasium.registry.items():
        with contextlib.suppress(Exception):
            pickles[name] = cloudpickle.dumps(_portable(specification))
    return pickles


def _portable(specification: Any) -> Any:
    """A worker has another `__main__`, so it needs the class itself, and not its name."""
    entry = specification.entry_point
    if isinstance(entry, str) and entry.startswith("__main__:"):
        return replace(
            specification, entry_point=gymnasium.envs.registration.load_env_creator(entry)
        )
    return specification
