"""Names for the shapes of NumPy arrays."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Vector: TypeAlias = NDArray[np.floating[Any]]  # always float64, but NumPy's stubs lose track
Matrix: TypeAlias = NDArray[np.floating[Any]]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Labels: TypeAlias = NDArray[Any]  # row numbers or row names
Selector: TypeAlias = slice | Indices | Mask

EPSILON = float(np.finfo(np.float64).eps)
