"""Fits whose time is mostly in a slow simulator."""

import gymnasium
import pytest
from minigrid.wrappers import FullyObsWrapper

import pcid_fast as pf

NAME = "MiniGrid-DoorKey-6x6-v0"
VIEWS = {"partial": NAME, "full": lambda: FullyObsWrapper(gymnasium.make(NAME))}


@pytest.mark.filterwarnings("ignore:The past predicts")
@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("view", VIEWS)
def test_workers(compare, view, workers):
    def fit():
        with pf.envs.from_gymnasium(VIEWS[view], 24, 0, workers) as env:
            return pf.AdaptivePCID(threads=1).fit(env)

    model = compare(f"{NAME}, {view} view", f"{workers} worker(s)", fit, rounds=1)
    assert model.verdict.value > 0.9
