"""From a table with a row for each step to the arrays of a log."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pcid_fast import _checks, _files
from pcid_fast._checks import PCIDError
from pcid_fast._protocol import Endings
from pcid_fast._terms import Field, Terms, as_json
from pcid_fast._types import Array, Indices

_FLAGS = {"true": 1, "t": 1, "yes": 1, "y": 1, "false": 0, "f": 0, "no": 0, "n": 0}
_MANY = 200
"""Distinct values."""
_MOSTLY = 0.9
"""If this share of a column is numbers, any text in it is a slip."""


@dataclass(frozen=True)
class Columns:
    episode: str
    step: str
    observation: Sequence[str]
    action: str
    reward: str
    terminated: str


class _Table:
    """Finds columns whatever their letter case, and names a row as its user would."""

    def __init__(self, source: Any) -> None:
        if not isinstance(source, pd.DataFrame | str | os.PathLike):
            raise _checks.PCIDTypeError(
                f"table must be a DataFrame or a path, not {type(source).__name__}."
            )
        self._unit = "row"
        self.frame = source if isinstance(source, pd.DataFrame) else self._read(os.fspath(source))
        if any(self.frame.index.names):
            self.frame = self.frame.reset_index(allow_duplicates=True)
        self.frame = self.frame[~(self.frame.isna() | self.frame.isin([""])).all(axis=1)]

    def _read(self, path: str) -> pd.DataFrame:
        with _files.explaining("read", path), open(path, "rb") as stream:
            try:
                if path.lower().endswith((".parquet", ".pq")):
                    _checks.optional_module("pyarrow", "Reading Parquet")
                    return pd.read_parquet(stream)
                header = stream.readline(1 << 20).decode("utf-8-sig")
                stream.seek(0)
                # As text, so that "NA" and "007" stay what they are.
                options = {"dtype": "category", "na_filter": False, "skip_blank_lines": False}
                options["skipinitialspace"] = True
                frame = pd.read_csv(stream, sep=max(",;\t| ", key=_preference(header)), **options)
            except _checks.ExplainedError:
                raise
            except UnicodeError:
                raise PCIDError(f"{path!r} is not UTF-8 text. Save it as CSV UTF-8.") from None
            except ValueError as error:
                raise PCIDError(f"{path!r} is not a table: {str(error).strip()}") from None
        if not isinstance(frame.index, pd.RangeIndex):
            raise PCIDError(f"In {path!r}, line 2 has more values than the header has names.")
        self._unit = "line"
        return frame.set_axis(frame.index + 2)

    def has(self, name: str) -> bool:
        return _plain(name) in map(_plain, self.frame.columns)

    def column(self, name: str) -> "pd.Series[Any]":
        names = list(map(str, self.frame.columns))
        places = [at for at, each in enumerate(names) if _plain(each) == _plain(name)]
        places = [at for at in places if names[at] == name] or places
        if len(places) != 1 or f"{name}.1" in names:
            raise PCIDError(
                f"The table has {'several columns' if places else 'no column'} named {name!r}. "
                f"Its header, on the first line, has {', '.join(map(repr, names[:20]))}. "
                "Name the column to use."
            )
        return self.frame.iloc[:, places[0]]

    def refuse(self, wrong: Array, cause: str, name: str | None = None) -> None:
        if wrong.any():
            at = int(wrong.argmax())
            value = "" if name is None else f"{name} is {str(self.column(name).iloc[at])!r:.60}, "
            raise PCIDError(f"In {self._unit} {self.frame.index[at]}, {value}{cause}.")

    def values(self, name: str) -> tuple[Indices, "pd.Series[Any]", Array]:
        """Each row's place among the distinct values, those as text, and as numbers or NaN."""
        try:
            places, distinct = pd.factorize(self.column(name))
        except TypeError:
            raise PCIDError(f"{name} holds lists. Give each of their values a column.") from None
        distinct = pd.Series(np.asarray(distinct))
        is_number = distinct.dtype.kind in "biuf"
        texts = distinct if is_number else distinct.astype(str).str.strip()
        self.refuse((places < 0) | np.append(texts == "", True)[places], f"{name} is missing")
        return places, texts, pd.to_numeric(texts, errors="coerce").to_numpy()

    def numbers(self, name: str) -> Array:
        places, _, numbers = self.values(name)
        cause = "which is not a finite number with a decimal point"
        self.refuse(~np.isfinite(numbers)[places], cause, name)
        return numbers[places]

    def labels(self, name: str) -> tuple[Array, list[Any]]:
        """Numbers as they are, or else each row's place among the sorted texts, and those."""
        places, texts, numbers = self.values(name)
        if np.isfinite(numbers)[places].mean() > _MOSTLY:
            return self.numbers(name), []
        texts = texts.astype(str)
        if (
            len(texts) > _MANY
            and texts.str.fullmatch(r"[-+]?\d+(?:,\d{2,})?|0,\d").mean() > _MOSTLY
        ):
            # Measurements with a decimal comma would each pass for a text of their own.
            return self.numbers(name), []
        usual = texts.iloc[np.argsort(-np.bincount(places), kind="stable")].drop_duplicates()
        others = texts.isin(usual[usual.str.casefold().duplicated()]).to_numpy()
        self.refuse(others[places], "which other rows write in another letter case", name)
        names, numbers = np.unique(texts.to_numpy(object), return_inverse=True)
        return numbers[places], names.tolist()

    def flags(self, name: str) -> Array:
        places, texts, numbers = self.values(name)
        words = texts.astype(str).str.casefold().map(_FLAGS).to_numpy(float)
        flags = np.where(np.isnan(words), numbers, words)[places]
        self.refuse(~np.isin(flags, (0, 1)), "which is neither true nor false", name)
        return np.asarray(flags == 1)


