"""A fit whose time is nearly all in a slow simulator."""

import pytest

import pcid_fast as pf


@pytest.mark.filterwarnings("ignore::pcid_fast.PCIDWarning")
@pytest.mark.parametrize("workers", [1, 2])
def test_workers(compare, workers):
    def fit():
        with pf.envs.from_gymnasium("MiniGrid-DoorKey-6x6-v0", 24, 0, workers) as env:
            return pf.AdaptivePCID(threads=1, max_episodes=5000).fit(env)

    model = compare("MiniGrid-DoorKey-6x6-v0", f"{workers} worker(s)", fit, rounds=1)
    assert model.verdict.value > 0.9
