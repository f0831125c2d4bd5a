"""SIGTERM as Ctrl-C, and stretches that neither may cut short."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NoReturn


class Terminated(SystemExit, KeyboardInterrupt):
    """Is caught as Ctrl-C is. Uncaught, it ends Python quietly, with the status of SIGTERM."""


def _terminate(number: int, _: object) -> NoReturn:
    raise Terminated(128 + number)


def _restore_default() -> None:
    if signal.getsignal(signal.SIGTERM) is _terminate:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


# A process that an environment forks must still end when its parent terminates it.
os.register_at_fork(after_in_child=_restore_default)


def _gets_signals() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextmanager
def sigterm_as_ctrl_c() -> Iterator[None]:
    """A program's own handler is left in place."""
    with ExitStack() as stack:
        if _gets_signals() and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            stack.callback(_restore_default)
            signal.signal(signal.SIGTERM, _terminate)
        yield


@contextmanager
def undisturbed() -> Iterator[None]:
    """Ctrl-C and SIGTERM take effect only at the end. Schedulers and people often send two."""
    received: list[int] = []
    try:
        with ExitStack() as stack:
            for number in (signal.SIGINT, signal.SIGTERM) if _gets_signals() else ():
                if callable(handler := signal.getsignal(number)):
                    stack.callback(signal.signal, number, handler)
                    signal.signal(number, lambda number, _: received.append(number))
            yield
    finally:
        if received:
            signal.raise_signal(received[0])
