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


def test_the_readmes_code_runs(python):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    result = python("-W", "error", "-c", "\n".join(blocks))
    assert result.stderr == ""
    assert float(result.stdout) >= 0.45


def test_links_in_the_docs_lead_somewhere():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    links = [
        page.parent / target
        for page in pages
        for target in re.findall(r"\]\(([^):#]+)[)#]", page.read_text("utf-8"))
    ]
    assert len(links) > 10
    assert [link for link in links if not link.exists()] == []
