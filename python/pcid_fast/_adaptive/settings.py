"""The choices that shape an exploration. A checkpoint can only go on with the same ones."""

from dataclasses import dataclass

from pcid_fast import _checks

_DEFAULT_EPISODES = 500_000
_DEFAULT_STEPS = 100_000_000
"""Each step is kept, in five to twelve bytes."""


@dataclass(frozen=True)
class Settings:
    seed: int
    backend: str
    epsilon: float
    stationary: bool | None
    confidence: float | None
    max_states: int | None
    max_episodes: int | None
    regressor: str
    """The name of a built-in one, or a description of the user's."""

    @property
    def most_states(self) -> int:
        return self.max_states or _checks.MAX_STATES

    def budget(self, horizon: int) -> int:
        return self.max_episodes or min(_DEFAULT_EPISODES, _DEFAULT_STEPS // horizon)
