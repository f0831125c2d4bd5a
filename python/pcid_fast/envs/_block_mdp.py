"""A simulator for any tabular block MDP."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pcid_fast import _checks, _kernels
from pcid_fast._checks import PCIDError
from pcid_fast._kernels.simulation import LevelTables, Stream
from pcid_fast._protocol import RollIn, offers_roll_in
from pcid_fast._types import Array, Doubles, Indices, Singles
from pcid_fast.envs._emissions import EmissionFunction, KernelEmission, TableEmission

_MAX_BATCH = 10_000_000


@dataclass
class _Batch:
    kernels: _kernels.Kernels
    stream: Stream
    generator: np.random.Generator | None
    emission: Any
    states: Indices
    level: int = 0

    def __getstate__(self) -> dict[str, Any]:
        """Kernels own threads and suit one processor, so a copy gets its own."""
        native = not isinstance(self.stream, np.random.Generator)
        stream: Any = self.stream
        stream = stream.__getstate__() if native else stream
        return {**vars(self), "kernels": "native" if native else "numpy", "stream": stream}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, kernels=_kernels.select(state["kernels"]))
        if state["kernels"] == "native":
            kind: Any = type(self.kernels.stream(0))
            self.stream = kind.__new__(kind)
            kind.__setstate__(self.stream, state["stream"])


@offers_roll_in
class BlockMDP:
    """A tabular MDP whose states are seen only through an emission.

    Args:
        transitions: For each level, probabilities of shape (states, actions, next states).
        rewards: For each level, rewards of shape (states, actions).
        start: The probability of each state at level 0.
        emission: A `GaussianEmission`, a `BernoulliEmission`, or a function
            `(level, states, rng)` that returns one observation for each of `states`.
        reward_probability: The chance that a reward is paid; otherwise the step pays 0.
    """

    def __init__(
        self,
        transitions: Sequence[ArrayLike] | Array,
        rewards: Sequence[ArrayLike] | Array,
        start: ArrayLike,
        emission: KernelEmission | EmissionFunction,
        *,
        reward_probability: float | Sequence[ArrayLike] | Array = 1.0,
    ) -> None:
        self.horizon = _checks.integer("horizon", len(transitions), 1, _checks.MAX_HORIZON)
        self.start = _distributions("start", start, 1)
        # A stationary world gives one table for every level, and it may be large.
        given, checked = list(transitions), dict[int, Doubles]()
        for level, table in enumerate(given):
            if id(table) not in checked:
                checked[id(table)] = _distributions(f"transitions[{level}]", table, 3)
        self.transitions = tuple(checked[id(table)] for table in given)
        self.n_states = (len(self.start), *(table.shape[2] for table in self.transitions))
        self.n_actions = self.transitions[0].shape[1]
        self._check_sizes()
        self._amounts = self._pair_tables("rewards", rewards)
        if np.isscalar(reward_probability):
            reward_probability = [np.full(a.shape, reward_probability) for a in self._amounts]
        self._chances = self._pair_tables("reward_probability", reward_probability)
        if any(((chance < 0) | (chance > 1)).any() for chance in self._chances):
            raise PCIDError("reward_probability must be from 0 to 1.")
        self.mean_rewards = tuple(map(np.multiply, self._amounts, self._chances))
        if isinstance(emission, KernelEmission):
            emission._check_covers(self.n_states)
        elif not callable(emission):
            raise _checks.PCIDTypeError(
                "emission must be a GaussianEmission, a BernoulliEmission or a function "
                f"(level, states, rng), not {type(emission).__name__}."
            )
        self._emission = emission
        self._start_tables = sampling_tables(self.start[None, None], np.zeros(1), np.ones(1))
        branches = {id(table): _branches(table) for table in checked.values()}
        self._tables = [
            (self.n_actions, *branches[id(table)], _payouts(amounts, chances))
            for table, amounts, chances in zip(
                self.transitions, self._amounts, self._chances, strict=True
            )
        ]
        self._batch: _Batch | None = None

    def reset(self, n: int, seed: int) -> Array:
        """Starts `n` episodes. `seed` drives their noise and never changes the MDP."""
        return self._emit(self._start(n, seed))

    def _start(self, n: int, seed: int) -> _Batch:
        nowhere = np.zeros(_checks.integer("n", n, 1, _MAX_BATCH), np.int64)
        batch = self._new_batch(nowhere, seed)
        batch.states, _ = batch.kernels.advance(nowhere, nowhere, *self._start_tables, batch.stream)
        self._batch = batch
        return batch

    def _roll_in(self, seed: int, roll_in: RollIn) -> tuple[Array, Doubles] | None:
        """What `reset` and a `step` for each level of the roll_in would give, and the returns."""
        if not isinstance(self._emission, TableEmission):
            return None
        batch, levels = self._start(len(roll_in.policies), seed), len(roll_in.actions)
        batch.states, returns = batch.kernels.roll_in(
            batch.states, self._emission._calls(levels), self._tables, *roll_in, batch.stream
        )
        batch.level = levels
        return self._emit(batch), returns

    def step(self, actions: Array) -> tuple[Array, Array]:
        batch = self._batch
        if batch is None or batch.level == self.horizon:
            raise PCIDError("No episode is in progress: call reset before step.")
        actions = _checks.action_array(actions, len(batch.states))
        batch.states, rewards = batch.kernels.advance(
            batch.states, actions, *self._tables[batch.level], batch.stream
        )
        batch.level += 1
        return self._emit(batch), rewards

    @property
    def observation_shape(self) -> tuple[int, ...]:
        return np.shape(self.observe(0, [int(self.start.argmax())], seed=0))[1:]

    @property
    def latent_states(self) -> Indices:
        """The true state of each episode in progress. It is for evaluation, not for learners."""
        if self._batch is None:
            raise PCIDError("No episode is in progress: call reset first.")
        return self._batch.states.copy()

    def observe(self, level: int, states: ArrayLike, seed: int) -> Array:
        """Fresh observations of the given true states. Episodes in progress are not affected."""
        level = _checks.integer("level", level, 0, self.horizon)
        array = np.asarray(states)
        if array.ndim != 1 or array.dtype.kind not in "iu":
            raise _checks.PCIDTypeError("states must be a one-dimensional array of integers.")
        if ((array < 0) | (array >= self.n_states[level])).any():
            raise PCIDError(
                f"states at level {level} must be from 0 to {self.n_states[level] - 1}."
            )
        return self._emit(self._new_batch(array.astype(np.int64), seed, level))

    def _reseed(self, seed: int) -> None:
        """Gives the rest of the episodes in progress other noise."""
        if batch := self._batch:
            self._batch = replace(
                self._new_batch(batch.states, seed, batch.level), emission=batch.emission
            )

    def _new_batch(self, states: Indices, seed: int, level: int = 0) -> _Batch:
        seed = _checks.integer("seed", seed, 0, _checks.MAX_SEED)
        kernels = _kernels.active()
        stream, emission = kernels.stream(seed), self._emission
        if isinstance(emission, KernelEmission):
            return _Batch(kernels, stream, None, emission._for_a_batch(), states, level)
        return _Batch(kernels, stream, np.random.default_rng([seed, 1]), emission, states, level)

    def _emit(self, batch: _Batch) -> Array:
        if batch.generator is None:
            return batch.emission._emit(batch.level, batch.states, batch.kernels, batch.stream)
        return batch.emission(batch.level, batch.states.copy(), batch.generator)

    def _check_sizes(self) -> None:
        _checks.integer("n_actions", self.n_actions, 1, _checks.MAX_ACTIONS)
        _checks.integer("The number of states", max(self.n_states), 1, _checks.MAX_STATES)
        _checks.within_pair_limit(self.horizon, max(self.n_states), self.n_actions)
        for level, table in enumerate(self.transitions):
            expected = (self.n_states[level], self.n_actions, table.shape[2])
            if table.shape != expected:
                raise PCIDError(
                    f"transitions[{level}] must have shape {expected}, not {table.shape}."
                )

    def _pair_tables(self, name: str, tables: Any) -> list[Doubles]:
        if len(tables) != self.horizon:
            raise PCIDError(
                f"{name} must have a table for each of the {self.horizon} levels that have "
                f"transitions, not {len(tables)}."
            )
        return [
            _checks.finite_array(f"{name}[{level}]", table, (count, self.n_actions)).astype(float)
            for level, (table, count) in enumerate(zip(tables, self.n_states, strict=False))
        ]


def _distributions(name: str, table: ArrayLike, dimensions: int) -> Doubles:
    array = _checks.finite_array(name, table).astype(np.float64)
    if array.ndim != dimensions or array.size == 0:
        raise PCIDError(f"{name} must have {dimensions} non-empty axes, not shape {array.shape}.")
    totals = array.sum(axis=-1, keepdims=True)
    if array.min() < 0 or np.abs(totals - 1).max() > 1e-5:
        raise PCIDError(f"{name} must hold probabilities that sum to 1 along the last axis.")
    array /= totals
    array.flags.writeable = False
    return array


def sampling_tables(transitions: Doubles, amounts: Doubles, chances: Doubles) -> LevelTables:
    """The tables of `Kernels.advance`."""
    return transitions.shape[1], *_branches(transitions), _payouts(amounts, chances)


def _payouts(amounts: Doubles, chances: Doubles) -> Doubles:
    return np.stack([amounts.ravel(), chances.ravel()], axis=1)


def _branches(transitions: Doubles) -> tuple[Indices, Singles]:
    """For each pair, only the successors that are possible, and the thresholds between them."""
    rows = transitions.reshape(-1, transitions.shape[2])
    branches = np.count_nonzero(rows, axis=1)[:, None]
    columns = np.arange(branches.max())
    possible_first = np.argsort(rows == 0, axis=1, kind="stable")
    successors = np.take_along_axis(possible_first, np.minimum(columns, branches - 1), axis=1)
    thresholds = np.take_along_axis(rows, successors, axis=1).cumsum(axis=1)[:, :-1]
    return successors, thresholds.astype(np.float32)
