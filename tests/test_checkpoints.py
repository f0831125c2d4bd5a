import json
import os
from pathlib import Path

import numpy as np
import pytest

import pcid_fast as pf
from pcid_fast._adaptive import observations
from pcid_fast._adaptive.growth import extended
from support import Altered, assert_same_model, assert_solves, corridor, kinds, lock, with_emission

SAMPLES = Path(__file__).parent / "samples"


def changing_observations():
    means = np.random.default_rng(0).normal(size=(7, 3, 10))
    return with_emission(lock(6), pf.envs.GaussianEmission(means, 0.1))


def signs(level, states, rng):
    rows = rng.choice([-1, 1], (len(states), 1)) * np.eye(4)[states]
    return rows + rng.normal(0, 0.1, rows.shape)


CASES = {
    "one mixture": (lambda: lock(8), {}),
    "exact observations": (lambda: corridor(8, 0), {}),
    "walkers": (lambda: pf.envs.visual_maze(9, 5, 0, distractors=2), {}),
    "a mixture for each level": (changing_observations, {}),
    "absolute values": (lambda: with_emission(lock(3), signs), {}),
    "a network": (lambda: lock(3), {"regressor": "mlp"}),
    "a network that is set aside": (lambda: lock(3, noise=0.3), {"regressor": "mlp"}),
    "numpy": (lambda: lock(4), {"backend": "numpy", "confidence": 0.8}),
    "gymnasium": (lambda: pf.envs.from_gymnasium("FrozenLake-v1", 12), {}),
}


