import io
import json
import os
import zipfile
from pathlib import Path

import numpy as np
import pytest

import pcid_fast as pf
from support import Altered, assert_same_model, lock

SAMPLES = Path(__file__).parent / "samples"
KINDS = {
    "pcid": lambda: (pf.PCID(), lock(2)),
    "kmeans-network": lambda: (pf.baselines.KMeansPCID(regressor="mlp"), lock(2)),
    "adaptive": lambda: (pf.AdaptivePCID(), Altered(lock(2), lambda x, _: x.astype(float) + 1e9)),
    "adaptive-network": lambda: (pf.AdaptivePCID(regressor="mlp"), lock(2)),
    "lookup": lambda: (pf.AdaptivePCID(), lock(2, "bernoulli")),
}


def behaviour(model, observations):
    policies = [model.plan(), model.policy_to(2, 1), model.plan(lambda h, x, a: x[:, 1] % 2 * a)]
    return [
        *(model.decode(level, observations).tolist() for level in range(3)),
        *(policy.act(level, observations).tolist() for policy in policies for level in range(2)),
    ]


def varied_observations(env):
    env.reset(60, 5)
    return env.step(np.arange(60) % 4)[0]


def rewritten(path, change):
    arrays = dict(np.load(SAMPLES / "v1-adaptive.npz"))
    manifest = json.loads(arrays["manifest"].tobytes())
    change(arrays, manifest)
    np.savez(path, **arrays | {"manifest": np.frombuffer(json.dumps(manifest).encode(), np.uint8)})
    return path


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("kind", KINDS)
def test_saving_and_loading_changes_nothing(kind, tmp_path):
    learner, env = KINDS[kind]()
    model, observations = learner.fit(env), varied_observations(env)
    model.save(tmp_path / "model")
    loaded = pf.load(tmp_path / "model")
    assert_same_model(loaded, model)
    assert (loaded.diagnostics, loaded.steps) == (model.diagnostics, model.steps)
    assert behaviour(loaded, observations) == behaviour(model, observations)
    loaded.save(tmp_path / "again")
    with np.load(tmp_path / "model") as first, np.load(tmp_path / "again") as second:
        np.testing.assert_equal(dict(first), dict(second))


@pytest.mark.parametrize("noise", [0, 0.1])
def test_an_incomplete_model_keeps_its_warnings(tmp_path, noise):
    with pytest.warns(pf.PCIDWarning):
        model = pf.AdaptivePCID(max_episodes=50).fit(lock(20, noise=noise))
    model.save(tmp_path / "model.npz")
    assert pf.load(tmp_path / "model.npz").warnings == model.warnings


@pytest.mark.parametrize("kind", KINDS)
def test_files_of_version_1_open_and_act_as_they_did(kind, backend):
    recorded = json.loads((SAMPLES / "v1-models.json").read_text())[kind]
    model = pf.load(SAMPLES / f"v1-{kind}.npz", backend=backend)
    assert (model.n_states, model.episodes) == ([1, 3, 3], recorded["episodes"])
    assert behaviour(model, np.array(recorded["observations"])) == recorded["behaviour"]


def test_a_users_regressor_needs_pickle_to_be_allowed_both_ways(tmp_path):
    from sklearn.linear_model import Ridge

    model, path = pf.AdaptivePCID(regressor=Ridge()).fit(lock(2)), tmp_path / "model.npz"
    with pytest.raises(ValueError, match=r"Ridge.*allow_pickle=True"):
        model.save(path)
    assert os.listdir(tmp_path) == []
    model.save(path, allow_pickle=True)
    with pytest.raises(ValueError, match="allow_pickle=True"):
        pf.load(path)
    observations = varied_observations(lock(2))
    assert behaviour(pf.load(path, allow_pickle=True), observations) == behaviour(
        model, observations
    )


