"""The result of learning."""

from collections.abc import Callable, Sequence
from typing import overload

import numpy as np
from numpy.typing import ArrayLike

from pcid_fast import _checks, _kernels
from pcid_fast._features import not_finite
from pcid_fast._files import PathLike
from pcid_fast._model import saving
from pcid_fast._model.diagnostics import LevelDiagnostics
from pcid_fast._model.dynamics import Dynamics, Plan
from pcid_fast._model.parts import Parts
from pcid_fast._model.policy import Policy
from pcid_fast._types import Array, Doubles, Indices

RewardFunction = Callable[[int, Array, Indices], ArrayLike]


class Model:
    """Decoders, the transitions between their states, and the policies that follow from them.

    Get one from a learner's `fit`, or from `pcid_fast.load`.
    """

    def __init__(self, parts: Parts, backend: str, threads: int | None) -> None:
        self._parts = parts
        self._backend = backend
        self._threads = threads

    @property
    def horizon(self) -> int:
        return len(self._parts.decoders) - 1

    @property
    def n_actions(self) -> int:
        return self._parts.dynamics.n_actions

    @property
    def n_states(self) -> list[int]:
        """The number of states found at each level, from 0 to the horizon."""
        return list(self._parts.dynamics.n_states)

    @property
    def episodes(self) -> int:
        """Every episode started while learning, finished or not."""
        return len(self._parts.returns)

    @property
    def steps(self) -> int:
        """Every action taken while learning."""
        return self._parts.steps

    @property
    def transitions(self) -> Sequence[Doubles]:
        """For each level, probabilities of shape (states, actions, next states).

        A pair that was never tried has a row of zeros.
        """
        return _Transitions(self._parts.dynamics)

    @property
    def diagnostics(self) -> tuple[LevelDiagnostics, ...]:
        return self._parts.diagnostics

    @property
    def warnings(self) -> tuple[str, ...]:
        """What the learner could not resolve, and where."""
        return self._parts.warnings

    def decode(self, level: int, observations: ArrayLike) -> Indices:
        """The state of each observation."""
        level = _checks.integer("level", level, 0, self.horizon)
        features = self._parts.featurizer(observations, level)
        try:
            return self._parts.decoders[level].decode(self._kernels(), features)
        except FloatingPointError:
            raise not_finite(features, level) from None

    def examples(self, level: int, state: int) -> Array:
        """The few observations that were kept of a state."""
        level, state = self._checked(level, state)
        kept = self._parts.examples[level]
        return self._parts.featurizer.restore(kept.features[kept.states == state])

    def policy_to(self, level: int, state: int) -> Policy:
        """The member of the policy cover that is most likely to reach a state."""
        level, state = self._checked(level, state)
        return self._policy(self._parts.dynamics.cover(self._kernels(), level, np.array([state])))

    def plan(self, reward: RewardFunction | None = None) -> Policy:
        """The best policy for the rewards seen while exploring, or for a new reward function.

        Args:
            reward: `reward(level, observations, actions)` returns one reward for each row. It is
                averaged over the observations kept of each state, so no episode is started.
        """
        dynamics = self._parts.dynamics
        rewards = dynamics.mean_rewards() if reward is None else self._score(reward)
        return self._policy(dynamics.best_plan(self._kernels(), rewards))

    def save(self, path: PathLike, *, allow_pickle: bool = False) -> None:
        """Writes one .npz file at exactly `path`. If that fails, an older file there stays whole.

        Args:
            allow_pickle: Needed, here and in `load`, if the model holds a user's own regressor.
        """
        saving.save(self._parts, self._backend, path, allow_pickle)

    def __repr__(self) -> str:
        return (
            f"<Model by {self._parts.algorithm}: horizon {self.horizon}, up to "
            f"{max(self.n_states)} states a level, {self.episodes:,} episodes>"
        )

    def _score(self, reward: RewardFunction) -> Doubles:
        if not callable(reward):
            raise _checks.PCIDTypeError(
                f"reward must be a function (level, observations, actions), not {reward!r}."
            )
        rewards = np.zeros(self._parts.dynamics.shape)
        width = rewards.shape[1]
        for level, kept in enumerate(self._parts.examples[:-1]):
            n = len(kept.states)
            counts = np.maximum(np.bincount(kept.states, minlength=width), 1)
            for action in range(self.n_actions if n else 0):
                observations = self._parts.featurizer.restore(kept.features)
                paid = reward(level, observations, np.full(n, action))
                paid = _checks.finite_array(
                    f"The reward function's result at level {level}", paid, (n,)
                )
                rewards[level, :, action] = (
                    np.bincount(kept.states, paid.astype(float), width) / counts
                )
        return rewards

    def _checked(self, level: int, state: int) -> tuple[int, int]:
        level = _checks.integer("level", level, 0, self.horizon)
        last = self._parts.dynamics.n_states[level] - 1
        return level, _checks.integer(f"A state at level {level}", state, 0, last)

    def _kernels(self) -> _kernels.Kernels:
        return _kernels.select(self._backend, self._threads)

    def _policy(self, plan: Plan) -> Policy:
        parts = self._parts
        value = float(parts.dynamics.reach(plan)[0])
        return Policy(
            parts.featurizer,
            parts.decoders,
            plan,
            self.n_actions,
            self._backend,
            self._threads,
            value,
        )


class _Transitions(Sequence[Doubles]):
    """Makes each table on demand: with hundreds of states a level, all of them would not fit."""

    def __init__(self, dynamics: Dynamics) -> None:
        self._dynamics = dynamics

    def __len__(self) -> int:
        return self._dynamics.shape[0]

    @overload
    def __getitem__(self, level: int) -> Doubles: ...
    @overload
    def __getitem__(self, level: slice) -> list[Doubles]: ...
    def __getitem__(self, level: int | slice) -> Doubles | list[Doubles]:
        if isinstance(level, slice):
            return [self[each] for each in range(len(self))[level]]
        if not -len(self) <= level < len(self):
            raise IndexError(f"Transitions leave levels 0 to {len(self) - 1}, not level {level}.")
        return self._dynamics.dense(level % len(self))
