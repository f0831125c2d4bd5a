"""The reference twin of the Q-learning kernel.

Each step depends on the one before, so there is nothing to vectorise. Python's lists are several
times faster than NumPy's arrays for that.
"""

import bisect
import math

import numpy as np

from pcid_fast._kernels.simulation import Stream
from pcid_fast._types import Doubles, Indices, Singles

_LAST_EPSILON = 0.01


class TabularKernels:
    def q_learning(
        self,
        start: Doubles,
        n_actions: int,
        successors: Indices,
        thresholds: Singles,
        payouts: Doubles,
        initial_value: float,
        settings: tuple[float, float, float, float],
        episodes: int,
        stream: Stream,
        /,
    ) -> tuple[Doubles, Doubles]:
        learning_rate, bonus, ceiling, exploring_episodes = settings
        width, starts = len(start), start.cumsum()[:-1].tolist()
        horizon = len(successors) // (width * n_actions)
        rows = list(zip(successors.tolist(), thresholds.tolist(), *payouts.T.tolist(), strict=True))
        values = [[float(initial_value)] * n_actions for _ in range(horizon * width)]
        values += [[0.0]] * width
        visits, returns, every_action = [0] * len(rows), np.zeros(episodes), range(n_actions)
        for episode in range(episodes):
            epsilon = 0.0
            if exploring_episodes:
                epsilon = max(_LAST_EPSILON, 1 - (1 - _LAST_EPSILON) * episode / exploring_episodes)
            state, total = bisect.bisect(starts, stream.random()), 0.0
            best = max(values[state])
            for level, (coin, tie, slip, luck) in enumerate(stream.random((horizon, 4)).tolist()):
                own = values[state]
                choices = (
                    every_action if coin < epsilon else [a for a in every_action if own[a] == best]
                )
                action = choices[int(tie * len(choices))]
                pair = state * n_actions + action
                following, bounds, amount, chance = rows[pair]
                state = (level + 1) * width + following[bisect.bisect(bounds, slip)]
                reward, best = amount if luck < chance else 0.0, max(values[state])
                count = visits[pair] = visits[pair] + 1
                rate = learning_rate or (horizon + 1) / (horizon + count)
                target = reward + best + bonus * math.sqrt(horizon / count)
                own[action] = min(ceiling, own[action] + rate * (target - own[action]))
                total += reward
            returns[episode] = total
        return np.reshape(values[:-width], (horizon, width, n_actions)), returns
