"""Built-in ways for a latent state to show itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from pcid_fast import _checks
from pcid_fast._kernels import Kernels
from pcid_fast._kernels.simulation import EmissionCall, Stream
from pcid_fast._types import Array, Indices, Singles

MAX_NOISE = 1e6
_VECTOR_WIDTH = 8
"""So many means are added in one instruction, and fewer one by one."""

EmissionFunction = Callable[[int, Indices, np.random.Generator], Array]


class KernelEmission(ABC):
    """An emission that runs on the simulation kernels."""

    @abstractmethod
    def _emit(self, level: int, states: Indices, kernels: Kernels, stream: Stream) -> Array: ...

    def _for_a_batch(self) -> "KernelEmission":
        """One that remembers a distractor from step to step needs a copy for each batch."""
        return self

    def _check_covers(self, n_states: tuple[int, ...]) -> None:  # noqa: B027
        """Refuses state counts that this emission has no observations for."""


class TableEmission(KernelEmission):
    """Has a row for each state, in one table for all levels or in one table for each."""

    def __init__(self, name: str, tables: ArrayLike) -> None:
        self._name = name
        listed = isinstance(tables, list | tuple) and len(tables) > 0
        self._shared = np.ndim(tables[0]) != 2 if listed else np.ndim(tables) != 3  # type: ignore[index]
        self._tables: list[Singles] = []
        for table in [tables] if self._shared else tables:  # type: ignore[union-attr]
            array = _checks.finite_array(name, table)
            if array.ndim != 2:
                raise _checks.PCIDError(
                    f"{name} must have shape (states, width), or be a list of such tables with "
                    f"one for each level, not shape {array.shape}."
                )
            _checks.integer("The observation width", array.shape[1], 1, _checks.MAX_WIDTH)
            self._tables.append(np.array(array, np.float32, order="C"))
        if len({table.shape[1] for table in self._tables}) > 1:
            raise _checks.PCIDError(f"{name} must have the same width at every level.")

    @abstractmethod
    def _call(self, level: int) -> EmissionCall: ...

    def _calls(self, levels: int) -> list[EmissionCall]:
        return [self._call(0)] * levels if self._shared else list(map(self._call, range(levels)))

    def _emit(self, level: int, states: Indices, kernels: Kernels, stream: Stream) -> Array:
        name, *table = self._call(level)
        return getattr(kernels, name)(states, *table, stream)

    def _index(self, level: int) -> int:
        return 0 if self._shared else level

    def _check_covers(self, n_states: tuple[int, ...]) -> None:
        if not self._shared and len(self._tables) != len(n_states):
            raise _checks.PCIDError(
                f"{self._name} must have a table for each of the {len(n_states)} levels from 0 to "
                f"the horizon, not {len(self._tables)}."
            )
        for level, count in enumerate(n_states):
            rows = len(self._tables[self._index(level)])
            if rows < count:
                raise _checks.PCIDError(
                    f"{self._name} has {rows} rows, but level {level} has {count} states."
                )


class GaussianEmission(TableEmission):
    """The state's row of `means`, plus independent N(0, noise²) on every coordinate.

    `means` has shape (states, width), or is a list of such tables for levels 0 to the horizon.
    """

    def __init__(self, means: ArrayLike, noise: float) -> None:
        super().__init__("means", means)
        self._noise = _checks.number("noise", noise, 0, MAX_NOISE)
        self._width = self._tables[0].shape[1]
        # The last columns are often pure noise, and adding zeros to them takes time.
        used = max(np.flatnonzero(table.any(axis=0)).max(initial=0) for table in self._tables) + 1
        used = max(used, _VECTOR_WIDTH)
        self._tables = [np.ascontiguousarray(table[:, :used]) for table in self._tables]

    def _call(self, level: int) -> EmissionCall:
        return "emit_gaussian", self._tables[self._index(level)], self._width, self._noise


class BernoulliEmission(TableEmission):
    """Independent zeros and ones, with the state's row of `probabilities`.

    `probabilities` has shape (states, width), or is a list of such tables for levels 0 to the
    horizon.
    """

    def __init__(self, probabilities: ArrayLike) -> None:
        super().__init__("probabilities", probabilities)
        if any(((table < 0) | (table > 1)).any() for table in self._tables):
            raise _checks.PCIDError("probabilities must be from 0 to 1.")
        # A fair coin needs one random bit, where any other chance needs 24.
        self._coins = [
            (_pack(table == 1), _pack(table == 0.5)) if np.isin(table, (0, 0.5, 1)).all() else None
            for table in self._tables
        ]

    def _call(self, level: int) -> EmissionCall:
        table, coins = self._tables[self._index(level)], self._coins[self._index(level)]
        return ("emit_coins", *coins, table.shape[1]) if coins else ("emit_bernoulli", table)


def _pack(mask: Array) -> Array:
    padded = np.pad(mask, ((0, 0), (0, -mask.shape[1] % 64)))
    return np.packbits(padded, axis=1, bitorder="little").view(np.uint64)
