"""What a stage computes with. It holds no data and no environment."""

from dataclasses import dataclass

import numpy as np

from pcid_fast._kernels import Kernels


@dataclass(frozen=True)
class Context:
    kernels: Kernels
    rng: np.random.Generator
