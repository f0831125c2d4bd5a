"""What a number of episodes or visits can show."""

import math

import numpy as np

from pcid_fast._checks import optional_module
from pcid_fast._types import Doubles

USUAL_CONFIDENCE = 0.95
_DEVIATIONS = 1.96
"""Of a normal distribution, for that confidence."""
_WORST_SPREADS = 3
"""How far below a sample's range, in widths of that range, a return is still allowed for."""


def mean_interval(returns: Doubles, lowest: float, highest: float) -> tuple[float, float]:
    """A 95% interval for the mean of returns that lie between two bounds.

    As in Agresti and Coull (1998), two made-up returns at each bound allow for a rare one that the
    sample lacks.
    """
    if spread := np.ptp(returns):
        # Exploring can pile up costs that no plan comes near.
        lowest = max(lowest, returns.min() - _WORST_SPREADS * spread)
    padded, mean = np.append(returns, [lowest, highest] * 2), float(returns.mean())
    margin = _DEVIATIONS * padded.std() / math.sqrt(len(padded))
    low, high = np.clip([padded.mean() - margin, padded.mean() + margin], lowest, highest).tolist()
    return min(low, mean), max(high, mean)


def smallest_chance(visits: float, sightings: int, confidence: float) -> float:
    """The least chance of an outcome that so many visits would show `sightings` times."""
    return -math.expm1(-_expected(sightings, confidence) / visits) if visits else 1.0


def visits_to_show(chance: float, sightings: int, confidence: float) -> int:
    """The inverse of `smallest_chance`."""
    return math.ceil(_expected(sightings, confidence) / -math.log1p(-chance)) if chance < 1 else 1


def _expected(sightings: int, confidence: float) -> float:
    """The Poisson mean that gives at least `sightings`, with this confidence."""
    if sightings == 1:
        return -math.log1p(-confidence)  # PCID's whole fit is quicker than importing SciPy.
    return float(optional_module("scipy.special", "The verdict").gammaincinv(sightings, confidence))


def unclaimed_prizes(explored: Doubles, measured: Doubles, rare: float) -> int:
    """How many exploring episodes earned far more than usual, if few did and the plan never."""
    bar = (np.median(explored) + explored.max()) / 2
    times = np.count_nonzero(explored > bar)
    return (
        int(times) if times < rare * len(explored) and measured.max(initial=-np.inf) <= bar else 0
    )
