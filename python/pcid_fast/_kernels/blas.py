"""BLAS threads would compete with ours, and would make rounding depend on the core count."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_lock = threading.Lock()
_holders: list[Any] = []


@contextmanager
def single_blas_thread() -> Iterator[None]:
    """The limit is global to the process, so the last of several concurrent fits restores it."""
    from threadpoolctl import threadpool_limits

    with _lock:
        _holders.append(_holders[0] if _holders else threadpool_limits(1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            limits = _holders.pop()
            if not _holders:
                limits.restore_original_limits()
