"""A user's reward function, averaged over the observations that a model kept of each state."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from pcid_fast import _checks
from pcid_fast._model.parts import Examples, Parts
from pcid_fast._types import Array, Doubles, Indices

RewardFunction = Callable[[int, Array, Indices], ArrayLike]

_MAX_REGRET = 0.2
"""Of the rewards' range: what one action for all of a state's observations may lose."""


def scored(
    parts: Parts, reward: RewardFunction, examples: Sequence[Examples], width: int
) -> Doubles:
    """(levels, states, actions), with a level for each of the examples."""
    if not callable(reward):
        raise _checks.PCIDTypeError(
            f"reward must be a function (level, observations, actions), not {reward!r}."
        )
    for level, kept in enumerate(parts.examples[:-1][: len(examples)]):
        paid = _paid(parts, reward, level, kept)
        best = _means(kept, paid.max(axis=0, keepdims=True), width)[:, 0]
        regret = (best - _means(kept, paid, width).max(axis=1)).max()
        if paid.size and regret > _MAX_REGRET * np.ptp(paid) + 1e-9 * np.abs(paid).max():
            raise _checks.PCIDError(
                f"At level {level}, this reward calls for different actions in observations "
                "that are one state to the model, since they behaved alike under the rewards "
                "that it saw. Fit again in an environment that pays this reward."
            )
    return np.stack(
        [_means(kept, _paid(parts, reward, at, kept), width) for at, kept in enumerate(examples)]
    )


def _paid(parts: Parts, reward: RewardFunction, level: int, kept: Examples) -> Doubles:
    """(actions, examples)."""
    n, name = len(kept.states), f"The reward function's result at level {level}"
    paid = np.zeros((parts.dynamics.n_actions, n))
    for action in range(len(paid) if n else 0):
        observations = parts.featurizer.restore(kept.features)
        if observations.dtype.kind == "u":
            observations = observations.astype(np.int64)
        result = reward(level, observations, np.full(n, action))
        paid[action] = _checks.finite_array(name, result, (n,))
    return paid


def _means(kept: Examples, paid: Doubles, width: int) -> Doubles:
    counts = np.bincount(kept.states, minlength=width).clip(1)
    return np.stack([np.bincount(kept.states, each, width) / counts for each in paid], axis=1)
