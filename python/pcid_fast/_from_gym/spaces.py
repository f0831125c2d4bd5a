"""From Gymnasium's observations to arrays, and from action numbers to Gymnasium's actions."""

import functools
import hashlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from pcid_fast import _checks
from pcid_fast._checks import PCIDError
from pcid_fast._terms import Field, Terms, as_json
from pcid_fast._types import Array

_TEXT_BITS = 64
_LARGEST_WHOLE_DOUBLE = 2**53
_LOWEST_HEEDED = -10.3
"""A lower bound is often far below the values, and the filler after an end must not dwarf them."""


@dataclass(frozen=True)
class Leaf:
    """A part of a space that has no parts of its own."""

    path: tuple[Any, ...]
    space: Any
    width: int
    dtype: Any
    encode: Callable[[list[Any]], Array]
    """From n values to (n, width)."""

    @property
    def place(self) -> str:
        return "".join(f"[{key!r}]" for key in self.path)

    @functools.cached_property
    def is_huge(self) -> bool:
        """Whether it may hold whole numbers that a float64 would round."""
        space = self.space
        whole = isinstance(space, spaces.Box) and np.dtype(space.dtype).kind in "iu"
        return whole and max(int(space.high.max()), -int(space.low.min())) > _LARGEST_WHOLE_DOUBLE

    def decoded(self, rows: Array) -> Array:
        """The inverse of `encode`, for all but text."""
        values = rows
        if isinstance(self.space, spaces.Discrete | spaces.MultiDiscrete):
            sizes, starts = _choices(self.space)
            parts = np.split(rows, sizes.cumsum()[:-1], axis=1)
            values = np.stack([each.argmax(axis=1) for each in parts], axis=1) + starts
        values = values.astype(self.space.dtype).reshape(len(rows), *self.space.shape)
        if values.dtype.kind != "f" and not np.array_equal(self.encode(list(values)), rows):
            raise PCIDError(f"The log's observation{self.place} does not fit {self.space}.")
        return values


class ObservationCodec:
    """An image keeps its shape. Anything else becomes a row, with a last column for "ended"."""

    def __init__(self, space: spaces.Space[Any]) -> None:
        self._leaves = list(leaves(space))
        self._width = sum(leaf.width for leaf in self._leaves)
        _checks.integer("The observation width", self._width, 1, _checks.MAX_WIDTH - 1)
        dtype = _common_type(self._leaves)
        if isinstance(space, spaces.Box) and len(space.shape) > 1 and space.is_bounded("below"):
            low = max(float(space.low.min()), _LOWEST_HEEDED)
            self.filler = np.full(
                space.shape, low - 1 - abs(low), np.float32 if dtype == np.uint8 else dtype
            )
        else:
            self.filler = np.zeros(self._width + 1, dtype)
            self.filler[-1] = 1

    def terms(self, action_space: spaces.Space[Any]) -> Terms:
        """Text is left out, since only its hash is kept."""
        fields, first = [], 0
        for leaf in self._leaves:
            name = ".".join(map(str, leaf.path)) * any(isinstance(key, str) for key in leaf.path)
            if isinstance(leaf.space, spaces.Discrete | spaces.MultiDiscrete):
                sizes, starts = (each.tolist() for each in _choices(leaf.space))
                for at, (size, start) in enumerate(zip(sizes, starts, strict=True)):
                    part = f"{name}.{at}" if name and len(sizes) > 1 else name
                    choices = as_json(range(start, start + size))
                    fields.append(Field(part, first + sum(sizes[:at]), size, choices))
            elif not is_text(leaf.space):
                fields.append(Field(name, first, leaf.width))
            first += leaf.width
        count, action = action_decoder(action_space)
        filler = self.filler.ravel().astype(np.float64)
        return Terms(tuple(fields), as_json(map(action, range(count))), filler)

    def encode(self, observations: list[Any]) -> Array:
        rows, end = np.zeros((len(observations), self.filler.size), self.filler.dtype), 0
        for leaf in self._leaves:
            try:
                values = observations
                for key in leaf.path:
                    values = [value[key] for value in values]
                rows[:, end : (end := end + leaf.width)] = encoded = leaf.encode(values)
                if leaf.is_huge:
                    _require_unrounded(encoded, rows[:, end - leaf.width : end])
            except (ValueError, TypeError, LookupError) as error:
                raise PCIDError(
                    f"observation{leaf.place} does not fit the observation space: {error}"
                ) from None
        return rows.reshape(len(observations), *self.filler.shape)


def _common_type(parts: list[Leaf]) -> np.dtype[Any]:
    whole = all(is_text(each.space) or np.dtype(each.space.dtype).kind != "f" for each in parts)
    if whole and any(each.is_huge for each in parts):
        return np.dtype(np.int64)
    return np.result_type(np.uint8, *(each.dtype for each in parts))


def _require_unrounded(given: Array, stored: Array) -> None:
    # Python compares an int and a float exactly, and NumPy does not.
    if given.tolist() != stored.tolist():
        raise ValueError(f"{stored.dtype} would round {given.max()}. Split or renumber it")


