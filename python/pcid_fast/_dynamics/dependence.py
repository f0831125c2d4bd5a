"""Bayes factors for tables of counts, each row of which has a Dirichlet(½) prior."""

import math

import numpy as np

from pcid_fast._types import Array, Doubles, Indices


def log_gamma_of_halves(size: int) -> Doubles:
    """The logarithm of Γ(k / 2), for each k from 1 up to `size`."""
    table = np.zeros(size + 4)
    for k, first in ((1, math.lgamma(0.5)), (2, 0.0)):
        table[k::2] = first + np.append(0, np.log(np.arange(k, size + 2, 2) / 2).cumsum())
    return table


def odds_that_some_differ(gains: Doubles) -> Array:
    """From each pair's log Bayes factor, along the last axis: that half differ, or about one."""
    shares = 0.5, 1 / (gains.shape[-1] + 1)
    sums = [np.logaddexp(math.log(1 - p), math.log(p) + gains).sum(axis=-1) for p in shares]
    return np.maximum(*sums)


def dependence(cells: Indices, causes: Indices, outcomes: Indices, tolerance: float) -> float:
    """The log Bayes factor for the outcome depending on the cause, within some of the cells.

    Args:
        tolerance: A dependence weaker than this many nats a row is of no interest.
    """
    cells, _ = _crossed(np.zeros_like(cells), cells)
    outcomes, cell_of_outcome = _crossed(cells, outcomes)
    kinds = np.bincount(cell_of_outcome)
    varied = kinds[cells] > 1
    if not varied.any():
        return 0.0
    cells, causes, outcomes = cells[varied], causes[varied], outcomes[varied]
    log_gamma = log_gamma_of_halves(2 * len(cells) + kinds.max())

    def fit(causes: Indices) -> tuple[Doubles, Indices]:
        """Each cell's log likelihood, and the rows of its commonest cause."""
        rows, cell_of_row = _crossed(cells, causes)
        entries, row_of_entry = _crossed(rows, outcomes)
        sizes, own = np.bincount(rows), kinds[cell_of_row]
        by_row = np.bincount(row_of_entry, log_gamma[2 * np.bincount(entries) + 1] - log_gamma[1])
        by_row += log_gamma[own] - log_gamma[2 * sizes + own]
        largest = np.zeros(len(kinds), np.int64)
        np.maximum.at(largest, cell_of_row, sizes)
        return np.bincount(cell_of_row, by_row, len(kinds)), largest

    (apart, largest), (together, sizes) = fit(causes), fit(np.zeros_like(causes))
    gains = apart - together - tolerance * (sizes - largest)
    return float(odds_that_some_differ(gains[sizes > largest])) if (sizes > largest).any() else 0.0


def _crossed(first: Indices, second: Indices) -> tuple[Indices, Indices]:
    """A number for each row's two values together, and the first value of each such number."""
    stride = second.max(initial=0) + 2
    distinct, numbers = np.unique(first * stride + second + 1, return_inverse=True)
    return numbers, distinct // stride
