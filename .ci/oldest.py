"""Prints a pin for the lowest declared version of every dependency, extras included."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))[
    "project"
]
for group in (project["dependencies"], *project["optional-dependencies"].values()):
    for requirement in group:
        name, bounded, version = requirement.partition(">=")
        if bounded:
            print(f"{name}=={version}")
