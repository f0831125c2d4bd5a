"""Q-learning on a task's own discrete observations, a few episodes at a time."""

import math

import numpy as np

from pcid_fast import _checks
from pcid_fast._protocol import BatchEnv, exclusively
from pcid_fast._sampler import Sampler
from pcid_fast._types import Array, Doubles, Features, Indices

Rule = tuple[float, float, float, float]
"""The settings of cpp/include/pcid/tabular_q.hpp."""

_BATCH = 16
"""Episodes that run side by side, since stepping one alone is mostly overhead."""
_LEAST_EXPLORATION = 0.01
_GREEDY_EPISODES = 2000
_MAX_OBSERVATIONS = 100_000


class DiscreteQ:
    """Owns the table, which has a row for each distinct observation in the order of first sight.

    Args:
        optimistic: Whether values start at, and are clipped to, the best return so far or 1.
    """

    def __init__(self, env: BatchEnv, seed: int, rule: Rule, optimistic: bool) -> None:
        self._env, self._rng = env, np.random.default_rng([seed, 0x5154])
        self._sampler, self._rule = Sampler(env, self._rng, None, None, lambda: None, True), rule
        self._rows: dict[bytes, int] = {}
        self._initial, self._optimistic = float(optimistic), optimistic
        self._values, self._visits = np.zeros(
            (2, self._sampler.horizon, 0, self._sampler.n_actions)
        )

    def learn(self, episodes: int) -> tuple[Doubles, int]:
        """Each episode's return, and all their steps."""
        for first in range(0, episodes, _BATCH):
            falling = self._rule[3]
            chance = max(1 - first / falling, _LEAST_EXPLORATION) if falling else 0
            steps = self._play(min(_BATCH, episodes - first), chance)
            if self._optimistic:
                self._initial = max(
                    self._initial, np.sum([each[2] for each in steps], axis=0).max()
                )
            for level, step in enumerate(steps):
                self._update(level, *step, steps[level + 1][0] if level + 1 < len(steps) else None)
        return self._sampler.returns, self._sampler.steps

    def greedy_value(self) -> float:
        sizes = [_GREEDY_EPISODES // 8] * 8
        return float(
            np.mean([np.sum([each[2] for each in self._play(n, 0)], axis=0) for n in sizes])
        )

    @property
    def q_values(self) -> tuple[Doubles, ...]:
        rows = np.arange(len(self._rows))
        return tuple(self._of(level, rows) for level in range(len(self._values)))

    def _play(self, n: int, chance: float) -> list[tuple[Indices, Indices, Doubles, Array]]:
        """By level: the rows, the actions, the rewards, and which episodes are then over."""
        sampler, rng, taken = self._sampler, self._rng, list[tuple[Indices, Indices]]()

        def act(level: int, features: Features) -> Indices:
            if level and sampler.endings.ended.all():
                return taken[-1][1]
            values = self._of(level, rows := self._numbered(features))
            best = (values == values.max(axis=1, keepdims=True)) | (rng.random((n, 1)) < chance)
            taken.append((rows, (best * (1 + rng.random(best.shape))).argmax(axis=1)))
            return taken[-1][1]

        with exclusively(self._env):
            sampler.run(n, sampler.horizon, act, rewards := np.zeros((sampler.horizon, n)))
        over = sampler.endings.steps <= np.arange(1, sampler.horizon + 1)[:, None]
        return [
            (*each, paid, ended) for each, paid, ended in zip(taken, rewards, over, strict=False)
        ]

    def _update(
        self,
        level: int,
        rows: Indices,
        actions: Indices,
        rewards: Doubles,
        over: Array,
        after: Indices | None,
    ) -> None:
        (rate, bonus, _, _), horizon = self._rule, len(self._values)
        later = 0.0 if after is None else self._of(level + 1, after).max(axis=1) * ~over
        later = np.minimum(later, self._initial if self._optimistic else math.inf)
        values, visits = self._values[level], self._visits[level]
        for pair, target in zip(
            zip(rows.tolist(), actions.tolist(), strict=True),
            (rewards + later).tolist(),
            strict=True,
        ):
            old = values[pair] if visits[pair] else self._initial
            visits[pair] = count = visits[pair] + 1
            step = rate or (horizon + 1) / (horizon + count)
            values[pair] = old + step * (target + bonus * math.sqrt(horizon / count) - old)

    def _of(self, level: int, rows: Indices) -> Doubles:
        return np.where(self._visits[level, rows] > 0, self._values[level, rows], self._initial)

    def _numbered(self, features: Features) -> Indices:
        if len(self._rows) > _MAX_OBSERVATIONS or (features != np.rint(features)).any():
            raise _checks.PCIDError(
                "Q-learning needs a BlockMDP, or discrete observations: whole numbers, with at "
                f"most {_MAX_OBSERVATIONS:,} different rows."
            )
        rows = np.array(
            [self._rows.setdefault(each.tobytes(), len(self._rows)) for each in features]
        )
        if len(self._rows) > self._values.shape[1]:
            _checks.within_pair_limit(len(self._values), len(self._rows), self._values.shape[2])
            room = (0, 0), (0, len(self._rows)), (0, 0)
            self._values, self._visits = np.pad(self._values, room), np.pad(self._visits, room)
        return rows
