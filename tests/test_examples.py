import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("own_environment", [r"\[1, 2, 3, 4, 5, 5, 5\]", r"Mean return: 3\.0"]),
        ("gymnasium_task", ["goal in 13 steps"]),
        ("three_goals", ["square 3 in 3 steps", "square 8 in 2 steps", "square 14 in 5 steps"]),
    ],
)
def test_an_example_prints_the_optimum(python, name, expected):
    result = python("-W", "error", ROOT / "examples" / f"{name}.py")
    assert result.stderr == ""
    for pattern in expected:
        assert re.search(pattern, result.stdout)


def output_of(page, python):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    result = python("-W", "error", "-c", "\n".join(blocks))
    assert result.stderr == ""
    return result.stdout.splitlines()


def test_the_readmes_code_runs(python):
    lines = output_of("README.md", python)
    assert lines[0] == "Verdict: no problem found."
    assert float(lines[-1]) >= 9.5


def test_the_tutorial_does_what_it_says(python, tmp_path):
    lines = output_of("docs/tutorial.md", python)
    assert lines[:3] == ["(1, 7, 7, 3)", "True 40", "Verdict: no problem found."]
    assert float(lines[-1]) > 0.9
    assert (tmp_path / "maze.png").stat().st_size > 10_000


def test_the_exports_page_does_what_it_says(python, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    assert output_of("docs/exports.md", python) == ["True", "Discrete(17)", "True"]


def test_the_pixel_example_solves_a_smaller_task(python):
    result = python(
        ROOT / "examples" / "doorkey_pixels.py", "MiniGrid-Empty-5x5-v0", 6, timeout=300
    )
    assert "Reached the goal in 5 steps" in result.stdout


def test_links_in_the_docs_lead_somewhere():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    links = [
        page.parent / target
        for page in pages
        for target in re.findall(r"\]\(([^):#]+)[)#]", page.read_text("utf-8"))
    ]
    assert len(links) > 10
    assert [link for link in links if not link.exists()] == []


def test_the_memory_page_does_what_it_says(python, tmp_path):
    assert output_of("docs/memory.md", python) == ["48 True", "[0, 0, 2] 1.0"]
    assert (tmp_path / "beliefs.png").stat().st_size > 10_000


def test_the_page_on_logs_does_what_it_says(python, tmp_path):
    lines = output_of("docs/logs.md", python)
    assert sorted(ast.literal_eval(lines[0])) == [
        ["broken", "repair"],
        ["new", "run"],
        ["worn", "run"],
    ]
    assert lines[1] == "Verdict: no problem found." and (tmp_path / "machine.prism").exists()
