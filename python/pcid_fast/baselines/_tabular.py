"""Q-learning: on a `BlockMDP`'s latent states, which cheats by design, or on observations."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from pcid_fast import _checks, _kernels
from pcid_fast._protocol import BatchEnv
from pcid_fast._types import Doubles
from pcid_fast.baselines._discrete import DiscreteQ, Rule
from pcid_fast.envs import BlockMDP
from pcid_fast.envs._block_mdp import sampling_tables
from pcid_fast.evaluation._exact import optimal_value
from pcid_fast.evaluation._returns import time_to_solve

SCHEDULES = ("constant", "harmonic")

_DEFAULT_EPISODES = 100_000


@dataclass(frozen=True, eq=False)
class TabularResult:
    q_values: tuple[Doubles, ...]
    """For each level, shape (states, actions)."""
    returns: Doubles
    """The reward of each episode."""
    value: float
    """The exact value of acting greedily on `q_values`, with ties broken at random. Where the
    tables are unknown, it is measured on more episodes, which are not counted."""
    time_to_solve: int | None
    steps: int

    @property
    def episodes(self) -> int:
        return len(self.returns)


@dataclass(frozen=True, kw_only=True)
class TabularLearner(ABC):
    learning_rate: float = 0.1
    max_episodes: int | None = None
    seed: int = 0
    backend: str = "native"

    def __post_init__(self) -> None:
        _checks.number("learning_rate", self.learning_rate, 0, 1, above=True)
        _checks.optional_integer("max_episodes", self.max_episodes, 1, _checks.MAX_EPISODES)
        _checks.integer("seed", self.seed, 0, _checks.MAX_SEED)
        _checks.choice("backend", self.backend, _kernels.BACKENDS)

    def fit(self, env: BatchEnv) -> TabularResult:
        """Runs exactly `max_episodes` episodes, by default 100,000."""
        episodes = self.max_episodes or _DEFAULT_EPISODES
        if not isinstance(env, BlockMDP):
            initial, rule = self._rule(1.0, episodes)
            learner = DiscreteQ(env, self.seed, rule, optimistic=initial > 0)
            returns, steps = learner.learn(episodes)
            return TabularResult(learner.q_values, returns, learner.greedy_value(), None, steps)
        width = max(env.n_states)
        shape = (env.horizon, width, env.n_actions)
        _checks.within_memory("The tables", math.prod(shape) * width, "Choose a smaller MDP.")
        transitions, amounts, chances = np.zeros((*shape, width)), np.zeros(shape), np.ones(shape)
        for level, table in enumerate(env.transitions):
            transitions[level, : len(table), :, : table.shape[2]] = table
            transitions[level, len(table) :, :, 0] = 1
            amounts[level, : len(table)] = env._amounts[level]
            chances[level, : len(table)] = env._chances[level]
        kernels = _kernels.select(self.backend, threads=1)
        values, returns = kernels.q_learning(
            np.pad(env.start, (0, width - len(env.start))),
            *sampling_tables(transitions.reshape(-1, *transitions.shape[2:]), amounts, chances),
            *self._rule(_most_paid(env), episodes),
            episodes,
            # Not the seed itself, which a layout may have been drawn from.
            kernels.stream(self.seed ^ 0x5154_4142_4C45),
        )
        q_values = tuple(table[:count] for table, count in zip(values, env.n_states, strict=False))
        solved = time_to_solve(returns, optimal_value(env))
        return TabularResult(
            q_values, returns, _greedy_value(env, q_values), solved, episodes * env.horizon
        )

    @abstractmethod
    def _rule(self, ceiling: float, episodes: int) -> tuple[float, Rule]:
        """The initial value, and the settings of cpp/include/pcid/tabular_q.hpp."""


@dataclass(frozen=True, kw_only=True)
class OracleQ(TabularLearner):
    """Optimistic Q-learning (Jin et al. 2018). The defaults are the best of the authors' grid.

    Values start at, and are clipped to, the most that one episode can pay: 1 on the locks.
    Where that is unknown it is the best return so far, and at least 1.

    Args:
        learning_rate: Used by the "constant" schedule.
        bonus: Each target gains bonus × √(horizon / visits).
        schedule: "constant", as in the PCID paper's code, or "harmonic" for the rate
            (horizon + 1) / (horizon + visits) of Jin et al.
    """

    bonus: float = 1e-4
    schedule: str = "constant"

    def __post_init__(self) -> None:
        super().__post_init__()
        _checks.number("bonus", self.bonus, 0)
        _checks.choice("schedule", self.schedule, SCHEDULES)

    def _rule(self, ceiling: float, episodes: int) -> tuple[float, Rule]:
        rate = self.learning_rate if self.schedule == "constant" else 0
        return ceiling, (rate, self.bonus, ceiling, 0)


@dataclass(frozen=True, kw_only=True)
class QLearning(TabularLearner):
    """ε-greedy Q-learning from values of zero.

    Args:
        exploration_fraction: ε falls linearly from 1 to 0.01 over this share of `max_episodes`.
    """

    exploration_fraction: float = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        _checks.number("exploration_fraction", self.exploration_fraction, 0, 1, above=True)

    def _rule(self, ceiling: float, episodes: int) -> tuple[float, Rule]:
        return 0, (self.learning_rate, 0, math.inf, self.exploration_fraction * episodes)


def _most_paid(env: BlockMDP) -> float:
    most, ceiling = np.zeros(env.n_states[-1]), 0.0
    for table, amounts in zip(env.transitions[::-1], env._amounts[::-1], strict=True):
        most = (np.maximum(amounts, 0) + ((table > 0) * most).max(axis=2)).max(axis=1)
        ceiling = max(ceiling, most.max())
    return ceiling


def _greedy_value(env: BlockMDP, q_values: tuple[Doubles, ...]) -> float:
    later = np.zeros(env.n_states[-1])
    for level in reversed(range(env.horizon)):
        greedy = q_values[level] == q_values[level].max(axis=1, keepdims=True)
        later = np.mean(env.mean_rewards[level] + env.transitions[level] @ later, 1, where=greedy)
    return float(env.start @ later)
