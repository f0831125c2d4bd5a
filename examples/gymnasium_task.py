"""Explore a Gymnasium task, save the model, and play the plain environment with it."""

import gymnasium

import pcid_fast as pf

HORIZON = 14
model = pf.AdaptivePCID(seed=0).fit(pf.envs.from_gymnasium("CliffWalking-v1", HORIZON))
model.save("cliff.npz")

env = gymnasium.make("CliffWalking-v1")
agent = pf.envs.gymnasium_agent(pf.load("cliff.npz").plan(), env)
observation, _ = env.reset(seed=0)
for level in range(HORIZON):
    observation, reward, terminated, truncated, _ = env.step(agent(level, observation))
    if terminated or truncated:
        print(f"Reached the goal in {level + 1} steps")
        break
