"""What has happened in a fit, apart from the observations. Nothing in it is derived."""

from dataclasses import dataclass, field, replace

import numpy as np

from pcid_fast._adaptive.baseline import Baseline
from pcid_fast._adaptive.episodes import Episodes
from pcid_fast._adaptive.fingerprints import Fingerprints
from pcid_fast._features import Featurizer
from pcid_fast._types import Doubles, Indices


@dataclass(frozen=True)
class Measurements:
    """Episodes that probed the environment, or measured a plan. Nothing is learned from them."""

    returns: Doubles = field(default_factory=lambda: np.zeros(0))
    after: Indices = field(default_factory=lambda: np.zeros(0, np.int64))
    """For each, how many episodes had been stored."""
    outdated: int = 0
    """So many of the first ones say nothing of the present plan."""


@dataclass(frozen=True, eq=False)
class History:
    episodes: Episodes
    featurizer: Featurizer | None = None
    """Known once the first episodes have started."""
    measurements: Measurements = field(default_factory=Measurements)
    logged: int = 0
    """So many of the first episodes came from a log, and were not started here."""
    breach: str = ""
    """How the environment broke its contract when it was probed, if it did."""
    steps_taken: int = 0
    fingerprints: Fingerprints = field(default_factory=Fingerprints)
    baseline: Baseline = field(default_factory=Baseline)

    @property
    def started(self) -> int:
        return len(self.episodes) - self.logged + len(self.measurements.returns)

    @property
    def returns(self) -> Doubles:
        """Of the episodes that were started, in order."""
        aside, own = self.measurements, self.episodes.returns[self.logged :]
        return np.insert(own, aside.after - self.logged, aside.returns)

    @property
    def measured(self) -> Doubles:
        """The returns of the present plan. There are none once more has been learned."""
        aside = self.measurements
        return aside.returns[aside.outdated :][aside.after[aside.outdated :] == len(self.episodes)]

    def with_measured(self, returns: Doubles) -> "History":
        old, after = self.measurements, np.full(len(returns), len(self.episodes))
        new = Measurements(
            np.append(old.returns, returns), np.append(old.after, after), old.outdated
        )
        return replace(self, measurements=new)

    def unmeasured(self) -> "History":
        """With no episode so far taken to measure the present plan. All are still counted."""
        outdated = replace(self.measurements, outdated=len(self.measurements.returns))
        return replace(self, measurements=outdated)
