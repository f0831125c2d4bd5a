"""Reads Cassandra's format for POMDPs, as pomdp-solve defines it."""

import math
import os
import re
from collections.abc import Iterable, Iterator
from typing import NoReturn

import numpy as np

from pcid_fast import _checks, _files
from pcid_fast._types import Doubles
from pcid_fast.envs._pomdp import TabularPOMDP

_MAX_BYTES = 64 << 20
_MAX_VALUES = 1 << 25
"""In one table."""
_MAX_WRITTEN = 1 << 30
"""By all entries together. A few lines with stars could otherwise take minutes."""
_TOLERANCE = 1e-3
"""Of a row's sum. Published files round their thirds."""
_SIZES = "states", "actions", "observations"
_SECTIONS = ("discount", "values", *_SIZES, "start", "T", "O", "R")
_AXES = {
    "T": ("actions", "states", "states"),
    "O": ("actions", "states", "observations"),
    "R": ("actions", "states", "states", "observations"),
}
_TOKEN = re.compile(r"[:*]|[^\s:*]+")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)


def from_pomdp(path: _files.PathLike, horizon: int, noise: float = 0.0) -> TabularPOMDP:
    """A `BatchEnv` from a file in Cassandra's format. Its discount is ignored.

    An observation is one-hot, plus N(0, noise²). The first of an episode is a blank, in the last
    place. A file with no `observations` is an MDP, and shows each state that is entered.
    """
    _checks.integer("horizon", horizon, 1, _checks.MAX_HORIZON)
    with (
        _files.explaining("read", path),
        open(path, encoding="utf-8-sig", errors="replace") as file,
    ):
        text = file.read(_MAX_BYTES + 1)
    if len(text) > _MAX_BYTES:
        raise _checks.PCIDError(f"{os.fspath(path)!r} is over the limit of 64 MiB.")
    parsed = _Parser(os.fspath(path), text)
    env = TabularPOMDP(*parsed.tables(), horizon, noise)
    names = parsed.names
    return env._named(names.get("observations", names["states"]), names["actions"])


def _tokens(text: str) -> Iterator[tuple[str, int]]:
    for number, line in enumerate(text.split("\n"), 1):
        for found in _TOKEN.finditer(line.partition("#")[0]):
            yield found[0], number


