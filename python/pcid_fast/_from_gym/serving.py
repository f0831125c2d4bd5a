"""What a worker process does: it steps its copies for as long as the fit that started it lives."""

import contextlib
import os
import pickle
import sys
import threading
import time
import traceback
import warnings
from multiprocessing.connection import Connection

import gymnasium
import numpy as np

from pcid_fast import _checks
from pcid_fast._from_gym.copies import Copies

CLOSING_SECONDS = 3.0
"""For a worker to close its copies. A scheduler kills a job some tens of seconds after SIGTERM."""
_AWAKE_SECONDS = 0.005
"""Longer than the gap between two steps. Workers that sleep are often woken on one core."""
_WATCH_SECONDS = 0.25


def serve(descriptor: int, parent: int) -> None:
    """Answers until it is sent None, or the pipe is closed."""
    os.set_inheritable(descriptor, False)
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    pipe, copies = Connection(descriptor), None
    with contextlib.ExitStack() as stack, contextlib.suppress(EOFError, OSError):
        if not (setup := pipe.recv()):
            return
        sys.argv, registrations, factory, layout_seed = setup
        _register(registrations)
        while request := _next_request(pipe):
            method, folder, *arguments = request
            try:
                if folder:
                    os.chdir(folder)
                if copies is None:
                    copies = Copies(pickle.loads(factory), layout_seed)
                    stack.callback(copies.close)
                answer = getattr(copies, method)(*arguments)
            except _checks.ExplainedError as error:
                answer = str(error)
            except Exception as error:
                answer = f"The environment raised {error!r} in a worker.\n{traceback.format_exc()}"
            pipe.send((answer,) if isinstance(answer, np.ndarray) else answer or ())


def _next_request(pipe: Connection) -> tuple[str, ...] | None:
    awake_until = time.monotonic() + _AWAKE_SECONDS
    while not pipe.poll() and time.monotonic() < awake_until:
        os.sched_yield()
    return pipe.recv()


def _register(registrations: dict[str, bytes]) -> None:
    # Making an environment imports its package, which registers the same ids again.
    warnings.filterwarnings("ignore", ".*Overriding environment")
    for name, specification in registrations.items():
        if name not in gymnasium.registry:
            with contextlib.suppress(Exception):
                gymnasium.registry[name] = pickle.loads(specification)


def _end_with(parent: int) -> None:
    """A worker that has stalled would never notice that the fit was killed."""
    while os.getppid() == parent:
        time.sleep(_WATCH_SECONDS)
    time.sleep(CLOSING_SECONDS)
    os._exit(1)
