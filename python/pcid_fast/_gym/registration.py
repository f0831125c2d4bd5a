"""Registers our environments with Gymnasium, whichever of the two packages is imported first.

Importing Gymnasium here would slow the start of every program that does not use it.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

PROBLEMS = {
    "LockBernoulli-v0": "bernoulli",
    "LockGaussian-v0": "gaussian",
    "LockDigits-v0": "digits",
    "DiabolicalLock-v0": "diabolical",
    "RandomBlockMDP-v0": "random",
}


def register_when_possible() -> None:
    gymnasium = sys.modules.get("gymnasium")
    if gymnasium is None:
        sys.meta_path.insert(0, _AfterGymnasium())
    else:
        _register(gymnasium)


def _register(gymnasium: ModuleType) -> None:
    for name, problem in PROBLEMS.items():
        if name not in gymnasium.registry:
            gymnasium.register(
                name,
                entry_point="pcid_fast._gym.exported:SingleEnv",
                vector_entry_point="pcid_fast._gym.exported:VectorisedEnv",
                kwargs={"problem": problem},
            )


class _AfterGymnasium:
    """An import hook that changes nothing, except to register once Gymnasium has loaded."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "gymnasium":
            return None
        others: list[Any] = [each for each in sys.meta_path if not isinstance(each, type(self))]
        spec = next(filter(None, (each.find_spec(name, path) for each in others)), None)
        if spec is None or spec.loader is None:
            return None
        loader, execute = spec.loader, spec.loader.exec_module

        def execute_then_register(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name:
                _register(module)

        loader.exec_module = execute_then_register
        return spec
