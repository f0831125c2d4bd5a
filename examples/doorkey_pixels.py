"""MiniGrid's DoorKey from RGB pixels, with noise and a moving distractor. It takes some minutes.

Give another MiniGrid id and horizon as arguments, to try that instead.
"""

import sys

import gymnasium
import numpy as np
from minigrid.wrappers import ImgObsWrapper, RGBImgObsWrapper

import pcid_fast as pf

NAME, HORIZON = sys.argv[1:] or ("MiniGrid-DoorKey-6x6-v0", 24)
LAYOUT = 0
# Turns, forward, pick up and toggle. With "drop", the key could lie on any square.
ACTIONS = 0, 1, 2, 3, 5


def make_env():
    pixels = ImgObsWrapper(RGBImgObsWrapper(gymnasium.make(NAME)))
    env = pf.envs.with_sprites(pixels, count=1, size=4, rows=8)  # It wanders along the top wall.
    choices = gymnasium.spaces.Discrete(len(ACTIONS))
    env = gymnasium.wrappers.TransformAction(env, ACTIONS.__getitem__, choices)

    def noisy(picture):
        return (picture / 255 + env.np_random.normal(0, 0.05, picture.shape)).astype(np.float32)

    space = gymnasium.spaces.Box(-1, 2, env.observation_space.shape)
    return gymnasium.wrappers.TransformObservation(env, noisy, space)


with pf.envs.from_gymnasium(make_env, int(HORIZON), LAYOUT, workers=2) as copies:
    model = pf.AdaptivePCID(seed=0).fit(copies)
print(model, model.verdict, sep="\n")
pf.plotting.plot_model(model).savefig("doorkey.png", dpi=100)

env = make_env()
agent = pf.envs.gymnasium_agent(model.plan(), env)
observation, _ = env.reset(seed=LAYOUT)
for level in range(model.horizon):
    observation, reward, terminated, truncated, _ = env.step(agent(level, observation))
    if terminated:
        print(f"Reached the goal in {level + 1} steps")
        break