def leaves(space: spaces.Space[Any], path: tuple[Any, ...] = ()) -> Iterator[Leaf]:
    if isinstance(space, spaces.Dict):
        for key in sorted(space.spaces, key=str):
            yield from leaves(space[key], (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space.spaces):
            yield from leaves(part, (*path, index))
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes, starts = _choices(space)
        yield Leaf(
            path, space, int(sizes.sum()), np.uint8, functools.partial(_one_hot, sizes, starts)
        )
    elif isinstance(space, spaces.Box | spaces.MultiBinary):
        width = math.prod(space.shape)
        small = isinstance(space, spaces.MultiBinary) or space.dtype in (np.uint8, np.bool_)
        dtype = np.uint8 if small else np.result_type(space.dtype, np.float32)
        yield Leaf(path, space, width, dtype, functools.partial(_flattened, width, small))
    elif is_text(space):
        yield Leaf(
            path, space, _TEXT_BITS, np.uint8, lambda texts: np.array(list(map(_digest, texts)))
        )
    else:
        raise PCIDError(
            f"Observations from a {type(space).__name__} space are not supported. Wrap the "
            "environment so that it gives Box, Discrete, MultiDiscrete, MultiBinary or Text "
            "observations, or a Tuple or Dict of those."
        )


def is_text(space: spaces.Space[Any]) -> bool:
    return isinstance(space, spaces.Text) or np.dtype(space.dtype).kind == "U"


def _flattened(width: int, as_bytes: bool, values: list[Any]) -> Array:
    rows = np.reshape(values, (len(values), width))
    if as_bytes and rows.dtype.char not in "B?":
        wrong = rows[(rows != np.clip(rows, 0, 255)) | (rows != np.round(rows))]
        if len(wrong):
            raise ValueError(f"it declares whole numbers from 0 to 255 at most, but has {wrong[0]}")
    return rows


def _choices(space: "spaces.Discrete[Any] | spaces.MultiDiscrete") -> tuple[Array, Array]:
    sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return np.ravel(sizes).astype(np.int64), np.ravel(space.start).astype(np.int64)


def _one_hot(sizes: Array, starts: Array, values: list[Any]) -> Array:
    given = np.reshape(values, (len(values), len(sizes)))
    with np.errstate(invalid="ignore"):
        places = given.astype(np.int64) - starts
    if ((places < 0) | (places >= sizes) | (places + starts != given)).any():
        raise ValueError(f"values must be whole numbers from {starts} to {starts + sizes - 1}")
    rows = np.zeros((len(values), sizes.sum()), np.uint8)
    np.put_along_axis(rows, places + sizes.cumsum() - sizes, 1, axis=1)
    return rows


@functools.lru_cache(maxsize=4096)
def _digest(text: str) -> Array:
    """The same text gives the same bits, in any process."""
    digest = hashlib.blake2b(str(text).encode(errors="replace"), digest_size=_TEXT_BITS // 8)
    return np.unpackbits(np.frombuffer(digest.digest(), np.uint8))


def action_decoder(space: spaces.Space[Any]) -> tuple[int, Callable[[int], Any]]:
    """The number of actions, and a function from an action's number to the action."""
    if isinstance(space, spaces.Tuple | spaces.Dict):
        return _combinations(space)
    if isinstance(space, spaces.MultiBinary):
        sizes, starts = np.full(math.prod(space.shape), 2), np.zeros(1, np.int64)
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes, starts = _choices(space)
    else:
        raise PCIDError(
            f"PCID needs discrete actions, but the action space is {space}. Wrap the environment "
            "to offer a few fixed ones, for example with gymnasium.wrappers.DiscretizeAction."
        )
    count = _checks.integer("n_actions", math.prod(sizes.tolist()), 1, _checks.MAX_ACTIONS)
    if isinstance(space, spaces.Discrete):
        return count, int(space.start).__add__
    table = np.transpose(np.unravel_index(np.arange(count), sizes.tolist())) + starts
    return count, lambda number: table[number].astype(space.dtype).reshape(space.shape)


def action_numberer(space: spaces.Space[Any]) -> Callable[[Any], int]:
    """The inverse of that function. It gives −1 for what is not in the space."""
    count, action = action_decoder(space)
    numbers = {_key(space, action(number)): number for number in range(count)}
    return functools.partial(_number, space, numbers)


def _number(space: spaces.Space[Any], numbers: dict[Any, int], action: Any) -> int:
    return numbers.get(_key(space, action), -1)


def _key(space: Any, action: Any) -> Any:
    if isinstance(space, spaces.Dict):
        return tuple(_key(space[key], action[key]) for key in space)
    if isinstance(space, spaces.Tuple):
        return tuple(map(_key, space, action))
    return tuple(np.ravel(action).tolist())


def _combinations(space: Any) -> tuple[int, Callable[[int], Any]]:
    keys = sorted(space.spaces, key=str) if isinstance(space, spaces.Dict) else range(len(space))
    counts, decoders = zip(*(action_decoder(space[key]) for key in keys), strict=True)

    def action(number: int) -> Any:
        places = np.unravel_index(number, counts)
        parts = tuple(decode(int(at)) for decode, at in zip(decoders, places, strict=True))
        return dict(zip(keys, parts, strict=True)) if isinstance(space, spaces.Dict) else parts

    return _checks.integer("n_actions", math.prod(counts), 1, _checks.MAX_ACTIONS), action
