"""Measures against the truth. Nothing here is available to a learner."""

from pcid_fast.evaluation._exact import (
    backward_vectors,
    optimal_value,
    reach_probabilities,
    separability_margin,
)
from pcid_fast.evaluation._report import Evaluation, evaluate
from pcid_fast.evaluation._returns import policy_value

__all__ = [
    "Evaluation",
    "backward_vectors",
    "evaluate",
    "optimal_value",
    "policy_value",
    "reach_probabilities",
    "separability_margin",
]
