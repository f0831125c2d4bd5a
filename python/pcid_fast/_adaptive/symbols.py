"""What perception hands to inference."""

from dataclasses import dataclass

import numpy as np

from pcid_fast._adaptive.mdp import CountedMDP
from pcid_fast._types import Array, Features, Singles

SURE_LEAD = 4.0
"""Over the next candidate, in log likelihood: odds of about fifty to one."""


@dataclass(frozen=True, eq=False)
class Symbols:
    """A symbol for each observation. The defaults describe observations that repeat exactly."""

    labels: Array
    """(episodes, horizon + 1), given what came before and after, or −1 where in doubt."""
    sizes: tuple[int, ...]
    """The number of symbols at each level."""
    source: str = "exact"
    """What made them. Nothing that was inferred from another source's symbols holds for these."""
    same_numbers: bool = True
    """Whether a symbol has one number at every level."""
    provisional: bool = False
    """Whether some are likely to be missing still, which would pass for a hidden state."""
    min_support: int = 1
    """How often a new symbol must turn up to be noticed."""
    error_nats: float = 0.0
    """How much wrong labels may seem to predict, for each step."""
    tail_dof: float | None = None
    """Student-t degrees of freedom, if a filter should temper occluded observations."""
    candidates: Array | None = None
    """(the latest episodes, horizon + 1, candidates), from each observation alone."""
    scores: Singles | None = None
    """Their log likelihoods. Where the first is negative, the observation fits no symbol."""
    prototypes: Features | None = None
    """The one observation of each symbol, if there is just one."""
    counted: CountedMDP | None = None
    """The transitions between these labels, if perception has counted them for itself."""

    @property
    def unsmoothed(self) -> Array:
        """Labels from each observation alone. Smoothing would hide that the view is partial."""
        if self.candidates is None or self.scores is None:
            return self.labels
        (first, second), best = np.moveaxis(self.candidates[..., :2], 2, 0), self.scores[..., 0]
        sure = (best >= 0) & ((best - self.scores[..., 1] >= SURE_LEAD) | (first == second))
        labels = self.labels.copy()
        labels[len(labels) - len(first) :] = np.where(sure, first, -1)
        return labels