class _Parser:
    def __init__(self, path: str, text: str) -> None:
        self._path, self._tokens, self._line = path, _tokens(text), 1
        self._ahead = [next(self._tokens, ("", 0)) for _ in range(2)]
        self.names: dict[str, dict[str | int, int]] = {}
        self._tables: dict[str, Doubles] = {}
        self._lines: dict[str, Doubles] = {}
        """For each row of T and O, the last line that wrote to it."""
        self._start: Doubles | None = None
        self._sign, self._written = 1.0, 0

    def tables(self) -> tuple[Doubles, Doubles, Doubles, Doubles]:
        while self._next:
            if not self._at_section:
                self._fail(f"expected one of {', '.join(_SECTIONS)}, not {self._take()!r:.40}")
            word = self._take()
            kind = self._take() if word == "start" and self._next != ":" else ""
            self._expect(":")
            if word in _AXES:
                self._entry(word)
            elif word == "start":
                self._start = self._starts(kind)
            else:
                self._preamble(word)
        self._allocate()
        for name, lines in self._lines.items():
            self._require_rows(name, lines)
        moves, shown, rewards = map(self._tables.__getitem__, "TOR")
        return moves, shown, self._sign * rewards + 0.0, self._starting

    # Sections

    def _preamble(self, word: str) -> None:
        if word == "discount":
            if not 0 <= self._numbers(1)[0] <= 1:
                self._fail("the discount must be from 0 to 1")
        elif word == "values":
            if (kind := self._take()) not in ("reward", "cost"):
                self._fail(f"values must be reward or cost, not {kind!r:.40}")
            self._sign = 1.0 if kind == "reward" else -1.0
        elif word in self.names or self._tables:
            self._fail(f"{word} must be declared once, before any T, O or R")
        else:
            names = self._words()
            counted = len(names) == 1 and re.fullmatch(r"\d{1,18}", names[0], re.ASCII)
            count = int(names[0]) if counted else len(names)
            most = _checks.MAX_ACTIONS if word == "actions" else _checks.MAX_STATES
            if not 0 < count <= most:
                self._fail(f"there must be from 1 to {most:,} {word}, not {count:,}")
            if len(set(names)) < len(names) or {":", "*"} & set(names):
                self._fail(f"each of the {word} needs a name of its own")
            listed: Iterable[str | int] = range(count) if counted else names
            self.names[word] = {each: at for at, each in enumerate(listed)}

    def _starts(self, kind: str) -> Doubles:
        count, words = len(self._declared("states")), self._words()
        if words == ["uniform"] and not kind:
            return np.full(count, 1 / count)
        if (
            not kind
            and len(words) == count
            and all(map(_NUMBER.fullmatch, words))
            and words != ["0"]
        ):
            chances = np.array(words, float)
            if chances.min() < 0 or not abs(chances.sum() - 1) <= _TOLERANCE:
                self._fail("the chances of the start must be at least 0, and sum to 1")
            return np.asarray(chances / chances.sum())
        if not kind and len(words) != 1 and any(map(_NUMBER.fullmatch, words)):
            self._fail(f"the start needs one state or {count} chances, not {len(words)} values")
        chosen = np.zeros(count, bool)
        for word in words:
            chosen[self._place(word, "states")] = True
        if not (chosen := chosen != (kind == "exclude")).any():
            self._fail("there is no state to start in")
        return np.asarray(chosen / chosen.sum())

    def _entry(self, name: str) -> None:
        self._allocate()
        axes, seen = _AXES[name], "observations" in self.names
        if name == "O" and not seen:
            self._fail("O needs the observations to be declared first")
        axes, line = axes[: None if seen else 3], self._line
        places = [self._place(self._take(), axes[0])]
        while self._next == ":" and len(places) < len(axes):
            self._take()
            places.append(self._place(self._take(), axes[len(places)]))
        shape = tuple(len(self.names[each]) for each in axes[len(places) :])
        if len(shape) > 2:
            self._fail("R needs an action and a state")
        values = self._values(name, shape)
        if name == "R":
            self._widen_rewards(places, axes)
            values = values if seen else values[..., None]
        else:
            self._lines[name][tuple(places[:2])] = line
        self._written += self._tables[name][tuple(places)].size
        if self._written > _MAX_WRITTEN:
            self._fail(f"the entries so far set over {_MAX_WRITTEN:,} values, which is the limit")
        self._tables[name][tuple(places)] = values

    def _values(self, name: str, shape: tuple[int, ...]) -> Doubles:
        if name != "R" and shape and self._next in ("uniform", "identity", "reset"):
            word = self._take()
            if word == "uniform":
                return np.full(shape, 1 / shape[-1])
            if word == "identity" and shape == shape[:1] * 2:
                return np.eye(shape[0])
            if word == "reset" and name == "T":
                return self._starting
            self._fail(f"{word} does not fit here")
        values = self._numbers(math.prod(shape)).reshape(shape)
        if name != "R" and not ((values >= 0) & (values <= 1 + _TOLERANCE)).all():
            self._fail("a chance must be from 0 to 1")
        return values

    # Tables

    @property
    def _starting(self) -> Doubles:
        count = len(self.names["states"])
        return np.full(count, 1 / count) if self._start is None else self._start

    def _allocate(self) -> None:
        if self._tables:
            return
        states, actions = (len(self._declared(each)) for each in _SIZES[:2])
        symbols = len(self.names.get("observations", ()))
        self._require_room(actions * states * max(states, symbols))
        shown = np.zeros((states, symbols)) if symbols else np.eye(states)
        self._tables = {
            "T": np.zeros((actions, states, states)),
            "O": np.tile(shown, (actions, 1, 1)),
            "R": np.zeros((actions, states, 1, 1)),
        }
        self._lines = {name: np.zeros((actions, states)) for name in "TO"}

    def _widen_rewards(self, places: list[int | slice], axes: tuple[str, ...]) -> None:
        """Most files' rewards depend on neither the next state nor the observation."""
        table = self._tables["R"]
        shape = list(table.shape)
        for axis in range(2, len(axes)):
            if axis >= len(places) or isinstance(places[axis], int):
                shape[axis] = len(self.names[axes[axis]])
        if tuple(shape) != table.shape:
            self._require_room(math.prod(shape))
            self._tables["R"] = np.broadcast_to(table, shape).copy()

    def _require_room(self, values: int) -> None:
        if values > _MAX_VALUES:
            self._fail(f"a table would hold {values:,} values, and the limit is {_MAX_VALUES:,}")

    def _require_rows(self, name: str, lines: Doubles) -> None:
        sums = self._tables[name].sum(axis=2)
        for action, state in np.argwhere(np.abs(sums - 1) > _TOLERANCE)[:1]:
            self._line = int(lines[action, state]) or self._line
            names = list(self.names["actions"])[action], list(self.names["states"])[state]
            row = "the chances of {} for action {} and state {}".format(name, *names)
            self._fail(f"{row} sum to {sums[action, state]:g}, and not to 1")

    # Tokens

    @property
    def _next(self) -> str:
        return self._ahead[0][0]

    @property
    def _at_section(self) -> bool:
        after = (":", "include", "exclude") if self._next == "start" else (":",)
        return self._next in _SECTIONS and self._ahead[1][0] in after

    def _take(self) -> str:
        (word, line), self._ahead = self._ahead[0], [self._ahead[1], next(self._tokens, ("", 0))]
        self._line = line or self._line
        return word or self._fail("the file ends too soon")

    def _expect(self, wanted: str) -> None:
        if (word := self._take()) != wanted:
            self._fail(f"expected {wanted!r}, not {word!r:.40}")

    def _words(self) -> list[str]:
        words = []
        while self._next and not self._at_section:
            words.append(self._take())
            if self._next == ":":
                self._fail(f"expected one of {', '.join(_SECTIONS)}, not {words[-1]!r:.40}")
        return words

    def _numbers(self, count: int) -> Doubles:
        values = np.zeros(count)
        for at in range(count):
            if self._at_section:
                self._fail(f"expected {count:,} numbers, and found {at:,}")
            if not _NUMBER.fullmatch(word := self._take()) or not math.isfinite(float(word)):
                self._fail(f"expected a number, not {word!r:.40}")
            values[at] = float(word)
        return values

    def _declared(self, kind: str) -> dict[str | int, int]:
        return self.names.get(kind) or self._fail(f"the {kind} must be declared before this")

    def _place(self, word: str, kind: str) -> int | slice:
        names = self._declared(kind)
        if word == "*" or word in names:
            return names.get(word, slice(None))
        if re.fullmatch(r"\d{1,9}", word, re.ASCII) and int(word) < len(names):
            return int(word)
        self._fail(f"{word!r:.40} is not one of the {len(names):,} {kind}")

    def _fail(self, cause: str) -> NoReturn:
        raise _checks.PCIDError(f"{self._path}, line {self._line}: {cause}.")
