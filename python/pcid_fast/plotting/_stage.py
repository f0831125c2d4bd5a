"""Fresh episodes for a picture to show. They teach nothing, and are not counted."""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from pcid_fast._from_gym.batch import GymnasiumBatch
from pcid_fast._from_gym.rendering import Rendered
from pcid_fast._model.following import Follower
from pcid_fast._model.model import Model
from pcid_fast._model.policy import Policy
from pcid_fast._protocol import BatchEnv, CheckedEnv, exclusively
from pcid_fast._types import Array

_AUDITIONS = 20
"""Episodes from which one is chosen. A plan that wins one time in five is then seen to win."""
_AUDITION_STEPS = 1000
"""In all, so that a long horizon gets fewer."""
_FRUITLESS = 12
"""Episodes in a row that meet no new state, before the rest go without a frame."""
_MOST_FRAMES = 120
"""Of one episode. A longer one keeps every few."""


@dataclass
class Episode:
    """Up to its end. There is one more state than there are actions."""

    states: list[int] = field(default_factory=list)
    """The shared ones of a stationary model, or else each level's own."""
    beliefs: list[Array] = field(default_factory=list)
    actions: list[int] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)
    observations: dict[int, Array] = field(default_factory=dict)
    frames: dict[int, Array] = field(default_factory=dict)
    """What the task drew of itself, by level."""


class Stage:
    def __init__(self, model: Model, env: BatchEnv) -> None:
        self._model, self._env, self._plan = model, env, model.plan()
        self._checked = CheckedEnv(env, model._parts.featurizer, model._parts.featurizer.encoder)
        self._plan._require_sizes(self._checked.horizon, self._checked.n_actions)
        self._follower = Follower(model)
        self.action_names = env.action_names if isinstance(env, Rendered) else None
        self.episode, self.returns_vary = self._typical()

    def more_episodes(self) -> Iterator[Episode]:
        """Of the plan, each unlike those before it."""
        shown = [self.episode.actions + self.episode.states]
        for seed in range(_AUDITIONS):
            episode = self._play(self._plan, seed, lambda *_: True)
            if (course := episode.actions + episode.states) not in shown:
                shown.append(course)
                yield episode

    def frames_of(self, states: Collection[int]) -> dict[int, Array]:
        """Of as many of a stationary model's shared states as its policies get to."""
        shown, parts = self.episode, self._model._parts
        frames = {shown.states[level]: frame for level, frame in shown.frames.items()}
        if not (frames and parts.shared):
            return {}
        dynamics = parts.shared.dynamics(parts.dynamics.start, self._model.horizon)
        decoders, seed, fruitless = (parts.shared.decoder,) * len(parts.decoders), 0, 0
        while (lacking := set(states) - set(frames)) and fruitless < _FRUITLESS:
            bonus = np.zeros(dynamics.shape)
            bonus[:, list(lacking)] = 1
            plan = dynamics.plan_to_follow(self._model._kernels(), bonus, True)
            policy = self._model._policy(dynamics, decoders, plan)
            episode = self._play(policy, seed := seed + 1, partial(_ticks_off, lacking))
            frames |= {episode.states[level]: each for level, each in episode.frames.items()}
            fruitless = 0 if episode.frames else fruitless + 1
        return {state: frames[state] for state in states if state in frames}

    def _typical(self) -> tuple[Episode, bool]:
        """The middle one of those that earn at least their mean, and whether any earn less."""
        count = int(np.clip(_AUDITION_STEPS // self._model.horizon, 1, _AUDITIONS))
        played = [self._play(self._plan, seed, lambda *_: False) for seed in range(count)]
        returns = np.array([sum(each.rewards) for each in played])
        good = np.flatnonzero(returns >= min(returns.mean(), returns.max()))
        seed = int(good[np.argsort(returns[good], kind="stable")[len(good) // 2]])
        last = len(played[seed].actions)
        stride = 1 + last // _MOST_FRAMES
        episode = self._play(self._plan, seed, lambda at, _: at % stride == 0 or at == last)
        return episode, len(good) < count

    def _play(self, policy: Policy, seed: int, keeps: Callable[[int, int], bool]) -> Episode:
        """`keeps` says of a level and a state whether it is to be seen."""
        env, featurizer, agent = self._checked, self._model._parts.featurizer, policy.start(1)
        episode, features = Episode(), env.reset(1, seed)
        state = int(self._follower.begin(features)[0])
        for level in range(env.horizon + 1):
            episode.states.append(state)
            episode.beliefs.append(self._follower.beliefs[0])
            if keeps(level, state):
                seen = env.observations if featurizer.encoder else featurizer.restore(features)
                episode.observations[level] = np.array(seen[0])
                if isinstance(self._env, Rendered) and (frame := self._env.frame()) is not None:
                    episode.frames[level] = frame
            if level == env.horizon or not env.running:
                break
            actions = agent._act(level, features)
            features, rewards = env.step(actions)
            state = int(self._follower.after(actions, features)[0])
            episode.actions.append(int(actions[0]))
            episode.rewards.append(float(rewards[0]))
        return episode


def _ticks_off(lacking: set[int], level: int, state: int) -> bool:
    was_lacking = state in lacking
    lacking.discard(state)
    return was_lacking


@contextmanager
def staged(model: Model, env: BatchEnv) -> Iterator[Stage]:
    with Rendered(env) if isinstance(env, GymnasiumBatch) else exclusively(env) as copy:
        yield Stage(model, env if copy is None else copy)


def staged_if_given(model: Model, env: BatchEnv | None) -> AbstractContextManager[Stage | None]:
    return nullcontext() if env is None else staged(model, env)
