"""Bayes factors for whether some rows of a table of counts have distributions of their own."""

import math

import numpy as np

from pcid_fast._kernels import Kernels
from pcid_fast._types import Array, Doubles, Indices


def log_rising(start: Array | float, steps: Array) -> Doubles:
    """The logarithm of start × (start + 1) × …, with `steps` factors, by Stirling's series.

    SciPy has this, and takes longer to import than many fits take.
    """

    def log_gamma(x: Array | float) -> Doubles:
        y = x + 3
        return (y - 0.5) * np.log(y) - y + 1 / (12 * y) - np.log(x * (x + 1) * (x + 2))

    return log_gamma(start + steps) - log_gamma(start)


def own_gain(counts: Array, shares: Doubles) -> Doubles:
    """For counts of outcomes in a row with a Dirichlet prior on `shares`, against `shares` itself.

    Summed over a row, less the log factorial of its size, it is the row's log Bayes factor.
    """
    return log_rising(shares, counts) - counts * np.log(shares)


def odds_that_some_differ(gains: Doubles) -> Array:
    """From each pair's log Bayes factor, along the last axis: that half differ, or about one."""
    shares = 0.5, 1 / (gains.shape[-1] + 2)
    sums = [np.logaddexp(math.log(1 - p), math.log(p) + gains).sum(axis=-1) for p in shares]
    return np.maximum(*sums)


def dependence(
    kernels: Kernels, cells: Indices, causes: list[Array], outcomes: Array, tolerance: float
) -> float:
    """The best log Bayes factor for the outcome depending on a cause, within some of the cells.

    Args:
        causes: Each has a value of −1 or more for each row.
        tolerance: A dependence weaker than this many nats a row is of no interest.
    """

    def crossed(first: Indices, second: Array) -> tuple[Indices, Indices]:
        """A number for each row's two values together, and the first value of each such number."""
        stride = int(second.max(initial=0)) + 2
        distinct, numbers = kernels.number_distinct(first * stride + second + 1)
        return numbers, distinct // stride

    cells = kernels.number_distinct(cells)[1]
    outcomes, cell_of_outcome = crossed(cells, outcomes)
    sizes = np.bincount(cells)
    shares = np.bincount(outcomes) / sizes[cell_of_outcome]
    varied, best = shares[outcomes] < 1, 0.0
    cells, outcomes = cells[varied], outcomes[varied]
    for cause in causes if len(cells) else ():
        rows, cell_of_row = crossed(cells, cause[varied])
        entries, outcome_of_entry = crossed(outcomes, cause[varied])
        by_entry = own_gain(np.bincount(entries), shares[outcome_of_entry])
        row_sizes, largest = np.bincount(rows), np.zeros_like(sizes)
        np.maximum.at(largest, cell_of_row, row_sizes)
        gains: Array = np.bincount(cell_of_outcome[outcome_of_entry], by_entry, len(sizes))
        gains -= np.bincount(cell_of_row, log_rising(1, row_sizes), len(sizes))
        gains -= tolerance * (sizes - largest)
        best = max(best, float(odds_that_some_differ(gains[(largest > 0) & (largest < sizes)])))
    return best
