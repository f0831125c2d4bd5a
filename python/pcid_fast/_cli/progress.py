"""Progress on standard error: one line that is redrawn, or an occasional line in a log."""

import sys
from collections.abc import Callable

_REDRAW_SECONDS = 0.1
_LOG_SECONDS = 5.0


class _Lines:
    """Turns each of tqdm's redrawings into a line of its own."""

    def write(self, text: str) -> None:
        if text.strip():
            print(text.strip(), file=sys.stderr, flush=True)


class ProgressLine:
    def __init__(self, redraws: bool = True) -> None:
        from tqdm import tqdm  # Slow to import.

        terminal = redraws and sys.stderr.isatty()
        self._bar = tqdm(
            file=sys.stderr if terminal else _Lines(),
            bar_format="{desc}",
            mininterval=_REDRAW_SECONDS if terminal else _LOG_SECONDS,
            miniters=0,
            leave=False,
        )

    def show(self, text: str, always: bool = False) -> None:
        self._bar.set_description_str(text, refresh=always or not self._bar.desc)
        self._bar.update(0)

    def counter(self, title: str) -> Callable[[int, int], None]:
        """Shows how many runs are done, and the time left."""

        def show(done: int, total: int) -> None:
            left = ", about {remaining} left" if 0 < done < total else ""
            self._bar.bar_format = "{desc}: {n:,} of {total:,} runs" + left
            self._bar.total, self._bar.n = total, done
            self.show(title, always=done in (1, total))

        return show

    def __enter__(self) -> "ProgressLine":
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def clear(self) -> None:
        self._bar.clear()
