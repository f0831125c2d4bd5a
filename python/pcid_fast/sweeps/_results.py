"""A sweep's folder: one line of JSON for each run, which one process at a time appends to."""

import json
import os
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pcid_fast import _files, _overwriting
from pcid_fast._checks import PCIDError, PCIDWarning, logger
from pcid_fast._experiments.sources import changed_sources
from pcid_fast._experiments.trial import RECORD_FORMAT, Record

_RESULTS = _overwriting.RESULTS_NAME
_SET_ASIDE = "set-aside.txt"
_OUR_START = b'{"env": "'
_Kind = tuple[Any, str]
_TEXT, _WHOLE = (str, "text"), (int, "a whole number")
_FIGURE = int | float | None, "a number or null"
_EVERY_RUN: dict[str, _Kind] = {
    "format_version": _WHOLE,
    "key": _TEXT,
    "status": _TEXT,
    "env": _TEXT,
    "algorithm": _TEXT,
    "seed": _WHOLE,
}
_FINISHED_RUN: dict[str, _Kind] = {
    "horizon": _WHOLE,
    "time_to_solve": _FIGURE,
    "optimal_value": _FIGURE,
}


def read_results(folder: _files.PathLike) -> list[Record]:
    """The records in a sweep's folder, which may still be running. It warns of each bad line."""
    path, records = Path(folder, _RESULTS), []
    with _files.explaining("read", path):
        lines = path.read_bytes().splitlines()
    for number, line in enumerate(lines, 1):
        if isinstance(parsed := _parse(line, path), dict):
            records.append(parsed)
        elif line.strip():
            message = f"Skipped line {number} of {str(path)!r}: {parsed}."
            warnings.warn(message, PCIDWarning, stacklevel=2)
    return records


class Results:
    def __init__(self, folder: Path) -> None:
        self._path = folder / _RESULTS
        self.records: dict[str, Record] = {}
        self._sort_out((), "")

    def append(self, record: Record) -> None:
        with _files.explaining("write", self._path):
            _append(self._path, json.dumps(record, allow_nan=False).encode() + b"\n")
        self.records[record["key"]] = record

    def forget_failures(self, keys: Collection[str]) -> None:
        failed = {key for key in keys if self.records.get(key, {}).get("status") == "failed"}
        self._sort_out(failed, "they failed, and are run again")

    def forget_outdated(self, keys: Collection[str]) -> None:
        """Those whose environment was made from a file that has changed since."""
        sources = {key: self.records.get(key, {}).get("sources") for key in keys}
        distinct = {repr(each): each for each in sources.values() if isinstance(each, dict)}
        changes = {name: changed_sources(each) for name, each in distinct.items()}
        if outdated := {key for key in keys if changes.get(repr(sources[key]))}:
            files = sorted({path for paths in changes.values() for path in paths})
            self._sort_out(outdated, f"{', '.join(files)} changed, so they are run again")

    def _sort_out(self, unwanted: Collection[str], cause: str) -> None:
        """Moves unwanted records, and one that a kill cut off, to a file beside the results.

        Any other line may be another program's, and stays.
        """
        with _files.explaining("write", self._path):
            _append(self._path, b"")
            data, kept, aside = self._path.read_bytes(), list[bytes](), list[bytes]()
            self.records.clear()
            for line in data.splitlines(keepends=True):
                record, whole = _parse(line, self._path), line.endswith((b"\n", b"\r"))
                if isinstance(record, dict):
                    if stays := record["key"] not in unwanted:
                        self.records[record["key"]] = record
                else:
                    stays = whole or not _OUR_START.startswith(line[: len(_OUR_START)])
                (kept if stays else aside).append(line if whole else line + b"\n")
            if aside:
                _append(other := self._path.with_name(_SET_ASIDE), b"".join(aside))
                cause = cause or "a kill cut it off"
                logger.warning(f"Set {len(aside):,} of the records aside in {other}: {cause}.")
            if b"".join(kept) != data:
                _overwriting.write(self._path, lambda new: new.writelines(kept), lambda _: True)


@contextmanager
def open_results(folder: _files.PathLike) -> Iterator[Results]:
    """No other sweep can use the folder meanwhile."""
    with _files.explaining("write in", folder):
        os.makedirs(folder, exist_ok=True)
    refusal = (
        f"Another sweep is running in {os.fspath(folder)!r}. Wait for it, or choose another folder."
    )
    with _files.claimed(Path(folder, _RESULTS), object(), refusal):
        yield Results(Path(folder))


def _append(path: Path, data: bytes) -> None:
    with path.open("ab") as stream:
        stream.write(data)
        stream.flush()
        os.fsync(stream.fileno())


def _parse(line: bytes, path: Path) -> Record | str:
    """The record, or why the line is not one."""
    try:
        record = json.loads(line.decode("utf-8-sig"))
    except (ValueError, RecursionError):
        return "it is not a whole line of JSON in UTF-8"
    if not isinstance(record, dict):
        return "it is not a JSON object"
    # Pandas and spreadsheets write whole numbers as 12.0.
    for key in ("format_version", "seed", "horizon"):
        if isinstance(value := record.get(key), float) and value.is_integer():
            record[key] = int(value)
    version = record.get("format_version")
    if isinstance(version, int) and version > RECORD_FORMAT:
        raise PCIDError(
            f"{str(path)!r} has format version {version}, from a newer pcid_fast "
            f"than this one, which reads up to version {RECORD_FORMAT}. Upgrade pcid_fast."
        )
    finished = record.get("status") == "finished"
    for key, (kind, words) in (_EVERY_RUN | _FINISHED_RUN if finished else _EVERY_RUN).items():
        if key not in record:
            return f"it has no {key!r}"
        if not isinstance(record[key], kind):
            return f"{key} must be {words}, not {record[key]!r}"
    return record
