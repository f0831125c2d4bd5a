"""A checkpoint knows its problem, and is refused if it is of another or has been edited."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import pcid_fast as pf
from pcid_fast.envs import from_gymnasium
from support import Altered, assert_solves, corridor, kinds, lock

SAMPLES = Path(__file__).parent / "samples"


def lake(**options):
    return from_gymnasium("FrozenLake-v1", 8, options={"is_slippery": False} | options)


@pytest.mark.parametrize("episodes", [100, None])
@pytest.mark.parametrize(
    ("make", "other"),
    [
        (lake, partial(lake, is_slippery=True)),
        (lake, partial(lake, desc=["SFFF", "FFFH", "FHFF", "HFFG"])),
        (lock, partial(lock, seed=1)),
        (lock, partial(lock, noise=0.11)),
        (lock, lambda: Altered(lock(), rewards=lambda paid, level: 2 * paid)),
    ],
    ids=["slippery", "holes", "layout", "noise", "rewards"],
)
def test_another_problem_of_the_same_shape_is_refused(tmp_path, make, other, episodes):
    path = tmp_path / "c"
    pf.AdaptivePCID().start(make()).run(episodes, checkpoint=path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=r"of another problem.*other \w+ at level \d"):
        pf.resume(path, other())
    with pytest.raises(ValueError, match="of another problem"):
        pf.AdaptivePCID().fit(other(), checkpoint=path)
    assert path.read_bytes() == before


def test_replays_are_few_uncounted_and_allow_for_rounding(tmp_path):
    model = pf.AdaptivePCID().fit(lock(), checkpoint=tmp_path / "c")
    env = Altered(lock(), lambda x, level: x * np.float32(1 + 1e-6))
    assert pf.resume(tmp_path / "c", env).run().episodes == model.episodes
    assert 0 < env.started < model.episodes / 3


def test_an_environment_that_never_repeats_can_still_go_on(tmp_path):
    rng = np.random.default_rng(0)
    env = Altered(corridor(4, 0), lambda x, level: x + rng.normal(0, 0.1, x.shape))
    pf.AdaptivePCID().start(env).run(100, checkpoint=tmp_path / "c")
    assert kinds(pf.resume(tmp_path / "c", env).run(100)) == ["broken_contract", "unfinished"]


def test_the_command_compares_its_flags_and_says_that_it_resumed(cli, tmp_path):
    flags = "run", "--algorithm=adaptive", "--horizon=2", "--checkpoint", tmp_path / "c"
    assert "Resumed" not in cli(*flags)[2]
    assert "Resumed from" in cli(*flags, "--threads=1")[2]
    status, _, err = cli(*flags, "--switch-prob=0.1000001")
    assert status == 2 and "made with --switch-prob 0.1, not --switch-prob 0.1000001" in err


def edited(source, path, change):
    arrays = dict(np.load(source))
    manifest = json.loads(arrays["manifest"].tobytes())
    change(manifest)
    np.savez(path, **arrays | {"manifest": np.frombuffer(json.dumps(manifest).encode(), np.uint8)})
    return path


@pytest.mark.parametrize(("name", "noise"), [("learned", 0.1), ("exact", 0)])
@pytest.mark.parametrize("cache", [{}, {"layout": 999, "labels": None}], ids=["cached", "derived"])
def test_checkpoints_of_version_2_go_on_with_or_without_their_cache(tmp_path, name, noise, cache):
    source, env = SAMPLES / f"checkpoint-v2-{name}.npz", corridor(6, noise)
    path = edited(source, tmp_path / "c.npz", lambda manifest: manifest["cache"].update(cache))
    exploration = pf.resume(path, env)
    assert (exploration.episodes, exploration.trajectories.actions.shape) == (112, (64, 6))
    assert_solves(exploration.run(), env)
    with pytest.raises(ValueError, match="of another problem"):
        pf.resume(path, corridor(6, 0.2))


DERIVED = {"cache", "states", "labels", "tally", "eras", "spent", "schedule", "backgrounds"}


def places(node, path=()):
    yield path
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield from places(node[key], (*path, key))


@pytest.mark.filterwarnings("ignore::pcid_fast.PCIDWarning")
@pytest.mark.parametrize("version", [1, 2])
def test_a_field_of_the_wrong_type_is_refused_or_harmless(tmp_path, version):
    source, outcomes = SAMPLES / f"checkpoint-v{version}-learned.npz", []
    junk = [None, -1, 0.5, "text", "array_1", [], {}, True, [[1]]]
    everywhere = list(places(json.loads(np.load(source)["manifest"].tobytes())))[1:]
    # What an earlier release derived from its episodes is never read.
    everywhere = [path for path in everywhere if not DERIVED.intersection(path)]
    for number, (*parents, last) in enumerate(2 * everywhere):

        def change(node, parents=parents, last=last, number=number):
            for key in parents:
                node = node[key]
            node[last] = junk[(number + number // len(everywhere)) % len(junk)]

        try:
            pf.resume(edited(source, tmp_path / "c.npz", change), corridor(6)).run(1)
            outcomes.append("harmless")
        except ValueError as error:
            assert type(error).__module__.startswith("pcid_fast"), (parents, last)
            outcomes.append("refused")
    assert outcomes.count("refused") > 0.75 * len(outcomes)
