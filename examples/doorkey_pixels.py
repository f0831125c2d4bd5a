"""MiniGrid's DoorKey from RGB pixels, with noise and a moving distractor. It takes about a minute.

Give another MiniGrid id and horizon as arguments, to try that instead.
"""

import sys

import gymnasium
import numpy as np
from minigrid.wrappers import ImgObsWrapper, RGBImgObsWrapper

import pcid_fast as pf

NAME, HORIZON = sys.argv[1:] or ("MiniGrid-DoorKey-5x5-v0", 14)
LAYOUT = 0  # Every episode has the same walls, key and door.


def make_env():
    pixels = ImgObsWrapper(RGBImgObsWrapper(gymnasium.make(NAME)))
    env = pf.envs.with_sprites(pixels, count=1, size=4)  # It may wander over the agent or the key.

    def noisy(picture):
        return (picture / 255 + env.np_random.normal(0, 0.05, picture.shape)).astype(np.float32)

    space = gymnasium.spaces.Box(-1, 2, env.observation_space.shape)
    return gymnasium.wrappers.TransformObservation(env, noisy, space)


with pf.envs.from_gymnasium(make_env, int(HORIZON), LAYOUT, workers=2) as copies:
    model = pf.AdaptivePCID(seed=0, target_return=0.95).fit(copies)
    print(model, model.verdict, sep="\n")
    pf.plotting.plot_model(model, env=copies).savefig("doorkey.png", dpi=100)

env = make_env()
agent = pf.envs.gymnasium_agent(model.plan(), env)
observation, _ = env.reset(seed=LAYOUT)
for level in range(model.horizon):
    observation, reward, terminated, truncated, _ = env.step(agent(level, observation))
    if terminated:
        print(f"Reached the goal in {level + 1} steps")
        break
