"""What blind play earns. A plan that does no better may have learned nothing yet."""

import math
from dataclasses import dataclass, field

import numpy as np

from pcid_fast._types import Doubles

_DEVIATIONS = 3.0
"""Standard errors by which a plan must be ahead. It is tested up to six times in a fit."""
_CLOSE_DEVIATIONS, _MANY = 2.0, 1000
"""The same for a close look, with so many episodes. A rare prize is hard to show."""
_CONSTANT_DEVIATIONS = 1.5
"""The same against a constant action, whose few returns were picked for being the luckiest."""


@dataclass(frozen=True, eq=False)
class Baseline:
    random: Doubles = field(default_factory=lambda: np.zeros(0))
    """The returns of episodes with uniformly random actions."""
    constant: Doubles = field(default_factory=lambda: np.zeros(0))
    """Those of the best of the policies that always take one action."""

    @property
    def random_value(self) -> float | None:
        return float(self.random.mean()) if len(self.random) else None

    def matches(self, returns: Doubles) -> bool:
        """Whether some blind play does as well as the plan that earned these."""
        ahead = is_better(returns, self.constant, _CONSTANT_DEVIATIONS)
        return not (ahead and is_better(returns, self.random))


def is_better(returns: Doubles, others: Doubles, deviations: float | None = None) -> bool:
    """Whether their mean is higher by more than chance. Any is better than none."""
    if not len(others):
        return True
    deviations = deviations or (_CLOSE_DEVIATIONS if len(returns) >= _MANY else _DEVIATIONS)
    error = math.sqrt(returns.var() / len(returns) + others.var() / len(others))
    gain = returns.mean() - others.mean()
    return bool(
        gain > deviations * error and not math.isclose(returns.mean(), others.mean(), rel_tol=1e-12)
    )
