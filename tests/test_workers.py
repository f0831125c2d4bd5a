"""Environments behave in a worker as they do in the process of the fit."""

import json
import multiprocessing
import threading
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv

from pcid_fast.envs import from_gymnasium


def first_observations(make):
    with from_gymnasium(make, 2, workers=2) as env:
        return env.reset(2, 0)


def test_a_factory_may_use_any_id_that_the_parent_knows(python):
    script = """
import gymnasium, minigrid, pcid_fast as pf
class Mine(gymnasium.envs.registration.load_env_creator("gymnasium.envs.toy_text:TaxiEnv")):
    pass
gymnasium.register("Mine-v0", "__main__:Mine")
for name in ("MiniGrid-Empty-5x5-v0", "Mine-v0"):
    print(len(pf.envs.from_gymnasium(lambda: gymnasium.make(name), 3, workers=2).reset(2, 0)))
"""
    result = python("-c", script)
    assert (result.stdout, result.stderr) == ("2\n2\n", "")


def test_workers_are_in_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("map.txt").write_text("FS FG")
    seen = first_observations(lambda: FrozenLakeEnv(desc=Path("map.txt").read_text().split()))
    assert seen.argmax(axis=1).tolist() == [1, 1]


def test_an_environment_may_start_a_process():
    def make():
        gymnasium.vector.AsyncVectorEnv([FrozenLakeEnv], context="fork").close()
        return FrozenLakeEnv()

    assert first_observations(make).shape == (2, 17)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_workers_start_inside_a_pool():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply(first_observations, [FrozenLakeEnv])[:, 0], 1)


def test_a_factory_that_cannot_be_sent_is_named():
    held = threading.Lock()
    with pytest.raises(ValueError, match=r"cannot be sent to workers.*lock"):
        first_observations(lambda: held and FrozenLakeEnv())


CHATTY = """
import ctypes, os
from gymnasium.envs.toy_text import FrozenLakeEnv

def make():
    print("from Python")
    os.write(1, b"from the descriptor\\n")
    ctypes.CDLL(None).puts(b"from C")
    return FrozenLakeEnv(desc=["SG"], is_slippery=False)
"""


@pytest.mark.parametrize("workers", [1, 2])
def test_json_stays_clean_whatever_prints(python, tmp_path, workers):
    (tmp_path / "mine.py").write_text(CHATTY)
    flags = "-m pcid_fast.run --env mine:make --horizon 2 --algorithm adaptive --json --workers"
    result = python(*flags.split(), workers)
    assert json.loads(result.stdout)["value"] == 1
    assert all(f"from {each}" in result.stderr for each in ("Python", "the descriptor", "C"))