def test_a_failed_save_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def disk_full(stream, **arrays):
        stream.write(b"half")
        raise OSError(28, "No space left on device")

    (tmp_path / "model.npz").write_bytes(b"old")
    monkeypatch.setattr(np, "savez", disk_full)
    with pytest.raises(OSError, match="No space"):
        pf.load(SAMPLES / "v1-pcid.npz").save(tmp_path / "model.npz")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [
        ("model.npz", b"old")
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda a, m: a.update(format_version=np.int64(99)), "version 99, from a newer"),
        (lambda a, m: a.pop("counts"), "it has no 'counts'"),
        (lambda a, m: a.update(counts=a["counts"][1:]), "counts cannot be"),
        (lambda a, m: a.update(transitions=a["transitions"] + 1), "out of range"),
        (lambda a, m: a.update(start=a["start"] * np.nan), "start is not finite"),
        (lambda a, m: m.update(n_actions=10**12), "n_actions must be"),
        (lambda a, m: m["observations"].update(shape=[6]), "cannot be"),
        (lambda a, m: m["decoders"].pop(), "damaged"),
        (lambda a, m: m.update(algorithm="\x1b[2J"), "bad text"),
    ],
)
def test_an_inconsistent_file_is_refused(tmp_path, change, message):
    with pytest.raises(ValueError, match=message):
        pf.load(rewritten(tmp_path / "bad.npz", change))


def test_an_array_of_objects_runs_no_code(tmp_path):
    trap = np.array([Trap(tmp_path / "sprung")], object)
    with pytest.raises(ValueError, match="plain numbers"):
        pf.load(rewritten(tmp_path / "bad.npz", lambda a, m: a.update(start=trap)))
    assert not (tmp_path / "sprung").exists()


def test_absurd_sizes_are_refused_without_allocating(tmp_path):
    header = io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_1_0(header, claim)
    for content, message in ((header.getvalue(), "that it claims"), (bytes(80 << 20), "absurdly")):
        with zipfile.ZipFile(tmp_path / "bad.npz", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("start.npy", content)
        with pytest.raises(ValueError, match=message):
            pf.load(tmp_path / "bad.npz")


def opens(path, observations):
    """Whether a file loads. If it does, the model must work."""
    try:
        model = pf.load(path)
    except ValueError:
        return False
    assert model.plan().act(0, observations).shape == model.decode(2, observations).shape
    return True


@pytest.mark.parametrize("kind", ["pcid", "adaptive-network", "lookup"])
def test_damaged_bytes_are_refused_or_harmless(tmp_path, kind):
    whole, path = (SAMPLES / f"v1-{kind}.npz").read_bytes(), tmp_path / "bad.npz"
    rng = np.random.default_rng(0)
    for length in (0, 3, *rng.integers(len(whole) - 22, size=30)):
        path.write_bytes(whole[:length])
        assert not opens(path, None)
    refused = 0
    for _ in range(150):
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[rng.integers(len(whole), size=2)] = rng.integers(256, size=2)
        path.write_bytes(damaged.tobytes())
        refused += not opens(path, np.zeros((2, 5)))
    assert refused > 100


def test_a_damaged_manifest_is_refused_or_harmless(tmp_path):
    rng = np.random.default_rng(0)
    junk = [None, -1, 10**30, 0.5, "", "counts", "array_1", "array_3", [], {}, True, [[1]]]

    def damage(arrays, node):
        while True:
            keys = list(node) if isinstance(node, dict) else range(len(node))
            key = keys[rng.integers(len(keys))]
            if not (node[key] and isinstance(node[key], dict | list)) or rng.random() < 0.15:
                node[key] = junk[rng.integers(len(junk))]
                return
            node = node[key]

    outcomes = [
        opens(rewritten(tmp_path / "bad.npz", damage), np.full((2, 5), 1e9)) for _ in range(300)
    ]
    assert sum(outcomes) < 120


@pytest.mark.parametrize("name", ["learned", "exact"])
def test_files_of_version_2_keep_their_verdict_and_their_shared_states(name, backend):
    model = pf.load(SAMPLES / f"v2-{name}.npz", backend=backend)
    assert (model.verdict.ok, model.verdict.value, model.n_states) == (
        True,
        2,
        [1, 2, 3, 4, 5, 5, 5],
    )
    assert sorted(model.decode_shared(np.eye(5))) == [0, 1, 2, 3, 4]
    policy = model.plan(horizon=20)
    assert (policy.act(0, np.eye(5)).tolist(), policy.predicted_value) == (
        [1] * 5,
        pytest.approx(16),
    )


def test_a_file_of_version_2_keeps_its_absolute_values():
    model = pf.load(SAMPLES / "v2-folds.npz")
    states = model.decode(2, np.eye(3, 4))
    assert sorted(states) == [0, 1, 2]
    np.testing.assert_array_equal(model.decode(2, -np.eye(3, 4)), states)


def test_a_file_of_version_1_has_a_verdict_without_figures():
    model = pf.load(SAMPLES / "v1-adaptive.npz")
    assert (model.verdict, model.stationary) == (pf.Verdict(), False)
