"""From a figure to a file."""

from pathlib import Path

from matplotlib.figure import Figure

from pcid_fast import _checks, _files

_FORMATS = (".png", ".pdf", ".svg", ".jpg", ".jpeg")


def require_picture_path(path: _files.PathLike) -> None:
    _checks.choice(f"The ending of {str(path)!r}", Path(path).suffix.lower(), _FORMATS)
    _files.require_writable(path)


def save_figure(figure: Figure, path: _files.PathLike) -> None:
    with _files.explaining("write", path), _files.replacing(path) as stream:
        figure.savefig(stream, format=Path(path).suffix[1:].lower(), dpi=130)
