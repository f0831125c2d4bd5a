"""Writing files so that a failure loses nothing. `_overwriting` decides what may be replaced."""

import errno
import hashlib
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import filelock

from pcid_fast._checks import PCIDError

PathLike = str | os.PathLike[str]

FULL_DISK = errno.ENOSPC, errno.EDQUOT

_owners: dict[tuple[int, Path], object] = {}
"""Of the claims, by process and lock file, so that an owner may claim a path again."""


@contextmanager
def replacing(path: PathLike, destination: Callable[[Path, Path], Path]) -> Iterator[BinaryIO]:
    """A new file that takes its place only once it is complete and on disk.

    Args:
        destination: Is asked for that place at the last moment, given the real path of `path` and
            the new file. No other writer of ours touches `path` meanwhile.
    """
    with _beside(path) as (target, temporary, stream):
        yield stream
        stream.flush()
        os.fsync(stream.fileno())
        # There may be no older file, and some network mounts refuse chmod.
        with suppress(OSError):
            shutil.copymode(target, temporary)
        temporary.replace(destination(target, temporary))


@contextmanager
def explaining(verb: str, path: PathLike) -> Iterator[None]:
    """Turns the system's refusal into one plain message."""
    try:
        yield
    except OSError as error:
        raise PCIDError(f"Cannot {verb} {os.fspath(path)!r}: {error.strerror or error}.") from None


def require_writable(path: PathLike) -> None:
    """A full disk passes, since it may have room by the time that there is something to write."""
    with explaining("write", path):
        try:
            with _beside(path):
                pass
        except OSError as error:
            if error.errno not in FULL_DISK:
                raise


def holds_anything(path: PathLike) -> bool:
    return os.path.exists(path) and os.path.getsize(path) > 0


@contextmanager
def claimed(path: PathLike, owner: object, refusal: str) -> Iterator[None]:
    """Keeps `path` for one owner. The system ends the claim if the process is killed."""
    lock = _hidden(Path(os.path.realpath(path)), "lock")
    key = os.getpid(), lock
    with ExitStack() as stack:
        if _owners.get(key) is not owner:
            if _owners.setdefault(key, owner) is not owner:
                raise PCIDError(refusal)
            stack.callback(_owners.pop, key)
            try:
                stack.enter_context(_locked(lock, blocking=False))
            except filelock.Timeout:
                raise PCIDError(refusal) from None
        yield


@contextmanager
def _beside(path: PathLike) -> Iterator[tuple[Path, Path, BinaryIO]]:
    name, target = os.fspath(path), Path(os.path.realpath(path))
    # Renaming onto a device or a pipe would destroy it.
    if name.endswith(os.sep) or (target.exists() and not target.is_file()):
        raise OSError(0, "it is not a regular file", name)
    with ExitStack() as stack:
        if stack.enter_context(_locked(_hidden(target, "writing.lock"), blocking=True)):
            # Nobody else is writing, so these were left by a process that was killed.
            for litter in target.parent.glob(_hidden(target, "*.tmp").name):
                _remove(litter)
        temporary = _hidden(target, f"{secrets.token_hex(8)}.tmp")
        stack.callback(_remove, temporary)
        try:
            stream = stack.enter_context(temporary.open("wb"))
        except OSError as error:
            raise type(error)(error.errno, error.strerror, name) from None
        yield target, temporary, stream


@contextmanager
def _locked(path: Path, blocking: bool) -> Iterator[bool]:
    """Gives False where no lock can be had: the folder is missing or read-only, or has no locks."""
    lock = filelock.FileLock(path, blocking=blocking)
    try:
        while path.parent.is_dir() and not (lock.is_locked and path.exists()):
            # The last holder removes the file, and a lock on a removed file keeps nobody out.
            lock.release()
            lock.acquire()
    except filelock.Timeout:
        raise
    except (OSError, NotImplementedError):
        pass
    try:
        yield lock.is_locked
    finally:
        _remove(path)
        lock.release()


def _hidden(target: Path, ending: str) -> Path:
    """The target's own name may be too long to add to."""
    tag = hashlib.sha256(os.fsencode(target.name)).hexdigest()[:12]
    return target.with_name(f".pcid-{tag}.{ending}")


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
