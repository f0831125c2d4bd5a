"""Imports point down, as docs/architecture.md draws them."""

import ast
from pathlib import Path

import pytest

import pcid_fast

ROOT = Path(pcid_fast.__file__).parent
PACKAGE = """
    _types _version _signals | _checks | _files _encoder _kernels _terms | _overwriting _features
    | _protocol _statistics _storage | _model | _sampler _log_table | _verdict | _from_gym | envs
    | _gym _trajectories | _adaptive
    | _learners evaluation | baselines | _experiments | sweeps | plotting | _cli
    | run __main__ __init__
"""
LEARNER = """
    clock settings growth ties graph fingerprints baseline | episodes observations
    | mdp history | symbols | perception inference exploration | state | collector examples
    | assembly | verdict cross_validation | endings | loop | logs checkpoints | resuming | fit
"""
"""From the bottom up. Parts in one layer know nothing of each other."""


def imports(folder):
    """Pairs of the folder's parts, the first of which imports the second."""
    prefix = ["pcid_fast", *folder.relative_to(ROOT).parts]
    for path in folder.rglob("*.py"):
        own = path.relative_to(folder).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = [node.module] if isinstance(node, ast.ImportFrom) else []
                for name in node.names:
                    parts = ".".join([*module, name.name]).split(".")
                    if parts[: len(prefix)] == prefix and parts[len(prefix) :] not in ([], [own]):
                        yield own, parts[len(prefix)]


@pytest.mark.parametrize(
    ("folder", "layers"), [("", PACKAGE), ("_adaptive", LEARNER)], ids=["all", "learner"]
)
def test_imports_point_down(folder, layers):
    ranks = {name: at for at, layer in enumerate(layers.split("|")) for name in layer.split()}
    pairs = set(imports(ROOT / folder))
    assert len(pairs) > 50
    assert not {(a, b) for a, b in pairs if a != b and ranks[a] <= ranks[b]}


def test_no_learner_knows_an_environment():
    learners, worlds = (
        {"_adaptive", "_learners", "_verdict"},
        {"envs", "_gym", "_from_gym", "evaluation"},
    )
    assert not {(a, b) for a, b in imports(ROOT) if a in learners and b in worlds}


@pytest.mark.parametrize(
    ("part", "kinds"),
    [
        ("perception", {"exact", "gaussian", "per_level", "action_labelled"}),
        ("inference", {"table", "state_merging", "window", "cloned"}),
        ("exploration", {"access_sequences", "posterior", "counts", "belief_plans"}),
    ],
)
def test_only_the_chooser_names_a_kind(part, kinds):
    folder = ROOT / "_adaptive" / part
    assert {a for a, b in imports(folder) if b in kinds} == {"choosing"}
    outside = "".join(path.read_text(encoding="utf-8") for path in folder.parent.glob("*.py"))
    assert not [kind for kind in kinds if f"{part}.{kind} import" in outside]
