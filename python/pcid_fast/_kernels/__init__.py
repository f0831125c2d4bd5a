"""Chooses between the compiled kernels and their NumPy twins."""

import functools
import importlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import ModuleType

from pcid_fast import _checks
from pcid_fast._kernels.reference import Kernels

__all__ = ["BACKENDS", "Kernels", "active", "native_module", "select", "using"]

BACKENDS = ("native", "numpy")

_active: ContextVar[Kernels | None] = ContextVar("pcid_fast_kernels", default=None)


@functools.cache
def native_module() -> ModuleType:
    """The fastest build that this processor can run."""
    try:
        baseline = importlib.import_module("pcid_fast._kernels._baseline")
        if baseline.cpu_has_avx2_and_fma():
            return importlib.import_module("pcid_fast._kernels._avx2")
    except ImportError as error:
        raise _checks.MissingPackageError(
            f"The native backend cannot be loaded ({error}). "
            "Reinstall pcid_fast, or ask for backend='numpy'."
        ) from error
    return baseline


def allowed_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def select(backend: str, threads: int | None = None) -> Kernels:
    if backend == "numpy":
        return Kernels()
    return native_module().Kernels(threads or allowed_cores())


@contextmanager
def using(kernels: Kernels) -> Iterator[None]:
    """Lends a learner's kernels to built-in simulators, without the learner knowing of them."""
    token = _active.set(kernels)
    try:
        yield
    finally:
        _active.reset(token)


def active() -> Kernels:
    return _active.get() or select("native")
