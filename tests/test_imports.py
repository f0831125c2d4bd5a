"""Imports point down, as docs/architecture.md draws them."""

import ast
from pathlib import Path

import pytest

import pcid_fast

ROOT = Path(pcid_fast.__file__).parent
PACKAGE = """
    _types _version _signals | _checks | _files _encoder _kernels | _overwriting _features
    | _protocol _statistics _model | _sampler | _verdict | envs+_gym | _trajectories | _adaptive
    | _learners evaluation | baselines | _experiments | sweeps | plotting | _cli
    | run __main__ __init__
"""
LEARNER = """
    clock settings episodes witnesses remembered | emissions | duplicates knowledge
    | proposers missed | draft latent memory | settling needs | paths search steering
    | review agenda | readings collector assembly checkpoints
    | checking resuming | endings | rounds | logs | exploration
"""
"""From the bottom up. Parts that are joined by a plus may import each other."""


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
    places = {
        name: (rank, group)
        for rank, layer in enumerate(layers.split("|"))
        for group in layer.split()
        for name in group.split("+")
    }
    pairs = set(imports(ROOT / folder))
    assert len(pairs) > 50
    upward = {(a, b) for a, b in pairs if places[a] != places[b] and places[a][0] <= places[b][0]}
    assert not upward


def test_no_learner_knows_an_environment():
    learners, worlds = {"_adaptive", "_learners", "_verdict"}, {"envs", "_gym", "evaluation"}
    assert not {(a, b) for a, b in imports(ROOT) if a in learners and b in worlds}
