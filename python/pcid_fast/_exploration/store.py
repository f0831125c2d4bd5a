"""The trajectories, from which everything else is derived."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from pcid_fast._model.dynamics import reward_origin
from pcid_fast._states.visits import Visits, packed, reward_ranks, spread_evenly
from pcid_fast._tuning import Context
from pcid_fast._types import Array, Doubles, Features, Indices


@dataclass(frozen=True)
class Batch:
    """Episodes, a row for each."""

    actions: Array
    rewards: Doubles
    labels: Array
    """The states as they were decoded at the time, or −1 where that was in doubt."""
    rows: Array
    """Where each observation will be in the store's table, once `observations` are added to it.
    It is −1 after a recording was cut short."""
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
    lengths: Array
    """The steps of each episode that are known: all, unless a recording was cut short."""

    @classmethod
    def empty(cls, horizon: int) -> "Store":
        steps, table = np.zeros((0, horizon)), np.zeros((0, 0), np.uint8)
        places, rows, lengths = np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0, np.int16)
        return cls(steps.astype(np.int16), steps, table, places, rows, lengths)

    @property
    def episodes(self) -> int:
        return len(self.actions)

    @property
    def horizon(self) -> int:
        return self.actions.shape[1]

    @functools.cached_property
    def levels(self) -> Indices:
        """Of each observation that is kept."""
        return self._located(self.places)[1]

    @functools.cached_property
    def returns(self) -> Doubles:
        return self.rewards.sum(axis=1, dtype=np.float64)

    def plus(self, batch: Batch) -> "Store":
        seen = batch.rows >= 0
        places = self.episodes * (self.horizon + 1) + np.flatnonzero(seen)
        return Store(
            extended(self.actions, batch.actions),
            extended(self.rewards, _narrowed(batch.rewards)),
            extended(self.table, batch.observations),
            extended(self.places, places),
            extended(self.rows, batch.rows[seen]),
            extended(self.lengths, seen.sum(axis=1, dtype=np.int16) - np.int16(1)),
        )

    @property
    def reward_origin(self) -> float:
        """Is taken from every reward before it is counted. Only the first episode decides it."""
        return reward_origin(self.rewards[:1, : self.lengths[:1].sum()])

    @property
    def looks(self) -> Array:
        """(episodes, horizon + 1): each observation's row in the table, or −1 if it is not kept."""
        if len(self.places) == self.episodes * (self.horizon + 1):
            return self.rows.reshape(self.episodes, self.horizon + 1)
        looks = np.full((self.episodes, self.horizon + 1), -1, self.rows.dtype)
        looks.ravel()[self.places] = self.rows
        return looks

    @property
    def is_whole(self) -> bool:
        """Whether every observation is still kept."""
        return len(self.places) == self.episodes + int(self.lengths.sum())

    def ends(self) -> tuple[Features, Features]:
        """The first and the last observation of each episode. None may have been dropped."""
        looks = self.looks
        return self.table[looks[:, 0]], self.table[looks[np.arange(len(looks)), self.lengths]]

    def arrivals(self, labels: Array, places: Indices) -> tuple[Indices, Indices, Indices]:
        """The previous state, the previous action and the state, at some places."""
        before = self._before(labels, places, *self._located(places))
        return before[0].astype(int), before[1].astype(int), labels.take(places).astype(int)

    def kinds(self, context: Context, labels: Array, places: Indices, by_level: bool) -> Indices:
        """For some places, a row of numbers for the transition into each, and one for the next.

        A sample needs the rare ones of both. Where a policy is good, only its mistakes show how two
        states differ, and a rare reward may be the only sign of a state.
        """
        episodes, levels = self._located(places)
        actions, ranks, successors = self._after(context, labels, places, episodes, levels)
        own = packed(levels * by_level, labels.take(places))
        arrivals = packed(own, *self._before(labels, places, episodes, levels))
        departures = packed(own, np.where(levels < self.horizon, actions, -1), ranks, successors)
        return np.stack(
            [context.kernels.number_distinct(each)[1] for each in (arrivals, departures)]
        )

    def visits(self, context: Context, labels: Array, kept: Indices) -> Visits:
        """Some of the kept observations, with the states that `labels` gives their neighbours."""
        places = self.places[kept]
        where = self._located(places)
        around = (
            *self._before(labels, places, *where),
            *self._after(context, labels, places, *where),
        )
        return Visits(self.rows[kept].astype(int), *where, *(each.astype(int) for each in around))

    def _located(self, places: Indices) -> tuple[Indices, Indices]:
        """Their episodes and levels. NumPy divides much faster than it takes a remainder."""
        episodes = places // (self.horizon + 1)
        return episodes, places - episodes * (self.horizon + 1)

    def _before(
        self, labels: Array, places: Indices, episodes: Indices, levels: Indices
    ) -> tuple[Array, Array]:
        """The previous state and action, which are −1 and 0 at level 0."""
        later, earlier = levels > 0, places - 1
        return np.where(later, labels.take(earlier), -1), self.actions.take(
            earlier - episodes
        ) * later

    def _after(
        self, context: Context, labels: Array, places: Indices, episodes: Indices, levels: Indices
    ) -> tuple[Array, Array, Array]:
        """The action, the reward's rank and the next state, which is −1 at the last level."""
        goes_on = levels < self.horizon
        following = places + goes_on
        steps = following - episodes - 1
        ranks = reward_ranks(context, self.rewards.take(steps) * goes_on)
        return self.actions.take(steps), ranks, np.where(goes_on, labels.take(following), -1)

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
        is_used = np.zeros(len(self.table), bool)
        is_used[self.rows[kept]] = True
        used, rows = np.flatnonzero(is_used), is_used.cumsum()[self.rows[kept]] - 1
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
