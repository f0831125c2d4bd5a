"""The trajectories, from which everything else is derived."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from pcid_fast._states.visits import Visits, reward_ranks, spread_evenly, transition_keys
from pcid_fast._tuning import Context
from pcid_fast._types import Array, Doubles, Features, Indices


@dataclass(frozen=True)
class Batch:
    """Whole episodes, a row for each."""

    actions: Array
    rewards: Doubles
    labels: Array
    """The states as they were decoded at the time, or −1 where that was in doubt."""
    rows: Array
    """Where each observation will be in the store's table, once `observations` are added to it."""
    observations: Features


@dataclass(frozen=True)
class Store:
    """Every action and reward, and as many observations as memory allows. It knows no states.

    A store never changes. Adding to one writes past the end of its arrays, where they have room.
    """

    actions: Array
    """(episodes, horizon)."""
    rewards: Array
    """In the narrowest type that holds all of them exactly."""
    table: Features
    """Observations. While they repeat exactly, each is here once."""
    places: Indices
    """Of each observation that is kept: episode × (horizon + 1) + level. They are in order."""
    rows: Array
    """Its row in the table."""

    @classmethod
    def empty(cls, horizon: int) -> "Store":
        steps, table = np.zeros((0, horizon)), np.zeros((0, 0), np.uint8)
        return cls(
            steps.astype(np.int16), steps, table, np.zeros(0, np.int64), np.zeros(0, np.int32)
        )

    @property
    def episodes(self) -> int:
        return len(self.actions)

    @property
    def horizon(self) -> int:
        return self.actions.shape[1]

    @functools.cached_property
    def levels(self) -> Indices:
        """Of each observation that is kept."""
        return self.places % (self.horizon + 1)

    @property
    def returns(self) -> Doubles:
        return self.rewards.sum(axis=1, dtype=np.float64)

    def plus(self, batch: Batch) -> "Store":
        places = self.episodes * (self.horizon + 1) + np.arange(batch.rows.size)
        return Store(
            extended(self.actions, batch.actions),
            extended(self.rewards, _narrowed(batch.rewards)),
            extended(self.table, batch.observations),
            extended(self.places, places),
            extended(self.rows, batch.rows.ravel()),
        )

    @property
    def is_whole(self) -> bool:
        """Whether every observation is still kept."""
        return len(self.places) == self.episodes * (self.horizon + 1)

    def ends(self) -> tuple[Features, Features]:
        """The first and the last observation of each episode. The store must be whole."""
        rows = self.rows.reshape(self.episodes, -1)
        return self.table[rows[:, 0]], self.table[rows[:, -1]]

    def arrivals(self, labels: Array, places: Indices) -> tuple[Indices, Indices, Indices]:
        """The previous state, the previous action and the state, at some places."""
        episodes, levels = np.divmod(places, self.horizon + 1)
        flat, later = labels.ravel(), levels > 0
        before = np.where(later, flat[places - 1], -1), self.actions[episodes, levels - 1] * later
        return before[0].astype(np.int64), before[1].astype(np.int64), flat[places].astype(np.int64)

    def kinds(
        self, context: Context, labels: Array, places: Indices, by_level: bool
    ) -> list[Indices]:
        """For some places, numbers for the transition that led there and for the one that followed.

        A sample needs the rare ones of both. Where a policy is good, only its mistakes show how two
        states differ.
        """
        episodes, levels = np.divmod(places, self.horizon + 1)
        arrivals, step = self.arrivals(labels, places), np.minimum(levels, self.horizon - 1)
        actions = np.where(levels < self.horizon, self.actions[episodes, step] + 1, 0)
        # A rare reward may be the only sign of a state.
        ranks = reward_ranks(context, self.rewards[episodes, step]) * (levels < self.horizon)
        departures = (
            arrivals[2],
            actions * context.tuning.reward_values + ranks,
            labels[episodes, step + 1],
        )
        keys = (transition_keys(*each) * (self.horizon + 1) for each in (arrivals, departures))
        return [context.kernels.number_distinct(each + levels * by_level)[1] for each in keys]

    def visits(self, context: Context, labels: Array, kept: Indices) -> Visits:
        """Some of the kept observations, with the states that `labels` gives their neighbours."""
        places = self.places[kept]
        episodes, levels = np.divmod(places, self.horizon + 1)
        steps, goes_on = (episodes, np.minimum(levels, self.horizon - 1)), levels < self.horizon
        return Visits(
            self.rows[kept].astype(np.int64),
            episodes,
            levels,
            *self.arrivals(labels, places)[:2],
            self.actions[steps].astype(np.int64),
            reward_ranks(context, self.rewards[steps] * goes_on),
            np.where(goes_on, labels[episodes, steps[1] + 1], -1).astype(np.int64),
        )

    def thinned(self, context: Context, labels: Array, by_level: bool) -> "Store":
        """Within its memory. The observations that go are those of the commonest transitions."""
        tuning = context.tuning
        steps = self.actions.nbytes + self.rewards.nbytes + labels.nbytes
        spare = max(tuning.kept_bytes - steps, tuning.kept_bytes // 2)
        room = min(tuning.kept_rows, spare // self.table[0].nbytes)
        if len(self.places) <= room:
            return self
        keys = self.kinds(context, labels, self.places, by_level)
        kept = spread_evenly(context, keys, self.levels, int(tuning.kept_share * room))
        used, rows = np.unique(self.rows[kept], return_inverse=True)
        table = np.empty((2 * room, self.table.shape[1]), self.table.dtype)[: len(used)]
        np.take(self.table, used, axis=0, out=table, mode="clip")
        return replace(self, table=table, places=self.places[kept], rows=rows.astype(np.int32))


def _narrowed(rewards: Doubles) -> Array:
    with np.errstate(all="ignore"):
        narrower = (rewards.astype(dtype) for dtype in (np.int8, np.float32))
        return next((each for each in narrower if np.array_equal(each, rewards)), rewards)


def extended(array: Array, extra: Array) -> Array:
    """Both, end to end, in time that grows only with `extra`. `array` is left as it is."""
    size, room = len(array) + len(extra), array.base
    dtype = np.result_type(array, extra) if len(array) else extra.dtype
    has_room = (
        isinstance(room, np.ndarray)
        and (room.shape[1:], room.dtype) == (extra.shape[1:], dtype)
        and room.ctypes.data == array.ctypes.data
        and len(room) >= size
    )
    if room is None or not has_room:
        # Pages that are never written cost no memory.
        room = np.empty((3 * size, *extra.shape[1:]), dtype)
        if len(array):
            room[: len(array)] = array
    room[len(array) : size] = extra
    return room[:size]
