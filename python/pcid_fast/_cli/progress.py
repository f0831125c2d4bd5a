"""Progress on standard error: one line that is redrawn, or an occasional line in a log."""

import datetime
import math
import sys
import time
from collections.abc import Callable

_REDRAW_SECONDS = 0.1
_LOG_SECONDS = 5.0


class ProgressLine:
    def __init__(self, redraws: bool = True) -> None:
        self._terminal = redraws and sys.stderr.isatty()
        self._last_shown = -math.inf

    def show(self, text: str, always: bool = False) -> None:
        now = time.monotonic()
        if always or now - self._last_shown >= (
            _REDRAW_SECONDS if self._terminal else _LOG_SECONDS
        ):
            self._last_shown = now
            sys.stderr.write(f"\r{text}\x1b[K" if self._terminal else f"{text}\n")
            sys.stderr.flush()

    def counter(self, title: str) -> Callable[[int, int], None]:
        """Shows how many runs are done, and the time left at the pace so far."""
        began = time.monotonic()

        def show(done: int, total: int) -> None:
            text = f"{title}: {done:,} of {total:,} runs"
            if 0 < done < total:
                left = (time.monotonic() - began) * (total - done) / done
                text += f", about {datetime.timedelta(seconds=math.ceil(left))} left"
            self.show(text, always=done in (1, total))

        return show

    def __enter__(self) -> "ProgressLine":
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()

    def clear(self) -> None:
        if self._terminal:
            sys.stderr.write("\r\x1b[K")
            sys.stderr.flush()
