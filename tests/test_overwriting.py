"""No file of a user's work is lost to another file, another run or a full disk."""

import errno
import os
import shutil
import tempfile
import threading
from pathlib import Path

import numpy as np
import pytest

import pcid_fast as pf
from support import assert_same_model, corridor, kinds, lock, random_log

SAMPLES = Path(__file__).parent / "samples"


def paused(seed=0, episodes=100):
    exploration = pf.AdaptivePCID(seed=seed).start(lock(2))
    return exploration, exploration.run(episodes)


WRITERS = {
    "model": lambda path: pf.load(SAMPLES / "v1-pcid.npz").save(path),
    "unfinished": lambda path: paused()[1].save(path),
    "finished": lambda path: paused()[0].run().save(path),
    "checkpoint": lambda path: paused()[0].save(path),
    "later": lambda path: paused(episodes=200)[0].save(path),
    "other": lambda path: paused(seed=1)[0].save(path),
    "text": lambda path: path.write_text("notes"),
}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("model", "unfinished"),
        ("model", "finished"),
        ("unfinished", "model"),
        ("text", "checkpoint"),
        ("model", "checkpoint"),
        ("checkpoint", "model"),
        ("checkpoint", "other"),
        ("later", "checkpoint"),
    ],
)
def test_work_that_a_new_file_lacks_is_renamed(tmp_path, old, new):
    path = tmp_path / "x.npz"
    WRITERS[old](path)
    before = path.read_bytes()
    with pytest.warns(pf.PCIDWarning, match=r"now at .*x\.kept\.npz"):
        WRITERS[new](path)
    assert (tmp_path / "x.kept.npz").read_bytes() == before != path.read_bytes()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("model", "model"),
        ("unfinished", "finished"),
        ("unfinished", "unfinished"),
        ("checkpoint", "later"),
    ],
)
def test_a_file_that_holds_nothing_more_is_replaced(tmp_path, old, new):
    for writer in (old, new):
        WRITERS[writer](tmp_path / "x.npz")
    assert os.listdir(tmp_path) == ["x.npz"]


def test_a_command_spares_a_sweeps_results_and_a_model_with_a_pictures_name(cli, tmp_path):
    shutil.copy(SAMPLES / "v1-results.jsonl", tmp_path / "results.jsonl")
    shutil.copy(SAMPLES / "v1-pcid.npz", tmp_path / "m.png")
    outputs = "--save", tmp_path / "results.jsonl", "--plot", tmp_path / "m.png"
    status, _, err = cli("run", "--horizon", 2, *outputs)
    assert (status, err.count("warning: ")) == (0, 2)
    for kept, sample in (("results.kept.jsonl", "v1-results.jsonl"), ("m.kept.png", "v1-pcid.npz")):
        assert (tmp_path / kept).read_bytes() == (SAMPLES / sample).read_bytes()


@pytest.mark.parametrize(("error", "status"), [(KeyboardInterrupt, 130), (ValueError, None)])
def test_a_run_that_is_cut_short_saves_beside_what_is_there(
    cli, tmp_path, monkeypatch, error, status
):
    def show(self, text, always=False):
        if int(text.split()[0].replace(",", "")) > 200:
            raise error

    monkeypatch.setattr("pcid_fast._cli.progress.ProgressLine.show", show)
    shutil.copy(SAMPLES / "v1-pcid.npz", tmp_path / "m.npz")
    for name in ("m.partial.npz", "m.partial-2.npz"):
        flags = "run", "--algorithm", "adaptive", "--save", tmp_path / "m.npz"
        if status:
            result = cli(*flags)
            assert result[0] == status and name in result[2]
        else:
            with pytest.raises(error):
                cli(*flags)
        assert kinds(pf.load(tmp_path / name)) == ["unfinished"]
    assert (tmp_path / "m.npz").read_bytes() == (SAMPLES / "v1-pcid.npz").read_bytes()


def test_a_new_exploration_goes_on_from_its_checkpoint_and_says_so(tmp_path, caplog):
    whole = pf.AdaptivePCID().fit(lock(2), checkpoint=tmp_path / "c")
    before = (tmp_path / "c").read_bytes()
    assert_same_model(pf.AdaptivePCID().start(lock(2)).run(1, checkpoint=tmp_path / "c"), whole)
    assert (tmp_path / "c").read_bytes() == before
    assert f"had finished after {whole.episodes:,} episodes" in caplog.text


