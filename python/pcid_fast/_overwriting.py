"""What may overwrite what. docs/formats.md states the rule for users."""

import enum
import itertools
import json
import os
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pcid_fast import _checks, _files

RESULTS_NAME = "results.jsonl"


class Work(enum.Enum):
    MODEL = "a finished model"
    UNFINISHED_MODEL = "an unfinished model"
    RESCUED_MODEL = "the model of a run that was cut short"
    CHECKPOINT = "a checkpoint"
    LATER_CHECKPOINT = "a checkpoint that holds all that the file does"
    RESULTS = "a sweep's results"
    PICTURE = "a picture or a table, which can be made again"


_REPLACES = {
    Work.MODEL: (Work.MODEL, Work.UNFINISHED_MODEL),
    Work.UNFINISHED_MODEL: (Work.UNFINISHED_MODEL,),
    Work.LATER_CHECKPOINT: (Work.CHECKPOINT,),
    Work.RESULTS: (Work.RESULTS,),
}
"""Any other work that is in the way is renamed. A file that holds none of ours is replaced."""


def write(path: _files.PathLike, work: Work, fill: Callable[[BinaryIO], object]) -> str:
    """Writes the file that `fill` makes, and returns where it went."""
    written, notice = os.fspath(path), ""

    def destination(target: Path) -> Path:
        nonlocal written, notice
        if work is Work.RESCUED_MODEL and _files.holds_anything(target):
            written = os.fspath(_free_name(Path(path), "partial"))
            return Path(written)
        held = _work_at(target)
        if held and held not in _REPLACES.get(work, ()):
            kept = target.rename(_free_name(target, "kept"))
            notice = f"{written!r} held {held.value}, which is now at {str(kept)!r}."
        return target

    with _files.replacing(path, destination) as stream:
        fill(stream)
    if notice:
        _checks.warn(notice, _checks.FileWarning)
    return written


def _work_at(path: Path) -> Work | None:
    if not _files.holds_anything(path):
        return None
    if path.name == RESULTS_NAME:
        return Work.RESULTS
    try:
        with zipfile.ZipFile(path) as archive:
            if "checkpoint_version.npy" in archive.namelist():
                return Work.CHECKPOINT
            with archive.open("manifest.npy") as member:
                manifest = json.loads(np.lib.format.read_array(member).tobytes())
        kinds = [each["kind"] for each in manifest.get("verdict", {}).get("problems", ())]
    except Exception:  # Damaged or foreign, which shows as almost any kind of exception.
        return None
    return Work.UNFINISHED_MODEL if "unfinished" in kinds else Work.MODEL


def _free_name(path: Path, word: str) -> Path:
    """m.npz gives m.WORD.npz, then m.WORD-2.npz, and so on."""
    words = itertools.chain([word], (f"{word}-{number}" for number in itertools.count(2)))
    # A name may have 255 bytes.
    stem = os.fsdecode(os.fsencode(path.stem)[:200])
    names = (path.with_name(f"{stem}.{each}{path.suffix[:8]}") for each in words)
    return next(name for name in names if not os.path.lexists(name))
