"""Decides which episodes to run, runs them, and keeps count of what they showed."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pcid_fast._learners.learner import Tools
from pcid_fast._model.decoders import Decoder
from pcid_fast._model.dynamics import Dynamics, Plan, Tally
from pcid_fast._types import Array, Doubles, Features, Indices

LOOKAHEAD = 3
"""Episodes go on this far past their level, since steps are cheaper than episodes."""

_ENOUGH = 0.75
_TIE_BREAK = 1e-4
_MOST_ROUNDS = 12
_BATCH_EPISODES = 512
"""Each episode in a batch may need its own copy of a heavy simulator."""


class OutOfEpisodesError(Exception):
    """The budget is spent."""


@dataclass
class Batch:
    """A row for each level and a column for each episode. An unknown state or action is −1."""

    states: Array
    actions: Array
    rewards: Doubles


Observer = Callable[[Batch, int, Features, int], None]
"""Sees a batch's features at a level, and how far that is past the level that it aimed at."""


class Explorer:
    def __init__(self, tools: Tools, epsilon: float, max_episodes: int) -> None:
        self.tools, self.epsilon, self.max_episodes = tools, epsilon, max_episodes
        self.horizon = tools.sampler.horizon
        self.spent = np.zeros(self.horizon + 1, np.int64)
        self.restart([None] * (self.horizon + 1), lambda *_: None)

    def restart(self, decoders: list[Decoder | None], observe: Observer) -> None:
        """Forgets every count, to go on with other decoders. A level with none has one state."""
        self.decoders, self.observe = decoders, observe
        self._tally, self._starts = Tally(), np.zeros(0, np.int64)
        self._dynamics: Dynamics | None = None

    @property
    def dynamics(self) -> Dynamics:
        if self._dynamics is None:
            n_states = [max(1, each.n_states) if each else 1 for each in self.decoders]
            starts = np.bincount(self._starts[self._starts >= 0], minlength=n_states[0]) + 1e-9
            self._dynamics = Dynamics(
                self._tally, starts / starts.sum(), n_states, self.tools.sampler.n_actions
            )
        return self._dynamics

    @property
    def weighs_states(self) -> bool:
        return self.decoders[0] is not None and self.decoders[0].weighs_states

    def count(self, batch: Batch, first_level: int = 0) -> None:
        counts = self.tools.kernels.count_transitions(
            batch.states, batch.actions, batch.rewards, first_level
        )
        self._tally += Tally(*counts)
        if first_level == 0:
            self._starts = np.concatenate([self._starts, batch.states[0]])
        self._dynamics = None

    def replace(self, level: int, decoder: Decoder, around: Batch) -> None:
        """Gives a level new states, and recounts the steps into it and out of it.

        Args:
            around: Those steps, with the new states.
        """
        self.decoders[level] = decoder
        self._tally = self._tally.without(range(level - 1, level + 1))
        starts = self._starts
        self.count(around, max(level - 1, 0))
        self._starts = around.states[0] if level == 0 else starts

    def fill(self, level: int, wanted: Doubles | float, lookahead: int) -> int:
        """Visits a level's pairs as often as wanted, and returns the episodes that it took.

        `wanted` is one number, or one for each level, state and action. It gives up on what is left
        when fewer than ε/2 of the episodes are of any use.
        """
        began = self.tools.sampler.episodes
        window_start, window_shortage = began, 0.0
        depth = min(self.horizon, level + 1 + lookahead)
        for attempt in range(_MOST_ROUNDS):
            dynamics = self.dynamics
            visits = dynamics.visits[level:depth]
            goal = np.zeros_like(visits)
            if isinstance(wanted, np.ndarray):
                goal[:, : wanted.shape[1]] = wanted[level:depth]
            else:
                goal += wanted
            deficits = np.ceil(np.maximum(goal - visits, 0))
            own = slice(dynamics.n_states[level])
            needy = np.flatnonzero((visits[0, own] < _ENOUGH * goal[0, own]).any(axis=1))
            shortage = deficits[0, needy].sum(axis=1)
            window = self.tools.sampler.episodes - window_start
            if attempt == 0 or window * self.epsilon >= 4:
                if attempt and window_shortage - shortage.sum() < window * self.epsilon / 2:
                    break
                window_start, window_shortage = self.tools.sampler.episodes, shortage.sum()
            if not len(needy) or not self._aim(level, needy, shortage, deficits, 1.5**attempt):
                break
        return self.tools.sampler.episodes - began

    def _aim(
        self, level: int, states: Indices, shortage: Doubles, deficits: Doubles, urgency: float
    ) -> bool:
        """Sends episodes to `states`, unless all of them together are too hard to reach."""
        dynamics, ran = self.dynamics, False
        for part, cover in dynamics.covers(self.tools.kernels, level, states, self.weighs_states):
            reach = dynamics.reach(cover)
            if reach.sum() * len(states) / len(reach) < self.epsilon / 2:
                continue
            # An episode that misses its own state often serves another, so start with fewer.
            demand = shortage[part] / np.maximum(reach, self.epsilon)
            demand *= min(1, 1.25 * urgency * shortage[part].sum() / demand.sum())
            tasks = np.repeat(np.arange(len(reach)), np.ceil(demand).astype(np.int64))
            self.run(cover, tasks, deficits)
            ran = True
        return ran

    def run(self, plan: Plan, tasks: Indices, deficits: Doubles) -> None:
        """Follows each episode's task of `plan`, then takes a step for each row of `deficits`.

        There it takes each action in proportion to its deficit.
        """
        sampler = self.tools.sampler
        room = self.max_episodes - sampler.episodes
        if plan.advantages is not None:
            # Equally good actions take turns, so that roll-ins test them all.
            noise = self.tools.rng.random(plan.advantages.shape, np.float32)
            plan = Plan(plan.values, plan.actions, plan.advantages + _TIE_BREAK * noise)
        for rows in sampler.batches(min(room, len(tasks)), _BATCH_EPISODES):
            self._run_batch(plan, tasks[rows], deficits)
        if room < len(tasks):
            raise OutOfEpisodesError

    def _run_batch(self, plan: Plan, tasks: Indices, deficits: Doubles) -> None:
        kernels, decoders, observe = self.tools.kernels, self.decoders, self.observe
        n, target = len(tasks), len(plan.actions)
        depth = target + len(deficits)
        aim = target if len(deficits) else depth + 1
        # The last step is never taken. It gives every level that is seen a step out of it.
        states, actions = (np.full((depth + rows, n), -1, np.int16) for rows in (2, 1))
        batch = Batch(states, actions, np.zeros((depth + 1, n)))

        def act(level: int, features: Features) -> Indices:
            decoder = decoders[level]
            if level < target:
                assert decoder is not None
                states[level], chosen = decoder.act(kernels, features, plan, level, tasks)
                observe(batch, level, features, level - aim)
            else:
                # Exact shares, because one pair left untried can lose a whole lock.
                weights = deficits[level - target]
                offsets = self.tools.rng.random(len(weights) + 1)
                chosen = kernels.share_actions(look(level, features), weights, offsets)
            actions[level] = chosen
            return chosen

        def look(level: int, features: Features) -> Indices:
            decoder = decoders[level]
            found = decoder.decode_if_sure(kernels, features) if decoder else np.zeros(n, np.int64)
            states[level] = found
            observe(batch, level, features, level - aim)
            return found

        self.spent[min(target + 1, self.horizon)] += n
        self.tools.sampler.run(n, depth, act, batch.rewards, look)
        self.count(batch)
