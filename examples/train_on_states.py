"""Stable-Baselines3's PPO in a very noisy maze: on the pixels, and on the states found in them.

It needs `pip install stable-baselines3`, and takes about a minute. An argument sets the seed.
"""

import sys
from functools import partial

import gymnasium
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

import pcid_fast as pf

SEED = int(sys.argv[1]) if sys.argv[1:] else 0
STEPS, HORIZON = 6144, 16  # The best return is 8.
maze = {"size": 5, "tile": 4, "noise": 0.8, "distractors": 3}
make_env = partial(gymnasium.make, "pcid_fast:VisualMaze-v0", horizon=HORIZON, **maze)


def report(name, agent, env):
    earned = evaluate_policy(agent, Monitor(env), n_eval_episodes=50)[0]
    print(f"PPO on the {name}, after {agent.num_timesteps:,} steps: {earned:.1f}")


model = pf.AdaptivePCID(seed=SEED).fit(pf.envs.from_gymnasium(make_env, HORIZON))
print(f"Found {max(model.n_states)} states in {model.steps:,} steps")
states = pf.envs.with_latent_states(make_env(), model)
report("states", PPO("MlpPolicy", states, n_steps=512, seed=SEED).learn(STEPS), states)

pixels = make_env()
agent = PPO("MlpPolicy", pixels, n_steps=512, seed=SEED).learn(STEPS)
report("pixels", agent, make_env())
# It also gets the steps that finding the states took.
report("pixels", agent.learn(model.steps, reset_num_timesteps=False), make_env())
