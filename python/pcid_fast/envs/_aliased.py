"""Problems in which one observation does not show the state."""

import numpy as np

from pcid_fast import _checks
from pcid_fast.envs._block_mdp import BlockMDP
from pcid_fast.envs._emissions import GaussianEmission
from pcid_fast.envs._maze import grid_moves

_LARGEST_SIDE = 45
_LONGEST_CORRIDOR = 1000
"""Both keep the dense table of transitions near 128 MiB."""


def room(
    horizon: int,
    rows: int = 6,
    columns: int = 8,
    symbols: int = 4,
    noise: float = 0.0,
    slip: float = 0.0,
    seed: int = 0,
) -> BlockMDP:
    """An open room whose cells each show one of a few symbols (George et al. 2021).

    The actions are up, right, down and left, from the top left corner. Every step that is taken
    from the opposite corner pays 1. An observation is the one-hot symbol plus N(0, noise²).

    Args:
        slip: The chance that a step goes in a random direction instead.
        seed: Fixes each cell's symbol.
    """
    rows = _checks.integer("rows", rows, 1, _LARGEST_SIDE)
    columns = _checks.integer("columns", columns, 1, _LARGEST_SIDE)
    horizon = _long_enough(horizon, rows + columns - 1, "fewer rows or columns")
    symbols = _checks.integer("symbols", symbols, 1, _LARGEST_SIDE**2)
    slip = _checks.number("slip", slip, 0, 1)
    layout = np.random.default_rng(_checks.integer("seed", seed, 0, _checks.MAX_SEED))

    cells = np.arange(rows * columns)
    _checks.within_pair_limit(horizon, len(cells), 4)
    intended = np.eye(len(cells))[grid_moves(np.ones((rows, columns), bool))]
    rewards = np.zeros(intended.shape[:2])
    rewards[-1] = 1
    return BlockMDP(
        [(1 - slip) * intended + slip * intended.mean(axis=1, keepdims=True)] * horizon,
        [rewards] * horizon,
        cells == 0,
        GaussianEmission(np.eye(symbols)[layout.integers(symbols, size=len(cells))], noise),
    )


def t_maze(horizon: int, length: int = 10, noise: float = 0.0, seed: int = 0) -> BlockMDP:
    """A cue in the first cell says which turn pays at the end of a bare corridor (Bakker 2001).

    The actions are on, back, left and right. A turn at the junction ends the episode, and pays 1 if
    it is the cue's. An observation is one-hot, plus N(0, noise²): either cue, the corridor, the
    junction, or the end.

    Args:
        length: The steps from the cue to the junction.
        seed: Fixes which turn each cue stands for.
    """
    length = _checks.integer("length", length, 1, _LONGEST_CORRIDOR)
    horizon = _long_enough(horizon, length + 1, "a shorter length")
    layout = np.random.default_rng(_checks.integer("seed", seed, 0, _checks.MAX_SEED))

    cues, places = np.divmod(cells := np.arange(2 * (length + 1)), length + 1)
    ended, junctions = len(cells), places == length
    _checks.within_pair_limit(horizon, ended + 1, 4)
    turned = np.where(junctions, ended, cells)
    moves = np.stack([cells + ~junctions, cells - (places > 0), turned, turned], axis=1)
    rewards = np.zeros((ended + 1, 4))
    rewards[cells[junctions], 2 + layout.permutation(2)] = 1
    shown = np.append(np.where(places == 0, cues, 2 + junctions), 4)
    return BlockMDP(
        [np.eye(ended + 1)[np.vstack([moves, np.full(4, ended)])]] * horizon,
        [rewards] * horizon,
        np.append(places == 0, False) / 2,
        GaussianEmission(np.eye(5)[shown], noise),
    )


def _long_enough(horizon: int, needed: int, remedy: str) -> int:
    horizon = _checks.integer("horizon", horizon, 1, _checks.MAX_HORIZON)
    if horizon < needed:
        raise _checks.PCIDError(
            f"The first reward takes {needed} steps, and the horizon is {horizon}. "
            f"Raise the horizon, or choose {remedy}."
        )
    return horizon
