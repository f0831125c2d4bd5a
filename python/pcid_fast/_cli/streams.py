"""Keeps standard output for the result, and puts the package's notices on standard error."""

import ctypes
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import Any

from pcid_fast import _checks

_STDOUT, _STDERR = 1, 2


@contextmanager
def prints_to_stderr() -> Iterator[None]:
    """Whatever prints: Python, a simulator's own C code, or a process that it starts."""
    sys.stdout.flush()
    original = os.dup(_STDOUT)
    try:
        os.dup2(_STDERR, _STDOUT)
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        ctypes.CDLL(None).fflush(None)
        os.dup2(original, _STDOUT)
        os.close(original)


@contextmanager
def showing_decisions() -> Iterator[None]:
    """The learner's decisions are among the notices."""
    usual = _checks.logger.level
    _checks.logger.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        _checks.logger.setLevel(usual)


@contextmanager
def plain_notices() -> Iterator[None]:
    """As lines of text, without a place in the source."""
    usual, handler = warnings.showwarning, logging.StreamHandler(sys.stderr)

    def show(message: Any, category: type[Warning], *place: Any) -> None:
        if issubclass(category, _checks.FileWarning):
            print(f"warning: {message}", file=sys.stderr)
        else:
            usual(message, category, *place)

    with warnings.catch_warnings(), ExitStack() as stack:
        warnings.simplefilter("always", _checks.FileWarning)
        warnings.showwarning = show  # type: ignore[assignment]
        _checks.logger.addHandler(handler)
        stack.callback(_checks.logger.removeHandler, handler)
        yield
