"""Writing files so that a failure loses nothing."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from pcid_fast._checks import PCIDError

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` only once it is complete and on disk."""
    with _beside(path) as (target, temporary, stream):
        yield stream
        stream.flush()
        os.fsync(stream.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)


@contextmanager
def explaining(verb: str, path: PathLike) -> Iterator[None]:
    """Turns the system's refusal into one plain message."""
    try:
        yield
    except OSError as error:
        raise PCIDError(f"Cannot {verb} {os.fspath(path)!r}: {error.strerror or error}.") from None


def require_writable(path: PathLike) -> None:
    with explaining("write", path), _beside(path):
        pass


@contextmanager
def _beside(path: PathLike) -> Iterator[tuple[Path, Path, BinaryIO]]:
    name, target = os.fspath(path), Path(os.path.realpath(path))
    # Renaming onto a device or a pipe would destroy it.
    if name.endswith(os.sep) or (target.exists() and not target.is_file()):
        raise OSError(0, "it is not a regular file", name)
    temporary = target.with_name(f".pcid-{secrets.token_hex(8)}.tmp")
    try:
        stream = temporary.open("xb")
    except OSError as error:
        raise type(error)(error.errno, error.strerror, name) from None
    try:
        with stream:
            yield target, temporary, stream
    finally:
        temporary.unlink(missing_ok=True)
