"""Names for the kinds of array that the package passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Indices = NDArray[np.int64]
Singles = NDArray[np.float32]
Features = NDArray[Any]
"""Observations as contiguous rows of float32, or of uint8 if they came as bytes or booleans."""
Doubles = NDArray[np.float64]
