"""Names for the kinds of value that the package passes around."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Indices = NDArray[np.int64]
Singles = NDArray[np.float32]
Features = NDArray[Any]
"""Observations as contiguous rows of float32, or of uint8 if they came as bytes or booleans."""
Doubles = NDArray[np.float64]
Progress = Callable[[int, int], object]
"""Is called with a level and the episodes so far."""
