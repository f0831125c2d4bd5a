"""Explore once, then plan for three goals without starting another episode."""

from functools import partial

import gymnasium

import pcid_fast as pf

HORIZON = 8
make = partial(gymnasium.make, "FrozenLake-v1", is_slippery=False)
model = pf.AdaptivePCID(seed=0).fit(pf.envs.from_gymnasium(make, HORIZON))

for goal in (3, 8, 14):
    # A Discrete observation arrives one-hot, so this pays for every step spent on the goal.
    policy = model.plan(reward=lambda level, observations, actions, at=goal: observations[:, at])
    env = make()
    agent, route = pf.envs.gymnasium_agent(policy, env), [env.reset(seed=0)[0]]
    while route[-1] != goal:
        route.append(env.step(agent(len(route) - 1, route[-1]))[0])
    print(f"To square {goal} in {len(route) - 1} steps: {route}")
