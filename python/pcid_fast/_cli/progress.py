"""Progress on standard error: one line that is redrawn, or an occasional line in a log."""

import math
import sys
import time

_REDRAW_SECONDS = 0.1
_LOG_SECONDS = 5.0


class ProgressLine:
    def __init__(self) -> None:
        self._terminal = sys.stderr.isatty()
        self._last_shown = -math.inf

    def show(self, text: str, last: bool = False) -> None:
        now = time.monotonic()
        if last or now - self._last_shown >= (_REDRAW_SECONDS if self._terminal else _LOG_SECONDS):
            self._last_shown = now
            sys.stderr.write(f"\r{text}\x1b[K" if self._terminal else f"{text}\n")
            sys.stderr.flush()

    def __enter__(self) -> "ProgressLine":
        return self

    def __exit__(self, *_: object) -> None:
        if self._terminal:
            sys.stderr.write("\r\x1b[K")
            sys.stderr.flush()
