"""Partially observed problems with random moves, from their tables."""

from collections.abc import Iterable
from typing import Self

import numpy as np

from pcid_fast import _checks
from pcid_fast._terms import Field, Terms, as_json
from pcid_fast._types import Array, Doubles, Indices, Singles
from pcid_fast.envs._emissions import MAX_NOISE
from pcid_fast.envs._maze import grid_moves


class TabularPOMDP:
    """A `BatchEnv` whose observation is a one-hot symbol, plus N(0, noise²).

    The first observation is a blank symbol of its own, the last.

    Args:
        transitions: (actions, states, next states).
        emissions: (actions, next states, symbols).
        rewards: Whatever broadcasts to (actions, states, next states, symbols).
    """

    def __init__(
        self,
        transitions: Doubles,
        emissions: Doubles,
        rewards: Doubles,
        start: Doubles,
        horizon: int,
        noise: float = 0.0,
    ) -> None:
        self.horizon = _checks.integer("horizon", horizon, 1, _checks.MAX_HORIZON)
        self.n_actions, self.observation_shape = len(transitions), (emissions.shape[2] + 1,)
        self.transitions, self.emissions, self.start = transitions, emissions, start
        self.rewards = np.broadcast_to(rewards, (*transitions.shape, emissions.shape[2]))
        self._noise = _checks.number("noise", noise, 0, MAX_NOISE)
        self._sums = [each.cumsum(axis=-1) for each in (start, transitions, emissions)]
        self._states, self._level = np.zeros(0, np.int64), self.horizon
        self._terms: Terms | None = None

    def reset(self, n: int, seed: int) -> Singles:
        n = _checks.integer("n", n, 1, _checks.MAX_EPISODES)
        self._rng, self._level = np.random.default_rng(seed), 0
        self._states = self._drawn(np.tile(self._sums[0], (n, 1)))
        return self._shown(np.full(n, -1))

    def step(self, actions: Array) -> tuple[Singles, Doubles]:
        if self._level == self.horizon:
            raise _checks.PCIDError("No episode is in progress: call reset before step.")
        actions, before = np.asarray(actions), self._states
        whole = actions.shape == before.shape and actions.dtype.kind in "iu"
        if not (whole and actions.min() >= 0 and actions.max() < self.n_actions):
            raise _checks.PCIDError(
                f"actions must be {len(before)} integers from 0 to {self.n_actions - 1}."
            )
        self._states, self._level = self._drawn(self._sums[1][actions, before]), self._level + 1
        symbols = self._drawn(self._sums[2][actions, self._states])
        return self._shown(symbols), self.rewards[actions, before, self._states, symbols]

    def _named(self, symbols: Iterable[object], actions: Iterable[object]) -> Self:
        shown = as_json([*symbols, "(start)"])
        self._terms = Terms((Field("", 0, len(shown), shown),), as_json(actions))
        return self

    def _drawn(self, sums: Doubles) -> Indices:
        return (sums > self._rng.random((len(sums), 1)) * sums[:, -1:]).argmax(axis=1)

    def _shown(self, symbols: Indices) -> Singles:
        rows = np.zeros((len(symbols), *self.observation_shape), np.float32)
        rows[np.arange(len(rows)), symbols] = 1
        if self._noise:
            rows += self._noise * self._rng.standard_normal(rows.shape, np.float32)
        return rows


def tiger(horizon: int, accuracy: float = 0.85, noise: float = 0.0) -> TabularPOMDP:
    """A tiger is behind one of two doors (Kaelbling, Littman and Cassandra 1998).

    The actions are to listen, and to open the left or the right door. Listening costs 1, and gives
    the tiger's side with chance `accuracy`. Its door costs 100 and the other pays 10, and it is
    then placed anew.
    """
    right, coins = _checks.number("accuracy", accuracy, 0, 1), np.full((2, 2), 0.5)
    heard = np.array([[right, 1 - right], [1 - right, right]])
    rewards = np.array([[-1.0, -1], [-100, 10], [10, -100]])[..., None, None]
    tables = np.stack([np.eye(2), coins, coins]), np.stack([heard, coins, coins])
    env = TabularPOMDP(*tables, rewards, coins[0], horizon, noise)
    return env._named(("hear left", "hear right"), ("listen", "open left", "open right"))


def cheese_maze(horizon: int, slip: float = 0.0, noise: float = 0.0) -> TabularPOMDP:
    """Three dead ends hang from a corridor, and the middle one holds cheese (McCallum 1993).

    The actions are up, right, down and left. A mouse sees only the walls around it, or the cheese.
    Reaching that pays 1, and the next step puts it anywhere else.

    Args:
        slip: The chance that a step goes in a random direction instead.
    """
    slip, floor = _checks.number("slip", slip, 0, 1), np.ones((3, 5), bool)
    floor[1:, 1::2] = False
    moves, cheese = grid_moves(floor), 9
    cells = np.arange(len(moves))
    walls = (moves == cells[:, None]) @ (1 << np.arange(4))
    symbols = np.unique(np.where(cells == cheese, -1, walls), return_inverse=True)[1]
    intended, start = np.eye(len(cells))[moves.T], (cells != cheese) / (len(cells) - 1)
    transitions = (1 - slip) * intended + slip * intended.mean(axis=0)
    transitions[:, cheese] = start
    emissions = np.tile(np.eye(symbols.max() + 1)[symbols], (4, 1, 1))
    return TabularPOMDP(
        transitions, emissions, (cells == cheese)[:, None] * 1.0, start, horizon, noise
    )
