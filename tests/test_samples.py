"""Files that earlier releases wrote, and new ones at the sizes that the README shows."""

import json
from pathlib import Path

import numpy as np
import pytest

import pcid_fast as pf
import worlds
from pcid_fast._storage.names import STORED
from support import assert_same_model, corridor, with_emission

SAMPLES = Path(__file__).parent / "samples"


def spiky(level, states, rng):
    rows = rng.normal(np.eye(5)[states], 0.1)
    return np.where(rng.random(rows.shape) < 0.02, -9999, rows)


def stripes(level, states, rng):
    lit = (np.arange(66) // 22 == states[:, None])[:, None, :]
    return rng.integers(50, 54, (len(states), 66, 66), np.uint8) + np.uint8(100) * lit


def striped():
    return with_emission(corridor(3, cells=3), stripes)


def covered():
    return pf.envs.visual_maze(6, 3, slip=0.05, distractors=2, covering=True)


MODELS = {
    "v3-tamed": (lambda: with_emission(corridor(6), spiky), [1, 2, 3, 4, 5, 5, 5], 2),
    "v3-coarse": (striped, [1, 2, 3, 3], 1),
    "v3-recalling": (lambda: pf.envs.t_maze(5, 3, 0.1), [2, 4, 6, 8, 9, 9], 1),
    "v3-covered": (covered, [1, 4, 9, 9, 9, 9, 9], 1.34),
    "v3-best-episodes": (lambda: pf.envs.room(8, 3, 3, 2), [1, 3, 6, 8, 9, 9, 9, 9, 9], 4),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_stored_model_earns_what_it_did_and_is_saved_again_whole(name, tmp_path):
    (make, n_states, value), model = MODELS[name], pf.load(SAMPLES / f"{name}.npz")
    assert model.n_states == n_states
    earned = pf.evaluation.policy_value(model.plan(), make(), episodes=500)
    assert earned == pytest.approx(value, rel=0.15)
    model.save(tmp_path / "again")
    assert_same_model(pf.load(tmp_path / "again"), model)


CHECKPOINTS = {
    "v2-many-states": (lambda: worlds.random_moves(0, 56, 5, 0, 1), 721, 673),
    "v2-memory": (lambda: pf.envs.room(8, 3, 3, 2), 484, 336),
    "v2-coarse": (striped, 96, 48),
}


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_a_stored_checkpoint_has_its_episodes_and_goes_on(name):
    make, started, kept = CHECKPOINTS[name]
    exploration = pf.resume(SAMPLES / f"checkpoint-{name}.npz", env := make())
    assert (exploration.episodes, len(exploration.trajectories)) == (started, kept)
    if name == "v2-coarse":
        assert exploration.trajectories.observations.sum() == 70_949_188
    earned = pf.evaluation.policy_value(exploration.run().plan(), env, episodes=200)
    assert earned > 0.95 * pf.evaluation.optimal_value(env)


def test_a_checkpoint_without_flags_for_its_endings_gets_them():
    env = pf.envs.from_gymnasium("FrozenLake-v1", 6)
    exploration = pf.resume(SAMPLES / "checkpoint-v2-endings.npz", env)
    log = exploration.trajectories
    last = log.observations[np.arange(16), log.lengths].argmax(axis=1)
    assert log.terminated.sum() == 10 and set(last[log.terminated]) <= {5, 7, 11, 12, 15}
    # An old file does not say whether an episode ended at its very last step.
    assert max(exploration.run(1000).n_states) <= 18


def test_a_checkpoint_that_names_a_flag_which_did_nothing_goes_on(cli, tmp_path):
    (tmp_path / "c").write_bytes((SAMPLES / "checkpoint-v2-flags.npz").read_bytes())
    flags = "run --env diabolical-lock --horizon 2 --algorithm adaptive --max-episodes 200 --json"
    status, out, err = cli(*flags.split(), "--checkpoint", tmp_path / "c")
    assert (status, json.loads(out)["episodes"]) == (0, 200) and "after 120 episodes" in err


def test_stored_files_of_hidden_states_hold_their_plan_and_their_episodes():
    model, env = pf.load(SAMPLES / "v4-hidden.npz"), pf.envs.tiger(6)
    assert model.emissions.shape[1] == 3 and "hear left" in set(model.table().observation)
    assert pf.evaluation.policy_value(model.plan(), env, episodes=20_000) > 5
    exploration = pf.resume(SAMPLES / "checkpoint-v3-hidden.npz", env)
    assert (exploration.episodes, len(exploration.trajectories)) == (541, 493)
    assert exploration.run(300).emissions is not None


def test_a_stored_model_of_a_table_keeps_its_words_and_its_value():
    model = pf.load(SAMPLES / "v4-table.npz")
    assert dict(model.table().dropna()[["observation", "action"]].values)["hall"] == "on"
    assert model.verdict.value == pytest.approx(0.953, abs=0.001)


def test_a_stored_checkpoint_keeps_the_flags_of_its_endings():
    env = pf.envs.from_gymnasium("FrozenLake-v1", 6)
    log = pf.resume(SAMPLES / "checkpoint-v3-endings.npz", env).trajectories
    assert (len(log), log.terminated.sum()) == (64, 37)


def kinds_in(entry):
    if isinstance(entry, dict | list):
        yield from [entry["kind"]] if "kind" in entry else []
        for each in entry.values() if isinstance(entry, dict) else entry:
            yield from kinds_in(each)


@pytest.mark.filterwarnings("ignore::pcid_fast.PCIDWarning")
@pytest.mark.parametrize(
    ("make", "episodes"),
    [
        (lambda: pf.envs.visual_maze(horizon=30, noise=0.1, distractors=4), 400),
        (lambda: pf.envs.combination_lock(100, "gaussian"), 400),
        (lambda: pf.envs.from_gymnasium("Taxi-v4", 20), 300),
        (lambda: pf.envs.room(30, noise=0.1), 400),
        (lambda: worlds.WORLDS["new observations"](seed=0), 800),
        (lambda: worlds.WORLDS["blots"](seed=0), 800),
        (lambda: worlds.WORLDS["glitches"](seed=0), 500),
        (lambda: worlds.WORLDS["one pixel"](seed=0), 100),
    ],
    ids=["maze", "lock", "taxi", "room", "per level", "blots", "glitches", "large pictures"],
)
def test_whatever_is_written_is_read_back(make, episodes, tmp_path):
    exploration = pf.AdaptivePCID().start(make())
    model = exploration.run(episodes, checkpoint=tmp_path / "c")
    model.save(tmp_path / "m")
    assert_same_model(pf.load(tmp_path / "m"), model)
    assert_same_model(pf.resume(tmp_path / "c", make()).run(100), exploration.run(100))
    # Only a checkpoint's cache may hold a class whose stored names are not pinned.
    for path in (tmp_path / "m", tmp_path / "c"):
        lasting = json.loads(np.load(path)["manifest"].tobytes()) | {"cache": 0, "verdict": 0}
        assert set(kinds_in(lasting)) <= {kind for kind, _ in STORED.values()}
