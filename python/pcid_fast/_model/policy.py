"""Policies on raw observations."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pcid_fast import _checks, _kernels
from pcid_fast._features import Featurizer, not_finite
from pcid_fast._model.decoders import Decoder
from pcid_fast._model.dynamics import Dynamics, Plan
from pcid_fast._types import Doubles, Features, Indices


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """Chooses actions from observations, with no randomness.

    Get one from `Model.plan` or `Model.policy_to`.
    """

    _featurizer: Featurizer
    _decoders: Sequence[Decoder]
    _dynamics: Dynamics
    _plan: Plan
    _backend: str
    _threads: int | None
    predicted_value: float
    """What the model expects of this policy: its return, or its chance of reaching its state."""
    _own_states: Sequence[tuple[Decoder, Indices]] = ()
    """If it plans on shared states: each level's own decoder, and its states' shared numbers."""

    def start(self, n: int) -> "Agent":
        """An agent for `n` episodes at level 0, which acts on all that each has seen so far."""
        return Agent(self, _checks.integer("n", n, 1, _checks.MAX_EPISODES))

    def act(self, level: int, observations: ArrayLike) -> Indices:
        """The best guess from one observation each. From its target on, a cover policy takes 0.

        It raises ValueError if some states show the same observation. Use `start` for those.
        """
        level = _checks.integer("level", level, 0, self._horizon - 1)
        if self._decoders[level].needs_history:
            raise _checks.PCIDError(
                "This model has states that only the episode so far tells apart, so one "
                "observation is not enough. Use agent = policy.start(n), and then agent.act."
            )
        features = self._featurizer(observations, level)
        kernels, decoder = _kernels.select(self._backend, self._threads), self._decoders[level]
        zeros = np.zeros(len(features), np.int64)
        try:
            if level < len(self._plan.actions):
                return decoder.act(kernels, features, self._plan, level, zeros)[1]
            decoder.decode(kernels, features)
        except FloatingPointError:
            raise not_finite(features, level) from None
        return zeros

    @property
    def _horizon(self) -> int:
        return len(self._decoders) - 1

    def _require_sizes(self, horizon: int, n_actions: int) -> None:
        if (horizon, n_actions) != (self._horizon, self._dynamics.n_actions):
            raise _checks.PCIDError(
                f"The policy is for horizon {self._horizon} and {self._dynamics.n_actions} "
                f"actions, but the environment has horizon {horizon} and {n_actions} actions."
            )

    def __repr__(self) -> str:
        return f"<Policy with predicted value {self.predicted_value:.3g}>"


class Agent:
    """Follows a policy through some episodes. Get one from `Policy.start`."""

    def __init__(self, policy: Policy, n: int) -> None:
        self._policy, self._n = policy, n
        self._kernels = _kernels.select(policy._backend, policy._threads)
        tasks = np.zeros(n, np.int64)
        self._filter = policy._decoders[0].tracker(self._kernels, policy._dynamics, tasks)
        self._states: Indices | None = None

    @property
    def states(self) -> Indices:
        """The likeliest state of each at the last `act`, numbered as `decode` numbers that level.

        Beyond the model's own horizon they are numbered as `decode_shared` does.
        """
        if self._states is None:
            raise _checks.PCIDError("The agent has seen nothing yet: call act first.")
        return self._states.copy()

    @property
    def beliefs(self) -> Doubles:
        """(episodes, states of that level): each one's chance. `states` has the likeliest."""
        states, policy, level = self.states, self._policy, self._filter.level - 1
        own = policy._own_states[level][1] if level < len(policy._own_states) else None
        beliefs = self._filter.beliefs
        beliefs = beliefs[:, : policy._decoders[level].n_states] if own is None else beliefs[:, own]
        # The likeliest state may be one that was never seen at this level.
        others = (beliefs.argmax(axis=1) != states) | ~beliefs.any(axis=1)
        beliefs = np.where(others[:, None], states[:, None] == np.arange(beliefs.shape[1]), beliefs)
        return np.asarray(beliefs / beliefs.sum(axis=1, keepdims=True))

    def act(self, observations: ArrayLike) -> Indices:
        """One action for each episode. Call it once for each step, and play what it returns."""
        policy, level = self._policy, self._filter.level
        if level == policy._horizon:
            raise _checks.PCIDError(
                f"This agent has taken all {level} steps of its horizon. "
                "For new episodes, call policy.start again."
            )
        features = policy._featurizer(observations, level)
        if len(features) != self._n:
            raise _checks.PCIDError(
                f"This agent follows {self._n:,} episodes, but was given {len(features):,} "
                "observations. Pass one for each at every step, also for an episode that has ended."
            )
        actions = self._act(level, features)
        if level < len(policy._own_states):
            self._renumber(*policy._own_states[level], features)
        return actions.copy()

    def _act(self, level: int, features: Features) -> Indices:
        policy, advantages = self._policy, self._policy._plan.advantages
        assert advantages is not None
        try:
            seen = policy._decoders[level].follow(self._kernels, features, self._filter)
        except FloatingPointError:
            raise not_finite(features, level) from None
        if level < len(advantages):
            self._states, actions = self._filter.step(seen, advantages[level])
        else:
            self._states, actions = self._filter.watch(seen), np.zeros(self._n, np.int64)
        return actions

    def _renumber(self, decoder: Decoder, shared: Indices, features: Features) -> None:
        own = np.full(self._policy._dynamics.width, -1)
        own[shared] = np.arange(len(shared))
        self._states = states = own[self._states]
        if (unseen := states < 0).any():
            states[unseen] = decoder.decode(self._kernels, features[unseen])
