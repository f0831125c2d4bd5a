"""The settings under which Du et al. (2019) prove that PCID works."""

import math
from typing import TypedDict

from pcid_fast import _checks


class TheoremSettings(TypedDict):
    n_regression: int
    n_clustering: int
    n_transitions: int
    threshold: float


def theorem_settings(
    *,
    horizon: int,
    n_states: int,
    n_actions: int,
    min_reach: float,
    margin: float,
    epsilon: float,
    log_class_size: float,
) -> TheoremSettings:
    """The sample sizes and threshold of Theorem 4.1, named as `PCID`'s keywords.

    The paper gives only orders of growth for the sample sizes: no constants and no logarithmic
    factors. Here all of those are 1, so the sizes guarantee nothing. Even so they are usually far
    too large to run. The theorem also needs ε to be of order μ_min³ γ / (M⁴ K³ H).

    Args:
        n_states: M, the most states at any level.
        min_reach: μ_min, the reaching probability of the hardest state.
        margin: γ, the least ℓ1 distance between two backward vectors.
        log_class_size: log |G|, for the class G of regression functions.
    """
    horizon = _checks.integer("horizon", horizon, 1, _checks.MAX_HORIZON)
    n_states = _checks.integer("n_states", n_states, 1, _checks.MAX_STATES)
    n_actions = _checks.integer("n_actions", n_actions, 1, _checks.MAX_ACTIONS)
    min_reach = _checks.number("min_reach", min_reach, 1e-30, 1)
    margin = _checks.number("margin", margin, 1e-30, 2)
    epsilon = _checks.number("epsilon", epsilon, 1e-30, 1)
    log_class_size = _checks.number("log_class_size", log_class_size, 0, 1e30, above=True)
    pairs = n_states * n_actions
    regression = pairs**4 * horizon * log_class_size / (epsilon * min_reach**3 * margin**2)
    return {
        "n_regression": math.ceil(regression),
        "n_clustering": math.ceil(pairs / min_reach),
        "n_transitions": math.ceil(n_states * pairs * horizon**2 / (min_reach * epsilon**2)),
        "threshold": margin / (30 * pairs),
    }
