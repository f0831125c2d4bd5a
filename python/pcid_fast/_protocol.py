"""What a learner may know about an environment."""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from pcid_fast import _checks
from pcid_fast._checks import PCIDError
from pcid_fast._encoder import Encoder
from pcid_fast._features import Featurizer
from pcid_fast._kernels.learning import LinearDecoding
from pcid_fast._types import Array, Doubles, Features, Indices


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


class Endings(NamedTuple):
    """How each of some episodes ended, if it has. Both flags may be set, as in Gymnasium."""

    steps: Array
    """That it has really taken. After an end it only fills the steps up to the horizon."""
    terminated: Array
    truncated: Array

    @classmethod
    def none(cls, steps: Array) -> "Endings":
        return cls(steps, np.zeros(len(steps), bool), np.zeros(len(steps), bool))

    @property
    def ended(self) -> Array:
        return self.terminated | self.truncated


class EpisodicEnv(ABC):
    """A `BatchEnv` of copies, whose episodes may end early."""

    filler: Array
    """What stands in for the observations after an end. Only `endings` says that there was one."""
    endings: Endings
    """Of the batch in progress."""

    @abstractmethod
    def prepare(self, n: int, between_copies: Callable[[], object]) -> None:
        """Makes the copies for `n` episodes, as `reset` would. The function may stop it."""


def episodic(env: BatchEnv) -> EpisodicEnv | None:
    """The environment, or the one that it wraps and forwards unknown attributes to, if episodic."""
    inner = getattr(getattr(env, "prepare", None), "__self__", None)
    same = isinstance(inner, EpisodicEnv) and getattr(inner, "horizon", None) == env.horizon
    return inner if same else None


class RollIn(NamedTuple):
    """How each episode acts at the first levels, in a form that the kernels can follow alone."""

    decoders: list[LinearDecoding]
    actions: Array
    """(levels, policies, decoded states)."""
    policies: Indices


_Simulator = TypeVar("_Simulator", bound=BatchEnv)
_stepping_of: dict[type, tuple[object, object]] = {}


def offers_roll_in(simulator: type[_Simulator]) -> type[_Simulator]:
    """Marks a class whose `_roll_in` has just the result of stepping."""
    _stepping_of[simulator] = simulator.reset, simulator.step
    return simulator


def _may_roll_in(env: BatchEnv) -> bool:
    """Not a subclass, or one with a replaced method, since its steps may do something else."""
    methods = tuple(getattr(each, "__func__", None) for each in (env.reset, env.step))
    return _stepping_of.get(type(env)) == methods


def checked_sizes(env: BatchEnv) -> tuple[int, int]:
    """The horizon and the number of actions."""
    missing = [name for name in ("horizon", "n_actions", "reset", "step") if not hasattr(env, name)]
    if missing:
        raise _checks.PCIDTypeError(
            f"{type(env).__name__} is not a BatchEnv: it has no {' or '.join(missing)}. "
            "For a Gymnasium environment, use pcid_fast.envs.from_gymnasium."
        )
    return (
        _checks.integer("horizon", env.horizon, 1, _checks.MAX_HORIZON),
        _checks.integer("n_actions", env.n_actions, 1, _checks.MAX_ACTIONS),
    )


_in_use: dict[int, int] = {}


@contextmanager
def exclusively(env: object) -> Iterator[None]:
    """An environment has one batch in progress, so two threads would read each other's steps."""
    key, thread = id(env), threading.get_ident()
    nested = _in_use.get(key) == thread
    if _in_use.setdefault(key, thread) != thread:
        raise PCIDError("Another thread is using this environment. Give each fit its own.")
    try:
        yield
    finally:
        if not nested:
            del _in_use[key]


class CheckedEnv:
    """Gives an environment's observations as features, and refuses what breaks the protocol.

    Features are valid until the next call, and are not yet known to be finite.
    """

    def __init__(
        self,
        env: BatchEnv,
        featurizer: Featurizer | None = None,
        encoder: Encoder | None = None,
        lossless: bool = False,
    ) -> None:
        self.horizon, self.n_actions = checked_sizes(env)
        self.featurizer = featurizer
        self._env, self._encoder, self._lossless = env, encoder, lossless
        self._episodic = episodic(env)
        self._n = self._level = 0
        self.observations: Any = None
        """The last ones as they came, if there is an encoder."""

    @property
    def endings(self) -> Endings:
        if self._episodic:
            return self._episodic.endings
        return Endings.none(np.full(self._n, self._level))

    @property
    def ended(self) -> Array:
        if not self._episodic:
            return np.zeros(self._n, bool)
        endings = self._episodic.endings
        return np.asarray(endings.terminated | (endings.steps < self._level))

    @property
    def running(self) -> int:
        """The episodes of this batch that have not ended, and so really take the next step."""
        return self._n - (int(self.endings.ended.sum()) if self._episodic else 0)

    def prepare(self, n: int, between_copies: Callable[[], object]) -> None:
        if self._episodic:
            self._episodic.prepare(n, between_copies)

    def reset(self, n: int, seed: int) -> Features:
        self._n, self._level = n, 0
        observations = self._env.reset(n, seed)
        if isinstance(observations, tuple) and any(isinstance(each, dict) for each in observations):
            raise PCIDError("reset must return the observations alone, without Gymnasium's info.")
        self.observations = observations if self._encoder is not None else None
        if self.featurizer is None:
            self.featurizer, features = Featurizer.with_features(
                observations, self._encoder, n, self._lossless
            )
            return features
        return self.featurizer(observations, 0, n)

    def roll_in(self, seed: int, roll_in: RollIn) -> tuple[Features, Doubles] | None:
        """Starts episodes and rolls them in, if it can be fused. Also gives their returns."""
        env: Any = self._env
        featurizer = self.featurizer
        if not (featurizer and featurizer.changes_nothing and _may_roll_in(env)):
            return None
        self._n, self._level = len(roll_in.policies), len(roll_in.actions)
        return env._roll_in(seed, roll_in)

    def step(self, actions: Array) -> tuple[Features, Doubles]:
        level, outcome = self._level, self._env.step(actions)
        self._level += 1
        if not isinstance(outcome, tuple | list) or len(outcome) != 2:
            raise PCIDError(
                f"step must return (observations, rewards), but did not at level {level}."
            )
        assert self.featurizer is not None
        self.observations = outcome[0] if self._encoder is not None else None
        return self.featurizer(outcome[0], level + 1, self._n), _checked_rewards(
            outcome[1], level, self._n
        )


def _checked_rewards(rewards: object, level: int, n: int) -> Doubles:
    if type(rewards) is not np.ndarray or rewards.dtype.char != "d":
        rewards = _checks.real_array(f"The rewards at level {level}", rewards).astype(np.float64)
    if rewards.shape != (n,):
        raise PCIDError(
            f"The rewards at level {level} must have shape {(n,)}, not {rewards.shape}."
        )
    # One dot product is the quickest way to look at every value.
    if not math.isfinite(np.vdot(rewards, rewards)):
        raise PCIDError(f"A reward at level {level} is NaN, infinite or absurdly large.")
    return rewards
