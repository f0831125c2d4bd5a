"""The result of learning."""

import functools
import html
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from pcid_fast import _checks, _kernels
from pcid_fast._features import not_finite
from pcid_fast._files import PathLike
from pcid_fast._model import exporting, saving
from pcid_fast._model.decoders import BeliefDecoder, Decoder
from pcid_fast._model.description import Description
from pcid_fast._model.diagnostics import LevelDiagnostics
from pcid_fast._model.dynamics import Dynamics, Plan
from pcid_fast._model.parts import Parts, SharedStates
from pcid_fast._model.point_based import BeliefPlanner
from pcid_fast._model.policy import Policy
from pcid_fast._model.scoring import RewardFunction, scored
from pcid_fast._model.verdict import Verdict
from pcid_fast._types import Array, Doubles, Indices

_NOTABLE_CHANCE = 0.05
"""Half the default ε. A fit neglects states that are harder to reach, at its own horizon too."""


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
    def returns(self) -> Doubles:
        """The reward that each of those episodes collected, in the order in which they started."""
        return self._parts.returns.copy()

    @property
    def stationary(self) -> bool:
        """Whether one set of states and one table of transitions serve every level."""
        return self._parts.shared is not None

    @property
    def needs_history(self) -> bool:
        """Whether an agent from `Policy.start` does better than `Policy.act`."""
        return self._parts.verdict.needs_history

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
    def emissions(self) -> Doubles | None:
        """(shared states, symbols), if the states are hidden. Each state shows just one symbol."""
        shown = self._shown
        return None if shown is None else np.eye(shown.max() + 1)[shown]

    @property
    def start(self) -> Doubles:
        """The chance of each state at level 0."""
        return self._parts.dynamics.start.copy()

    @property
    def rewards(self) -> Sequence[Doubles]:
        """For each level, mean rewards of shape (states, actions). They cannot be written to.

        A pair that was never tried has what `plan` assumes of it: 0, or where there are costs, the
        worst of those at every step that is left. One that `plan` declines, because too few tries
        vouch for it, is lowered until it is worth no more than the plan's choice.
        """
        return self._tables[0]

    @property
    def counts(self) -> Sequence[Indices]:
        """For each level, the visits to each state and action. Levels that are alike pool them."""
        return self._tables[1]

    @property
    def diagnostics(self) -> tuple[LevelDiagnostics, ...]:
        return self._parts.diagnostics

    @property
    def warnings(self) -> tuple[str, ...]:
        """What the learner could not resolve, and where."""
        return tuple(each.message for each in self.verdict.problems)

    @property
    def verdict(self) -> Verdict:
        """The problems that the learner found in this model, and what it measured."""
        return self._parts.verdict

    def decode(self, level: int, observations: ArrayLike) -> Indices:
        """The state of each observation."""
        level = _checks.integer("level", level, 0, self.horizon)
        return self._decode(self._parts.decoders[level], level, observations)

    def decode_shared(self, observations: ArrayLike) -> Indices:
        """For each observation, a number that means the same state at every level."""
        return self._decode(self._shared("decode_shared").decoder, None, observations)

    def shared_states(self, level: int) -> Indices:
        """The number that `decode_shared` gives to each of a level's own states."""
        level = _checks.integer("level", level, 0, self.horizon)
        return self._shared("shared_states").of_level[level].copy()

    def examples(self, level: int, state: int) -> Array:
        """The few observations that were kept of a state."""
        level, state = self._checked(level, state)
        kept = self._parts.examples[level]
        return self._parts.featurizer.restore(kept.features[kept.states == state])

    def policy_to(self, level: int, state: int) -> Policy:
        """The member of the policy cover that is most likely to reach a state."""
        level, state = self._checked(level, state)
        dynamics, shared = self._parts.dynamics, self._parts.shared
        if shared and (shown := self._shown) is not None:
            dynamics = shared.dynamics(dynamics.start, self.horizon)
            target = (np.arange(len(shown)) == shared.of_level[level][state]) * 1.0
            planner = BeliefPlanner(self._kernels(), dynamics, shown)
            plan = planner.plan(np.zeros((level, *dynamics.shape[1:])), target)
            return self._policy(dynamics, (shared.decoder,) * (self.horizon + 1), plan)
        plan = dynamics.cover(self._kernels(), level, np.array([state]))
        return self._policy(dynamics, self._parts.decoders, plan)

    def plan(self, reward: RewardFunction | None = None, *, horizon: int | None = None) -> Policy:
        """The best policy for the rewards seen while exploring, or for a new reward function.

        Args:
            reward: `reward(level, observations, actions)` returns one reward for each row. It is
                averaged over the observations kept of each state, so no episode is started.
                Unsigned observations come as int64, so that they can be negated.
            horizon: Another number of steps, for a stationary model. If the rewards seen depend on
                the level, the last step pays as the last did, and any added step as the one before.
        """
        parts = self._parts
        horizon = (
            _checks.optional_integer("horizon", horizon, 1, _checks.MAX_HORIZON) or self.horizon
        )
        dynamics, decoders, examples = parts.dynamics, parts.decoders, parts.examples
        rewards = dynamics.mean_rewards()
        if self.stationary or horizon != self.horizon:
            # The shared decoder also knows a state at a level where it was never seen.
            shared = self._shared("Planning for another horizon")
            dynamics, rewards = (
                shared.dynamics(dynamics.start, horizon),
                shared.rewards_over(horizon),
            )
            decoders, examples = (
                (shared.decoder,) * (horizon + 1),
                (shared.examples,) * (horizon + 1),
            )
        if reward is not None:
            rewards = scored(parts, reward, examples[:-1], dynamics.width)
        if horizon > self.horizon:
            self._warn_of_untried(dynamics)
        spread = parts.dynamics.reward_spread() if parts.pessimistic and reward is None else 0
        kernels, errors = self._kernels(), dynamics.luck(spread)
        if (shown := self._shown) is not None:
            plan = BeliefPlanner(kernels, dynamics, shown).plan(rewards - errors)
            return self._policy(dynamics, decoders, plan)
        plan = dynamics.plan_to_follow(kernels, rewards, parts.prefers_sooner)
        policy = self._policy(dynamics, decoders, plan)
        own_task = reward is None and horizon == self.horizon
        if own_task and parts.best_episodes:
            safer = parts.best_episodes.laid_over(plan, parts.shared)
        elif parts.pessimistic:
            safer = dynamics.cautious_plan(kernels, rewards - errors, parts.prefers_sooner)
        else:
            return policy
        return replace(
            policy, _plan=safer, predicted_value=dynamics.value_of(kernels, rewards, safer)
        )

    def table(self) -> Any:
        """A DataFrame with a row for each state, in the task's own terms.

        It has the `level`, the `state`, its `observation`, any `history` that is needed to tell it
        from others, and its best `action`, `value` and `visits`. A stationary model has a row for
        each shared state, at the first level where that occurs.
        """
        return self._description.table()

    def export(self, path: PathLike) -> None:
        """Writes the latent MDP or POMDP as a .pomdp, .prism or .dot file, by the name's ending."""
        exporting.export(self._description, path)

    def save(self, path: PathLike, *, allow_pickle: bool = False) -> None:
        """Writes one .npz file at exactly `path`. If that fails, an older file there stays whole.

        A different file there is renamed with a warning, unless it is of this fit at an earlier
        point.

        Args:
            allow_pickle: Needed, here and in `load`, if the model holds a user's own regressor.
        """
        saving.save(self._parts, self._backend, path, allow_pickle)

    def __repr__(self) -> str:
        return (
            f"<Model by {self._parts.algorithm}: horizon {self.horizon}, up to "
            f"{max(self.n_states)} states a level, {self.episodes:,} episodes>"
        )

    def _repr_html_(self) -> str:
        """How a notebook shows it."""
        kind = (
            "One model serves all levels." if self.stationary else "Each level has its own table."
        )
        lines = [f"{repr(self)[1:-1]}. {kind}", *str(self.verdict).splitlines()]
        title, verdict, *details = (html.escape(line.removeprefix("- ")) for line in lines)
        items = "".join(f"<li>{each}</li>" for each in details)
        # These classes keep a notebook from typesetting dollar signs.
        body = f"<p>{title}</p><b>{verdict}</b><ul>{items}</ul>"
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'

    @functools.cached_property
    def _description(self) -> Description:
        parts, policy = self._parts, self.plan()
        dynamics, plan = policy._dynamics, policy._plan
        rewards = parts.shared.rewards if parts.shared else dynamics.mean_rewards()
        rewards = dynamics.pessimistic(rewards)
        if self._shown is None:
            rewards = dynamics.favouring(rewards, plan.actions[:, 0])
        return Description(parts, dynamics, rewards, plan, self._shown)

    @functools.cached_property
    def _tables(self) -> list[tuple[Array, ...]]:
        parts, tables = self._parts, []
        states = parts.shared.of_level if parts.shared else list(map(np.arange, self.n_states))
        rewards = (each[own] for each, own in zip(self._description.rewards, states, strict=False))
        visits = zip(parts.dynamics.visits.astype(np.int64), self.n_states, strict=False)
        for table in tuple(rewards), tuple(each[:n] for each, n in visits):
            for each in table:
                each.flags.writeable = False
            tables.append(table)
        return tables

    @property
    def _shown(self) -> Indices | None:
        decoder = self._parts.shared and self._parts.shared.decoder
        return decoder.shown if isinstance(decoder, BeliefDecoder) else None

    def _decode(self, decoder: Decoder, level: int | None, observations: ArrayLike) -> Indices:
        features = self._parts.featurizer(observations, level)
        try:
            return decoder.decode(self._kernels(), features)
        except FloatingPointError:
            raise not_finite(features, level) from None

    def _shared(self, purpose: str) -> SharedStates:
        if self._parts.shared is not None:
            return self._parts.shared
        cause = f"{self._parts.algorithm} learns each level apart. Use AdaptivePCID"
        if self._parts.algorithm == "AdaptivePCID":
            cause = (
                "its levels were learned apart, because their observations or transitions differ, "
                "because of stationary=False, or by an earlier release. If you know that the world "
                "is the same at every level, fit with stationary=True"
            )
        raise _checks.PCIDError(
            f"{purpose} needs a stationary model, and this is not one: {cause}."
        )

    def _warn_of_untried(self, dynamics: Dynamics) -> None:
        untried = dynamics.visits == 0
        chance = dynamics.chance_of_entering(self._kernels(), untried.any(axis=2))
        if chance >= _NOTABLE_CHANCE:
            _checks.warn(
                f"A plan of {len(untried)} steps can reach states with untried actions, with "
                f"chance {chance:.2f}, since the model explored only {self.horizon} steps. What "
                "lies beyond is unknown, so the plan may be poor. Fit with the longer horizon."
            )

    def _checked(self, level: int, state: int) -> tuple[int, int]:
        level = _checks.integer("level", level, 0, self.horizon)
        last = self._parts.dynamics.n_states[level] - 1
        return level, _checks.integer(f"A state at level {level}", state, 0, last)

    def _kernels(self) -> _kernels.Kernels:
        return _kernels.select(self._backend, self._threads)

    def _policy(self, dynamics: Dynamics, decoders: Sequence[Decoder], plan: Plan) -> Policy:
        parts, value = self._parts, float(dynamics.reach(plan)[0])
        own: tuple[tuple[Decoder, Indices], ...] = ()
        if parts.shared and decoders is not parts.decoders:
            own = tuple(zip(parts.decoders, parts.shared.of_level, strict=True))
        backend = self._backend, self._threads
        return Policy(parts.featurizer, decoders, dynamics, plan, *backend, value, own)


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
