"""Exploration in reinforcement learning by latent state decoding (PCID, Du et al. 2019)."""

from pcid_fast import envs, evaluation
from pcid_fast._checks import PCIDWarning
from pcid_fast._learners.adaptive.learner import AdaptivePCID
from pcid_fast._learners.pcid import PCID
from pcid_fast._learners.theory import theorem_settings
from pcid_fast._model.model import Model
from pcid_fast._model.policy import Policy
from pcid_fast._version import __version__

__all__ = [
    "PCID",
    "AdaptivePCID",
    "Model",
    "PCIDWarning",
    "Policy",
    "__version__",
    "envs",
    "evaluation",
    "theorem_settings",
]
