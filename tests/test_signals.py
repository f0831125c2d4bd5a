"""Fits that are killed, terminated and interrupted at any moment."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import pcid_fast as pf
from pcid_fast._adaptive import growth
from support import assert_same_model, kinds, lock

LAKE = """
import os, time
from gymnasium.envs.toy_text import FrozenLakeEnv
from pcid_fast._adaptive import fit

# Saving after every batch lets signals land in the middle of a save.
fit._CHECKPOINT_SECONDS, fit._CHECKPOINT_COST = 0, 1

class Lake(FrozenLakeEnv):
    def __init__(self):
        super().__init__(desc=["SFF", "FFF", "HFG"])
        open(f"processes/{os.getpid()}", "w").close()
    def step(self, action):
        if os.path.exists("stall"):
            open("stalled", "w").close()
            time.sleep(600)
        if os.path.exists("slow"):
            time.sleep(0.0005)
        return super().step(action)
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "mine.py").write_text(LAKE)
    (tmp_path / "processes").mkdir()
    (tmp_path / "out").mkdir()
    jobs = []

    def start(workers):
        flags = "--env mine:Lake --horizon 6 --algorithm adaptive --save out/m.npz"
        command = [sys.executable, "-m", "pcid_fast.run", *flags.split()]
        jobs.append(
            subprocess.Popen(
                [*command, "--checkpoint", "out/c.npz", "--workers", str(workers)],
                cwd=tmp_path,
                stdout=subprocess.DEVNULL,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        )
        return jobs[-1]

    yield start
    for job in jobs:
        job.kill()
        job.wait()


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def alive(folder):
    """A process that has ended may wait long to be reaped."""
    running = []
    for each in (folder / "processes").iterdir():
        with contextlib.suppress(OSError):
            running += [each.name] * (") Z " not in Path(f"/proc/{each.name}/stat").read_text())
    return running


def written_at(path):
    return path.stat().st_mtime_ns if path.exists() else 0


@pytest.mark.parametrize("workers", [1, 2])
def test_signals_at_random_moments_lose_nothing_and_leave_nothing(start, tmp_path, workers):
    from gymnasium.envs.toy_text import FrozenLakeEnv

    rng, out, episodes = np.random.default_rng(workers), tmp_path / "out", 0
    env = pf.envs.from_gymnasium(lambda: FrozenLakeEnv(desc=["SFF", "FFF", "HFG"]), 6)
    pf.PCID().fit(lock(1)).save(out / "m.npz")
    yesterdays = (out / "m.npz").read_bytes()
    (tmp_path / "slow").touch()
    statuses = {signal.SIGKILL: -9, signal.SIGTERM: 143, signal.SIGINT: 130}
    for number in rng.permutation(2 * list(statuses)).tolist():
        before, job = written_at(out / "c.npz"), start(workers)
        wait_until(lambda before=before: written_at(out / "c.npz") != before)
        time.sleep(rng.uniform(0, 0.15))
        for _ in range(rng.integers(1, 3)):
            job.send_signal(number)
        assert job.wait(120) in (statuses[number], -number)
        assert (out / "m.npz").read_bytes() == yesterdays
        assert episodes < (episodes := pf.resume(out / "c.npz", env).episodes)
    partial = list(out.glob("m.partial*"))
    assert partial and all(kinds(pf.load(each)) == ["unfinished"] for each in partial)
    (tmp_path / "slow").unlink()
    assert start(workers).wait(120) == 0
    assert_same_model(pf.load(out / "m.npz"), pf.AdaptivePCID().fit(env))
    assert set(out.iterdir()) == {out / "m.npz", out / "m.kept.npz", out / "c.npz", *partial}
    wait_until(lambda: not alive(tmp_path))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_stalled_worker_ends_with_its_fit(start, tmp_path, number):
    (tmp_path / "slow").touch()
    job = start(2)
    wait_until((tmp_path / "out" / "c.npz").exists)
    (tmp_path / "stall").touch()
    wait_until((tmp_path / "stalled").exists)
    assert len(alive(tmp_path)) == 3
    job.send_signal(number)
    job.wait(60)
    wait_until(lambda: not alive(tmp_path), 60)


def test_sigterm_ends_a_program_quietly_after_its_last_checkpoint(python, tmp_path):
    script = """
import os, pcid_fast as pf
def progress(level, episodes):
    if episodes > 300:
        os.kill(os.getpid(), 15)
env = pf.envs.combination_lock(4, "gaussian")
pf.AdaptivePCID().fit(env, progress=progress, checkpoint="c")
"""
    result = python("-c", script)
    assert (result.returncode, result.stderr, os.listdir(tmp_path)) == (143, "", ["c"])
    assert pf.resume(tmp_path / "c", lock()).episodes > 300


def test_a_programs_own_handler_is_left_alone():
    def own(*_):
        pass

    during = []
    for handler in (own, signal.SIG_DFL):
        usual = signal.signal(signal.SIGTERM, handler)
        exploration = pf.AdaptivePCID().start(lock(1))
        exploration.run(1, progress=lambda *_: during.append(signal.getsignal(signal.SIGTERM)))
        assert signal.signal(signal.SIGTERM, usual) is handler
    assert during[0] is own and during[-1] is not signal.SIG_DFL


def test_freeing_a_buffer_runs_no_python_that_could_swallow_a_ctrl_c():
    array, events = growth.extended(np.zeros(0), np.ones(3)), []
    key = id(array.base)
    assert key in growth._filled
    sys.setprofile(lambda frame, event, _: events.append(event))
    del array
    sys.setprofile(None)
    assert "call" not in events and key not in growth._filled
