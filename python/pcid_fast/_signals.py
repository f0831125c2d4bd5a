"""SIGTERM as Ctrl-C, and stretches that neither may cut short."""

import ctypes
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NoReturn

_SIGACTION_BYTES = 512
"""More than `struct sigaction` takes on any system."""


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
    """A program's own handler is left in place, also one in C, such as faulthandler's."""
    with ExitStack() as stack:
        if _gets_signals() and not ctypes.pythonapi.PyOS_getsig(signal.SIGTERM):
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
                if callable(signal.getsignal(number)):
                    stack.enter_context(_handling(number, lambda got, _: received.append(got)))
            yield
    finally:
        if received:
            signal.raise_signal(received[0])


@contextmanager
def _handling(number: int, handler: Callable[[int, object], None]) -> Iterator[None]:
    """Python does not know of a handler that C code has put before its own, so both are saved."""
    sigaction, saved = ctypes.CDLL(None).sigaction, ctypes.create_string_buffer(_SIGACTION_BYTES)
    sigaction(number, None, saved)
    usual = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, usual)
        sigaction(number, saved, None)
