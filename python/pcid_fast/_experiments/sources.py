"""The files that make a user's environment, so that a sweep can tell when one has changed."""

import hashlib
import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any

_opened: ContextVar[set[str] | None] = ContextVar("pcid_fast_opened", default=None)
_sources: dict[str, set[str]] = {}
"""By environment. A module reads its data only when the process first imports it."""


@contextmanager
def noting_sources(env_name: str) -> Iterator[None]:
    """Notes the files that are read, and the modules that are loaded, while one is made."""
    _watch_opened_files()
    token = _opened.set(paths := _sources.setdefault(env_name, set()))
    try:
        yield
    finally:
        _opened.reset(token)
    # The calling script is left out, since a worker does not run it.
    modules = (each for name, each in list(sys.modules.items()) if "main__" not in name)
    paths.update(filter(None, (getattr(each, "__dict__", {}).get("__file__") for each in modules)))


def source_digests(env_name: str) -> dict[str, str]:
    """Of those that are the user's own, or that define the factory, by path."""
    module = sys.modules.get(env_name.removeprefix("gym:").rpartition(":")[0])
    paths = {path for path in map(os.path.abspath, list(_sources[env_name])) if _is_users(path)}
    paths.update(filter(None, [getattr(module, "__file__", None)]))
    digests = {_portable(path): _digest(path) for path in sorted(paths)}
    return {path: digest for path, digest in digests.items() if digest}


def changed_sources(digests: dict[str, str]) -> list[str]:
    """A file that is not here says nothing, since the run may have been on another machine."""
    return [path for path, before in digests.items() if _digest(path) not in (None, before)]


@cache
def _watch_opened_files() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (paths := _opened.get()) is not None:
            path, _, flags = arguments
            if not isinstance(path, int) and flags & os.O_ACCMODE == os.O_RDONLY:
                paths.add(os.path.abspath(os.fsdecode(path)))

    sys.addaudithook(hook)


@cache
def _installed_folders() -> tuple[str, ...]:
    package = os.path.dirname(os.path.dirname(__file__))
    python = sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()
    return tuple(each + os.sep for each in (package, *python, "/proc", "/sys", "/dev", "/etc"))


def _is_users(path: str) -> bool:
    return not path.startswith(_installed_folders()) and "__pycache__" not in path


def _portable(path: str) -> str:
    """Relative if it is under the current folder, which can then be moved."""
    return path.removeprefix(os.getcwd() + os.sep)


def _digest(path: str) -> str | None:
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()[:16]
    return None
