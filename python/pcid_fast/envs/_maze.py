"""A maze that is seen as a picture, through noise and among other walkers."""

import copy

import numpy as np

from pcid_fast import _checks
from pcid_fast._kernels import Kernels
from pcid_fast._kernels.simulation import Stream
from pcid_fast._types import Array, Doubles, Indices
from pcid_fast.envs._block_mdp import BlockMDP, sampling_tables
from pcid_fast.envs._emissions import MAX_NOISE, KernelEmission
from pcid_fast.envs._film import Film, Pictures

_MOVES = (-1, 0), (0, 1), (1, 0), (0, -1)
_AGENT, _WALKERS, _WALLS = range(3)
"""The colour channel of each."""
_LARGEST = 63
"""The side at which the cells still number no more than a level's states may."""


def visual_maze(
    horizon: int,
    size: int = 11,
    noise: float = 0.1,
    slip: float = 0.0,
    distractors: int = 0,
    tile: int = 1,
    seed: int = 0,
    covering: bool = False,
    background: Pictures | None = None,
) -> BlockMDP:
    """Four rooms, seen from above as an RGB image: the agent in red and the walls in blue.

    The actions are up, right, down and left, from the top left corner. The goal is the furthest
    cell within two thirds of the horizon, and every step that is taken from it pays 1.

    Args:
        size: The cells along each side. With 11 there are 104 states, and with 33 there are 1,028.
        noise: The deviation of the Gaussian noise on every value. The agent's brightness is 1.
        slip: The chance that a step goes in a random direction instead.
        distractors: Green walkers that start anywhere, wander at random, and affect nothing.
        tile: The pixels along each side of a cell.
        seed: Fixes where the doors are.
        covering: Whether a walker hides the agent when they share a cell.
        background: One picture or several, as files or as arrays of rows, columns and RGB, in
            bytes or from 0 to 1. In each episode, the floor shows a window that drifts over one.
    """
    horizon = _checks.integer("horizon", horizon, 1, _checks.MAX_HORIZON)
    size = _checks.integer("size", size, 3, _LARGEST)
    noise, slip = _checks.number("noise", noise, 0, MAX_NOISE), _checks.number("slip", slip, 0, 1)
    distractors = _checks.integer("distractors", distractors, 0, 1000)
    tile = _checks.integer("tile", tile, 1, _checks.MAX_WIDTH)
    _checks.integer("The observation width", 3 * (size * tile) ** 2, 1, _checks.MAX_WIDTH)
    if not isinstance(covering, bool | np.bool_):
        raise _checks.PCIDTypeError(f"covering must be True or False, not {covering!r}.")
    film = None if background is None else Film(background, size * tile)
    layout = np.random.default_rng(_checks.integer("seed", seed, 0, _checks.MAX_SEED))

    floor = _four_rooms(size, layout)
    moves = grid_moves(floor)
    _checks.within_pair_limit(horizon, *moves.shape)
    intended = np.eye(len(moves))[moves]
    wandering = intended.mean(axis=1, keepdims=True)
    rewards = np.zeros(moves.shape)
    rewards[_furthest(moves, 2 * horizon // 3)] = 1
    return BlockMDP(
        [(1 - slip) * intended + slip * wandering] * horizon,
        [rewards] * horizon,
        np.arange(len(moves)) == 0,
        _Picture(floor, tile, noise, distractors, wandering, bool(covering), film),
    )


def _four_rooms(size: int, layout: np.random.Generator) -> Array:
    floor, middle = np.ones((size, size), bool), size // 2
    floor[middle] = floor[:, middle] = False
    for wall in (floor[middle], floor[:, middle]):
        wall[[layout.integers(middle), layout.integers(middle + 1, size)]] = True
    return floor


def grid_moves(floor: Array) -> Indices:
    """For each cell of the floor and each action, the next cell. A wall stops the move."""
    numbers = np.pad(
        np.where(floor, floor.cumsum().reshape(floor.shape) - 1, -1), 1, constant_values=-1
    )
    rows, columns = np.nonzero(numbers >= 0)
    targets = np.stack([numbers[rows + down, columns + right] for down, right in _MOVES], axis=1)
    return np.where(targets < 0, np.arange(len(rows))[:, None], targets)


def _furthest(moves: Indices, most_steps: int) -> int:
    seen = frontier = np.zeros(1, np.int64)
    for _ in range(most_steps):
        if not len(new := np.setdiff1d(moves[frontier], seen)):
            break
        seen, frontier = np.append(seen, new), new
    return int(frontier[-1])


class _Picture(KernelEmission):
    def __init__(
        self,
        floor: Array,
        tile: int,
        noise: float,
        walkers: int,
        wandering: Doubles,
        covering: bool,
        film: Film | None,
    ) -> None:
        cells = np.kron(
            np.where(floor, floor.cumsum().reshape(floor.shape), 0), np.ones((tile, tile), int)
        )
        self._shape, self._noise, self._walkers = (*cells.shape, 3), noise, walkers
        self._empty = (
            ((cells == 0)[..., None] * (np.arange(3) == _WALLS)).astype(np.float32).reshape(1, -1)
        )
        count = len(wandering)
        by_cell = np.argsort(cells.ravel(), kind="stable")[-count * tile**2 :]
        self._pixels = 3 * by_cell.reshape(count, -1)
        self._start = sampling_tables(np.full((1, 1, count), 1 / count), np.zeros(1), np.ones(1))
        self._step = sampling_tables(wandering, np.zeros(count), np.ones(count))
        self._places: Indices | None = None
        self._covering, self._film = covering, film
        self._windows: Indices | None = None
        self._floor = np.repeat(cells.ravel() > 0, 3)

    def _for_a_batch(self) -> "_Picture":
        return copy.copy(self)

    def _emit(self, level: int, states: Indices, kernels: Kernels, stream: Stream) -> Array:
        n, width = len(states), self._empty.shape[1]
        rows = kernels.emit_gaussian(np.zeros_like(states), self._empty, width, self._noise, stream)
        episodes, shown = np.arange(n)[:, None], np.ones((n, 1), np.float32)
        if self._walkers:
            zeros = np.zeros(n * self._walkers, np.int64)
            before, tables = (
                (zeros, self._start) if self._places is None else (self._places, self._step)
            )
            self._places = kernels.advance(before, zeros, *tables, stream)[0]
        walkers = (states[:0] if self._places is None else self._places).reshape(self._walkers, n)
        if self._film:
            self._windows = self._film.moved(self._windows, n, kernels, stream)
            behind = self._film.shown(self._windows).reshape(n, -1) * self._floor
            for places in (states, *walkers):
                behind[episodes[..., None], self._pixels[places][..., None] + np.arange(3)] = 0
            rows += behind
        if self._covering:
            shown[(walkers == states).any(axis=0)] = 0
        values, firsts = rows.reshape(-1), width * episodes
        values[firsts + _AGENT + self._pixels[states]] += shown
        np.add.at(values, (firsts + _WALKERS + self._pixels[walkers]).ravel(), np.float32(1))
        return rows.reshape(n, *self._shape)
