"""Writing files so that a failure loses nothing. `_overwriting` decides what may be replaced."""

import errno
import fcntl
import hashlib
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from pcid_fast._checks import PCIDError

PathLike = str | os.PathLike[str]

FULL_DISK = errno.ENOSPC, errno.EDQUOT
_HELD_ELSEWHERE = errno.EACCES, errno.EAGAIN

_claims: dict[tuple[int, Path], object] = {}
"""By process and lock file. The system's locks do not tell one process's threads apart."""


@contextmanager
def replacing(
    path: PathLike, destination: Callable[[Path], Path] = lambda target: target
) -> Iterator[BinaryIO]:
    """A new file that takes its place only once it is complete and on disk.

    Args:
        destination: Is asked for that place at the last moment, given the real path of `path`.
    """
    with _beside(path) as (target, temporary, stream):
        yield stream
        stream.flush()
        os.fsync(stream.fileno())
        # There may be no older file, and some network mounts refuse chmod.
        with suppress(OSError):
            shutil.copymode(target, temporary)
        temporary.replace(destination(target))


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
        if _claims.get(key) is not owner:
            if _claims.setdefault(key, owner) is not owner:
                raise PCIDError(refusal)
            stack.callback(_claims.pop, key)
            try:
                stack.enter_context(_locked(lambda: lock, fcntl.lockf))
            except BlockingIOError:
                raise PCIDError(refusal) from None
            except OSError:
                pass  # Nothing can be written here either, and whoever tries is told why.
        yield


@contextmanager
def _beside(path: PathLike) -> Iterator[tuple[Path, Path, BinaryIO]]:
    name, target = os.fspath(path), Path(os.path.realpath(path))
    # Renaming onto a device or a pipe would destroy it.
    if name.endswith(os.sep) or (target.exists() and not target.is_file()):
        raise OSError(0, "it is not a regular file", name)
    _remove_litter(target)
    with ExitStack() as stack:
        try:
            temporary, stream = stack.enter_context(
                _locked(lambda: _hidden(target, f"{secrets.token_hex(8)}.tmp"), _wait_for_lock)
            )
        except OSError as error:
            raise type(error)(error.errno, error.strerror, name) from None
        yield target, temporary, stream


def _hidden(target: Path, ending: str) -> Path:
    """The target's own name may be too long to add to."""
    tag = hashlib.sha256(os.fsencode(target.name)).hexdigest()[:12]
    return target.with_name(f".pcid-{tag}.{ending}")


def _wait_for_lock(stream: BinaryIO, _: int) -> None:
    fcntl.flock(stream, fcntl.LOCK_EX)


@contextmanager
def _locked(
    name: Callable[[], Path], lock: Callable[[BinaryIO, int], object]
) -> Iterator[tuple[Path, BinaryIO]]:
    """A locked file that is removed afterwards. Raises BlockingIOError if another holds it."""
    while True:
        path = name()
        with path.open("wb") as stream:
            try:
                lock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                # Any other error is a file system without locks.
                if error.errno in _HELD_ELSEWHERE:
                    raise BlockingIOError from None
            # Whoever held it until now has removed it.
            if not _is_at(stream, path):
                continue
            try:
                yield path, stream
            finally:
                with suppress(OSError):
                    path.unlink()
            return


def _is_at(stream: BinaryIO, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(stream.fileno()), path.stat())
    except FileNotFoundError:
        return False


def _remove_litter(target: Path) -> None:
    """A temporary file that nobody has locked was left by a process that was killed."""
    for each in target.parent.glob(_hidden(target, "*.tmp").name):
        with suppress(OSError), each.open("rb+") as stream:
            fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
            each.unlink()
