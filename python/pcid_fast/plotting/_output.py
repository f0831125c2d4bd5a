"""From a figure to a file."""

from functools import partial
from pathlib import Path

from matplotlib.figure import Figure

from pcid_fast import _checks, _files, _overwriting

_FORMATS = (".png", ".pdf", ".svg", ".jpg", ".jpeg")


def is_film(path: _files.PathLike) -> bool:
    return Path(path).suffix.lower() == ".gif"


def require_picture_path(path: _files.PathLike, may_be_film: bool = False) -> None:
    if is_film(path) and not may_be_film:
        raise _checks.PCIDError(
            "A .gif plays an episode, which needs the environment. Use pcid run --plot, or "
            "pcid_fast.plotting.save_episode."
        )
    endings = (*_FORMATS, *[".gif"] * may_be_film)
    _checks.choice(f"The ending of {str(path)!r}", Path(path).suffix.lower(), endings)
    _files.require_writable(path)


def save_figure(figure: Figure, path: _files.PathLike) -> None:
    draw = partial(figure.savefig, format=Path(path).suffix[1:].lower(), dpi=130)
    _overwriting.write_picture(path, draw)
