"""Time to solve against horizon, summarised over seeds."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from pcid_fast._experiments.trial import Record


@dataclass(frozen=True)
class Point:
    """An unsolved run counts as infinitely long, so a percentile can be infinite."""

    horizon: int
    runs: int
    solved: int
    low: float
    median: float
    high: float


def summarise(records: Iterable[Record]) -> list[Point]:
    by_horizon = defaultdict(list)
    for record in records:
        by_horizon[record["horizon"]].append(record["time_to_solve"] or math.inf)
    return [
        Point(
            horizon,
            len(times),
            sum(map(math.isfinite, times)),
            *(_percentile(sorted(times), share) for share in (0.1, 0.5, 0.9)),
        )
        for horizon, times in sorted(by_horizon.items())
    ]


def _percentile(ordered: list[float], share: float) -> float:
    """Interpolates as NumPy does, which itself would make NaNs of the infinities."""
    position = share * (len(ordered) - 1)
    below, above = ordered[math.floor(position)], ordered[math.ceil(position)]
    return above if math.isinf(above) else below + (above - below) * (position % 1)
