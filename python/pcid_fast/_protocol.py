"""What a learner may know about an environment."""

from typing import Protocol

from pcid_fast import _checks
from pcid_fast._types import Array


class BatchEnv(Protocol):
    """Runs many episodes in step. Any object with these four members can be learned."""

    horizon: int
    n_actions: int

    def reset(self, n: int, seed: int) -> Array:
        """Starts `n` episodes, abandoning any in progress. Returns (n, ...) observations."""
        ...

    def step(self, actions: Array) -> tuple[Array, Array]:
        """Takes one action in each episode. Returns the observations and (n,) rewards."""
        ...


def checked_sizes(env: BatchEnv) -> tuple[int, int]:
    """The horizon and the number of actions."""
    missing = [name for name in ("horizon", "n_actions", "reset", "step") if not hasattr(env, name)]
    if missing:
        raise TypeError(
            f"{type(env).__name__} is not a BatchEnv: it has no {' or '.join(missing)}. "
            "For a Gymnasium environment, use pcid_fast.envs.from_gymnasium."
        )
    return (
        _checks.integer("horizon", env.horizon, 1, _checks.MAX_HORIZON),
        _checks.integer("n_actions", env.n_actions, 1, _checks.MAX_ACTIONS),
    )
