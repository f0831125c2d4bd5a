"""Names for the kinds of value that the package passes around."""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Indices = NDArray[np.int64]
Singles = NDArray[np.float32]
Features = NDArray[Any]
"""Observations as contiguous rows of float32, or of uint8 if they came as bytes or booleans. Only a
lossless `Featurizer` gives any other type."""
Doubles = NDArray[np.float64]
Pickled = Annotated[Any, "pickled"]
"""A user's object, which a file can hold only by pickle."""
Progress = Callable[[int, int], object]
"""Is called with a level and the episodes so far."""