def test_an_exploration_that_is_further_than_its_checkpoint_brings_it_up_to_date(tmp_path):
    paused()[0].save(tmp_path / "c")
    exploration = paused(episodes=300)[0]
    exploration.run(1, checkpoint=tmp_path / "c")
    assert pf.resume(tmp_path / "c", lock(2)).episodes == exploration.episodes > 300
    assert os.listdir(tmp_path) == ["c"]


def test_a_checkpoint_with_other_episodes_is_refused(tmp_path):
    env, learner = corridor(4), pf.AdaptivePCID()
    learner.start(env).run(100, checkpoint=tmp_path / "c")
    log = pf.Trajectories(*random_log(env, 50), 2)
    with pytest.raises(ValueError, match="holds another exploration"):
        learner.start(env, trajectories=log).run(checkpoint=tmp_path / "c")


def test_an_empty_file_is_no_checkpoint_yet(tmp_path):
    (tmp_path / "c").touch()
    model = pf.AdaptivePCID().fit(lock(2), checkpoint=tmp_path / "c")
    assert pf.resume(tmp_path / "c", lock(2)).episodes == model.episodes


def test_a_second_run_on_one_checkpoint_is_refused(tmp_path, python):
    refusals, path = [], tmp_path / "c"

    def in_a_thread():
        with pytest.raises(ValueError, match="Another run is using") as caught:
            pf.AdaptivePCID(seed=1).fit(lock(2), checkpoint=path)
        refusals.append(caught)

    def intrude(level, episodes):
        if not refusals:
            (thread := threading.Thread(target=in_a_thread)).start()
            thread.join()
            result = python("-m", "pcid_fast.run", "--algorithm=adaptive", "--checkpoint=c")
            assert result.returncode == 2 and "Another run is using" in result.stderr

    model = pf.AdaptivePCID().fit(lock(2), progress=intrude, checkpoint=path)
    assert refusals and os.listdir(tmp_path) == ["c"]
    assert_same_model(pf.resume(path, lock(2)).run(), model)


def failing(number):
    def fail(*_, **__):
        raise OSError(number, os.strerror(number))

    return fail


def test_a_checkpoint_that_cannot_be_written_costs_one_warning(tmp_path, monkeypatch):
    paused()[0].save(tmp_path / "c")
    before = (tmp_path / "c").read_bytes()
    monkeypatch.setattr(os, "fsync", failing(errno.ENOSPC))
    with pytest.warns(pf.PCIDWarning, match="could not be written: No space") as caught:
        model = pf.AdaptivePCID().fit(lock(2), checkpoint=tmp_path / "c")
    assert (len(caught), model.verdict.ok, os.listdir(tmp_path)) == (1, True, ["c"])
    assert (tmp_path / "c").read_bytes() == before


@pytest.mark.parametrize(
    ("function", "number"), [("os.chmod", errno.EPERM), ("fcntl.flock", errno.ENOLCK)]
)
def test_a_mount_without_modes_or_locks_holds_a_checkpoint(tmp_path, monkeypatch, function, number):
    monkeypatch.setattr(function, failing(number))
    pf.AdaptivePCID().fit(lock(2), checkpoint=tmp_path / "c")
    assert pf.resume(tmp_path / "c", lock(2)).finished


def test_the_command_saves_elsewhere_when_the_disk_is_full(cli, tmp_path, monkeypatch):
    def savez(stream, **arrays):
        (failing(errno.ENOSPC) if Path(stream.name).parent == full else usual)(stream, **arrays)

    full, usual = tmp_path / "full", np.savez
    full.mkdir()
    monkeypatch.setattr(np, "savez", savez)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    outputs = "--save", full / "m", "--checkpoint", full / "c"
    status, out, err = cli("run", "--algorithm", "adaptive", "--horizon", 2, *outputs)
    (spare,) = tmp_path.glob("*.npz")
    assert (status, os.listdir(full), pf.load(spare).verdict.ok) == (1, [], True)
    assert "warning: The checkpoint" in err and str(spare) in err and "Verdict" in out


def test_what_a_kill_leaves_is_removed_by_the_next_run(python, tmp_path):
    script = """
import os, sys, pcid_fast as pf
if sys.argv[1] == "killed":
    os.fsync = lambda _: os.kill(os.getpid(), 9)
pf.AdaptivePCID().fit(pf.envs.combination_lock(2), checkpoint="c")
"""
    python("-c", script, "killed")
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".lock", ".lock", ".tmp"]
    python("-c", script, "whole")
    assert os.listdir(tmp_path) == ["c"]