def read_table(
    source: Any, horizon: int | None, columns: Columns
) -> tuple[tuple[Array, Array, Array], int, Endings, Array, Terms]:
    table = _Table(source)
    episodes, levels = _places(table, columns)
    sizes, ends = np.bincount(episodes), np.zeros(len(levels), bool)
    if has_flags := table.has(columns.terminated) or columns.terminated != "terminated":
        ends = table.flags(columns.terminated)
        table.refuse(ends & (levels + 1 < sizes[episodes]), "the episode ends, but has later steps")
    horizon = _checks.integer("The horizon", horizon or sizes.max(), 1, _checks.MAX_HORIZON)
    terminated = np.bincount(episodes, ends) > 0 if has_flags else sizes < min(horizon, sizes.max())
    terminated &= sizes <= horizon
    rows, fields = _observations(table, columns.observation)
    played, names = _actions(table, columns.action)
    _checks.within_memory(
        f"Padded to the horizon of {horizon:,}, the {len(sizes):,} episodes",
        4 * len(sizes) * (horizon + 1) * (rows.shape[1] + 2),
        "Give a lower horizon.",
    )
    filler, kept = rows.min(axis=0) - 1, levels <= horizon
    observations = np.tile(filler, (len(sizes), horizon + 1, 1))
    actions, rewards = (
        np.zeros((len(sizes), horizon + 1), np.int64),
        np.zeros(observations.shape[:2]),
    )
    at = episodes[kept], levels[kept]
    observations[at], actions[at] = rows[kept], played[kept]
    rewards[at] = table.numbers(columns.reward)[kept]
    # Where an episode was cut short, nobody knows what its last action led to.
    lengths = np.minimum(sizes - (~terminated & (sizes < horizon)), horizon)
    known = np.arange(horizon) < (sizes - ~terminated)[:, None]
    _borrow_last(observations, actions, known, np.flatnonzero(~terminated & (sizes == horizon)))
    # An end may have been borrowed, or stand where nothing could be.
    borrowed_end = (sizes == horizon) & (observations[:, -1] == filler).all(axis=1)
    endings = Endings(lengths, terminated | borrowed_end, ~terminated)
    steps = observations, actions[:, :-1], rewards[:, :-1]
    terms = Terms(fields, as_json(names), filler.astype(np.float64))
    return steps, len(names), endings, filler, terms