@pytest.mark.parametrize("case", CASES)
def test_a_fit_that_is_saved_and_resumed_again_and_again_equals_an_unbroken_one(case, tmp_path):
    make, settings = CASES[case]
    learner, path, pauses = pf.AdaptivePCID(**settings), tmp_path / "so-far.npz", 0
    exploration = learner.start(make())
    while not exploration.finished:
        model = exploration.run(episodes=max(60, exploration.episodes // 2))
        exploration.save(path)
        exploration, pauses = pf.resume(path, make()), pauses + 1
    assert pauses >= 3
    assert_same_model(model, learner.fit(make()))


def test_a_paused_model_says_so_and_counts_every_episode():
    env = Altered(lock(10))
    model = pf.AdaptivePCID().start(env).run(episodes=200)
    assert 200 <= model.episodes == env.started == len(model.returns) < 260
    assert kinds(model) == ["unfinished"]


def failing_after(episodes, error):
    def rewards(paid, level):
        if env.started > episodes:
            raise error
        return paid

    env = Altered(lock(6), rewards=rewards)
    return env


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
def test_an_interrupted_fit_goes_on_from_its_checkpoint(tmp_path, error):
    path, env = tmp_path / "so-far.npz", Altered(lock(6))
    with pytest.raises(error):
        pf.AdaptivePCID().fit(failing_after(400, error), checkpoint=path)
    pf.resume(path, replays := Altered(lock(6)))
    model = pf.AdaptivePCID().fit(env, checkpoint=path)
    assert_same_model(model, pf.AdaptivePCID().fit(lock(6)))
    assert env.started - replays.started < model.episodes - 350


def test_a_larger_budget_goes_on(tmp_path):
    with pytest.warns(pf.PCIDWarning) as caught:
        pf.AdaptivePCID(max_episodes=100).fit(lock(), checkpoint=tmp_path / "c")
    assert "max_episodes=100 ran out" in str(caught[0].message)
    assert pf.resume(tmp_path / "c", lock()).finished
    assert_solves(pf.resume(tmp_path / "c", lock(), max_episodes=9000).run(), lock())


def test_a_users_regressor_is_not_pickled_and_must_be_given_again(tmp_path):
    from sklearn.linear_model import Ridge

    learner = pf.AdaptivePCID(regressor=Ridge())
    learner.start(lock()).run(300, checkpoint=tmp_path / "c")
    with pytest.raises(ValueError, match=r"Ridge.*regressor="):
        pf.resume(tmp_path / "c", lock())
    assert_same_model(
        pf.resume(tmp_path / "c", lock(), regressor=Ridge()).run(), learner.fit(lock())
    )


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "so-far.npz"
    pf.AdaptivePCID().start(lock()).run(200, checkpoint=path)
    return path


def cut_short(path):
    os.truncate(path, path.stat().st_size // 2)


def newer(path):
    np.savez(path, **dict(np.load(path)) | {"checkpoint_version": 99})


def a_model(path):
    path.write_bytes((SAMPLES / "v1-pcid.npz").read_bytes())


@pytest.mark.parametrize(
    ("damage", "env", "settings", "message"),
    [
        (cut_short, lock(), {}, "damaged or cut short"),
        (newer, lock(), {}, "version 99, from a newer"),
        (a_model, lock(), {}, "is a model, not a checkpoint"),
        (len, lock(5), {}, "with horizon 4, not 5"),
        (len, corridor(4), {}, "with n_actions 4, not 2"),
        (len, lock(4, "digits"), {}, r"shape \(7,\), not \(8, 8\)"),
        (len, Altered(lock(4, "digits")), {}, r"must have shape \(\d+, 7\)"),
        (len, lock(), {"seed": 1}, "seed=0, not 1"),
        (len, lock(), {"epsilon": 0.2}, "epsilon=0.1, not 0.2"),
        (len, lock(), {"max_episodes": 900}, "only rise"),
        (len, lock(), {"encoder": abs}, "without an encoder"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused_and_left(
    saved, tmp_path, damage, env, settings, message
):
    path = tmp_path / "so-far.npz"
    path.write_bytes(saved.read_bytes())
    if damage is not len:
        damage(path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        pf.AdaptivePCID(**settings).fit(env, checkpoint=path)
    assert (path.read_bytes(), os.listdir(tmp_path)) == (before, ["so-far.npz"])


@pytest.mark.parametrize(("name", "noise"), [("learned", 0.1), ("exact", 0)])
def test_checkpoints_of_version_1_go_on(name, noise):
    env = corridor(6, noise)
    exploration = pf.resume(SAMPLES / f"checkpoint-v1-{name}.npz", env)
    assert (exploration.episodes, exploration.trajectories.actions.shape) == (112, (64, 6))
    assert_solves(exploration.run(), env)


BREAKING = """
import os, signal
import pcid_fast as pf

def make():
    env = pf.envs.combination_lock(6, "gaussian")
    reset, started = env.reset, []
    def counted(n, seed):
        started.append(n)
        if sum(started) > 400 and os.path.exists("break"):
            os.remove("break")
            {}
        return reset(n, seed)
    env.reset = counted
    return env
"""


@pytest.mark.parametrize(
    ("fault", "status"),
    [("raise KeyboardInterrupt", 130), ("1 / 0", 1), ("os.kill(os.getpid(), signal.SIGKILL)", -9)],
)
def test_the_command_keeps_what_it_has_and_goes_on(python, tmp_path, fault, status):
    (tmp_path / "mine.py").write_text(BREAKING.format(fault))
    (tmp_path / "break").touch()
    flags = "-m pcid_fast.run --env mine:make --algorithm adaptive --save m --checkpoint c --json"
    result = python(*flags.split())
    assert (result.returncode, result.stdout, (tmp_path / "c").exists()) == (status, "", True)
    if status > 0:
        assert "Saved the model so far" in result.stderr
        assert kinds(pf.load(tmp_path / "m")) == ["unfinished"]
    assert json.loads(python(*flags.split()).stdout)["warnings"] == []
    assert_same_model(pf.load(tmp_path / "m"), pf.AdaptivePCID().fit(lock(6)))


def test_a_full_store_keeps_the_latest_episodes_whole(monkeypatch):
    monkeypatch.setattr(observations, "_MAX_ROWS", 100)
    rows = np.arange(1000).reshape(500, 2)
    store = observations.Observations(rows.reshape(-1, 1) * 1.0, rows).within_memory()
    assert (len(store.table), store.first) == (50, 475)
    np.testing.assert_array_equal(store.table[store.rows, 0], rows[475:])


def test_extending_one_array_twice_leaves_the_first_result_alone():
    parent = extended(np.zeros(0, int), np.arange(3))
    first, second = (extended(parent, np.array([each])) for each in (7, 8))
    assert (first.tolist(), second.tolist()) == ([0, 1, 2, 7], [0, 1, 2, 8])
