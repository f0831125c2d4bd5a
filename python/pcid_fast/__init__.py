"""Exploration in reinforcement learning by latent state decoding (PCID, Du et al. 2019)."""

import importlib as _importlib
from types import ModuleType as _ModuleType

from pcid_fast import baselines, envs, evaluation
from pcid_fast._adaptive.fit import Exploration
from pcid_fast._checks import PCIDWarning
from pcid_fast._gym.registration import register as _register
from pcid_fast._learners.adaptive import AdaptivePCID, resume
from pcid_fast._learners.pcid import PCID
from pcid_fast._learners.theory import theorem_settings
from pcid_fast._model.diagnostics import LevelDiagnostics
from pcid_fast._model.loading import load
from pcid_fast._model.model import Model
from pcid_fast._model.policy import Policy
from pcid_fast._model.verdict import Verdict
from pcid_fast._trajectories import Trajectories
from pcid_fast._version import __version__

__all__ = [
    "PCID",
    "AdaptivePCID",
    "Exploration",
    "LevelDiagnostics",
    "Model",
    "PCIDWarning",
    "Policy",
    "Trajectories",
    "Verdict",
    "__version__",
    "baselines",
    "envs",
    "evaluation",
    "load",
    "resume",
    "theorem_settings",
]

_register()


def __getattr__(name: str) -> _ModuleType:
    """Imports the submodules that need heavy libraries when they are first used."""
    if name in ("plotting", "sweeps"):
        return _importlib.import_module(f"pcid_fast.{name}")
    raise AttributeError(f"module 'pcid_fast' has no attribute {name!r}")
