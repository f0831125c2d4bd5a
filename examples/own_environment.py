"""Explore your own environment: any object with horizon, n_actions, reset and step.

From this folder it also runs as: pcid run --env own_environment:Corridor --algorithm adaptive
"""

import numpy as np

import pcid_fast as pf


class Corridor:
    """Five rooms, seen through 20 noisy sensors. Only one of three doors in each leads onward."""

    n_actions = 3

    def __init__(self, horizon=6):
        self.horizon = horizon
        layout = np.random.default_rng(0)  # Fixed here: reset's seed drives only the noise.
        self.doors = layout.integers(self.n_actions, size=5)
        self.sensors = layout.normal(size=(5, 20))

    def reset(self, n, seed):
        self.rng = np.random.default_rng(seed)
        self.rooms = np.zeros(n, int)
        return self.rng.normal(self.sensors[self.rooms], 0.5)

    def step(self, actions):
        onward = actions == self.doors[self.rooms]
        self.rooms = np.where(onward, np.minimum(self.rooms + 1, 4), 0)
        return self.rng.normal(self.sensors[self.rooms], 0.5), self.rooms == 4


if __name__ == "__main__":
    env = Corridor()
    pf.envs.check_env(env)
    model = pf.AdaptivePCID(seed=0).fit(env)
    print("States at each level:", model.n_states)
    print(f"Mean return: {pf.evaluation.policy_value(model.plan(), env):.1f}")
