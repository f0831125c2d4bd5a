"""What may overwrite what. docs/formats.md states the rule for users."""

import filecmp
import itertools
import os
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from pcid_fast import _checks, _files

RESULTS_NAME = "results.jsonl"

Fill = Callable[[BinaryIO], object]


def write(path: _files.PathLike, fill: Fill, supersedes: Callable[[Path], bool]) -> None:
    """Writes the file that `fill` makes. A different file there is renamed, with a warning.

    Args:
        supersedes: Says of the old file whether the new one makes it needless.
    """
    kept = None

    def destination(target: Path, new: Path) -> Path:
        nonlocal kept
        in_the_way = _files.holds_anything(target) and not supersedes(target)
        if in_the_way and not filecmp.cmp(target, new, shallow=False):
            kept = target.rename(_free_name(target, "kept"))
        return target

    with _files.replacing(path, destination) as stream:
        fill(stream)
    if kept:
        notice = f"{os.fspath(path)!r} held other work, which is now at {str(kept)!r}."
        _checks.warn(notice, _checks.FileWarning)


def write_beside(path: _files.PathLike, fill: Fill) -> str:
    """Writes to `path` if that is free, and otherwise to a new name. Returns where it went."""
    written = os.fspath(path)

    def destination(target: Path, _: Path) -> Path:
        nonlocal written
        if not _files.holds_anything(target):
            return target
        written = os.fspath(_free_name(Path(path), "partial"))
        return Path(written)

    with _files.replacing(path, destination) as stream:
        fill(stream)
    return written


def write_picture(path: _files.PathLike, fill: Fill) -> None:
    """A picture or a table replaces any file but a model, a checkpoint or a sweep's results."""
    with _files.explaining("write", path):
        write(path, fill, lambda old: not (old.name == RESULTS_NAME or zipfile.is_zipfile(old)))


def _free_name(path: Path, word: str) -> Path:
    """m.npz gives m.WORD.npz, then m.WORD-2.npz, and so on."""
    words = itertools.chain([word], (f"{word}-{number}" for number in itertools.count(2)))
    # A name may have 255 bytes.
    stem = os.fsdecode(os.fsencode(path.stem)[:200])
    names = (path.with_name(f"{stem}.{each}{path.suffix[:8]}") for each in words)
    return next(name for name in names if not os.path.lexists(name))
