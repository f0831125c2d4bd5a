"""BLAS threads would compete with ours, and would make rounding depend on the core count."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import ThreadpoolController

_VARIABLES = "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS"

_lock = threading.Lock()
_holders: list[ExitStack] = []


@contextmanager
def single_blas_thread() -> Iterator[None]:
    """The limit is global to the process, so the last of several concurrent fits restores it."""
    with _lock:
        if not _holders:
            (limit := ExitStack()).enter_context(_limited())
        _holders.append(_holders[0] if _holders else limit)
    try:
        yield
    finally:
        with _lock:
            limit = _holders.pop()
            if not _holders:
                limit.close()


@contextmanager
def _limited() -> Iterator[None]:
    """A BLAS that a user's code loads meanwhile reads the variables, and later gets the usual."""
    loaded = ThreadpoolController().select(user_api="blas")
    usual = {each["filepath"]: each["num_threads"] for each in loaded.info()}
    before = {name: os.environ[name] for name in _VARIABLES if name in os.environ}
    os.environ.update(dict.fromkeys(_VARIABLES, "1"))
    loaded.limit(limits=1)
    try:
        yield
    finally:
        for name in _VARIABLES:
            os.environ.pop(name, None)
        os.environ.update(before)
        for each in ThreadpoolController().select(user_api="blas").lib_controllers:
            each.set_num_threads(usual.get(each.filepath, max(usual.values(), default=1)))