def _places(table: _Table, columns: Columns) -> tuple[Indices, Indices]:
    """Each row's episode, in the natural order of their ids, and its level."""
    table.column(columns.episode)
    if not len(table.frame):
        raise PCIDError("The table has no rows.")
    places, ids, _ = table.values(columns.episode)
    if ids.dtype.kind not in "biuf":
        ids = ids.map(lambda text: (re.sub(r"\d+", lambda digits: digits[0].zfill(24), text), text))
    episodes, steps = pd.factorize(ids, sort=True)[0][places], table.numbers(columns.step)
    order, sizes = np.lexsort((steps, episodes)), np.bincount(episodes)
    levels = np.empty(len(order), np.int64)
    levels[order] = np.arange(len(order)) - (sizes.cumsum() - sizes)[episodes[order]]
    first = np.median(steps[levels == 0]) == 1
    late = (steps - int(first) - levels)[order]
    for wrong, cause in (
        (late < 0, "which its episode already has"),
        (late > 0, "but its episode lacks the step before"),
    ):
        if wrong[(late != 0).argmax()]:
            table.refuse(np.arange(len(order)) == order[wrong.argmax()], cause, columns.step)
    return episodes, levels


def _observations(table: _Table, names: Sequence[str]) -> tuple[Array, tuple[Field, ...]]:
    columns, choices = zip(*map(table.labels, names), strict=True)
    whole = all(each.dtype.kind in "biu" or (each == np.rint(each)).all() for each in columns)
    whole = whole and max(np.abs(each * 1.0).max() for each in columns) < 2.0**62
    rows = np.column_stack([each.astype(np.int64 if whole else np.float64) for each in columns])
    for name, given, kept in zip(names, columns, rows.T, strict=True):
        rounded = kept.astype(given.dtype) != given
        table.refuse(rounded, "which is too large to keep beside fractions", name)
    fields = (Field(str(name), at, 1, as_json(choices[at])) for at, name in enumerate(names))
    return rows, tuple(fields)


def _actions(table: _Table, name: str) -> tuple[Indices, list[Any]]:
    """Whole numbers from 0 are their own numbers, and any others are numbered in order."""
    values, names = table.labels(name)
    if not names:
        distinct, places = np.unique(values * 1, return_inverse=True)
        names = [int(each) if each == int(each) else each for each in distinct.tolist()]
        own = names[0] == 0 and all(isinstance(each, int) for each in names)
        if own and names[-1] < _checks.MAX_ACTIONS:
            return values.astype(np.int64), list(range(names[-1] + 1))
        values = places
    _checks.integer(f"The number of different values in {name}", len(names), 1, _checks.MAX_ACTIONS)
    return values.astype(np.int64), names


def _borrow_last(observations: Array, actions: Indices, known: Array, lacking: Indices) -> None:
    """Fills in what followed the horizon's last action, from another try of the same pair.

    No plan depends on it, but a made-up end would make the last level seem unlike the others.
    """
    pairs = pd.DataFrame(observations[:, :-1].reshape(known.size, -1))
    pairs["action"] = actions[:, :-1].ravel()
    codes = pd.util.hash_pandas_object(pairs, index=False).to_numpy().reshape(known.shape)
    afterward = observations[:, 1:][known]
    # Ordered by their contents, so that the episodes' ids and order make no difference.
    order = np.lexsort((*afterward.T, codes[known]))
    ordered, wanted = codes[known][order], codes[lacking, -1]
    firsts, lasts = np.searchsorted(ordered, wanted), np.searchsorted(ordered, wanted, "right")
    weights = 2 * np.arange(known.shape[1], dtype=np.uint64) + np.uint64(1)
    found, draws = lasts > firsts, (codes[lacking] * weights).sum(axis=1) >> np.uint64(20)
    donors = firsts[found] + draws[found].astype(np.int64) % (lasts - firsts)[found]
    observations[lacking[found], -1] = afterward[order[donors]]


def _preference(header: str) -> Any:
    """A space separates only where nothing else does."""
    return lambda mark: min(header.count(mark), 0.5) if mark == " " else header.count(mark)


def _plain(name: object) -> str:
    return re.sub(r"[\s_-]+", "_", str(name).strip().casefold())
