"""Type aliases that say what a NumPy array holds, and the machine epsilon."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# Vectors and matrices are always float64, but NumPy's type stubs lose track of the precision.
Vector: TypeAlias = NDArray[np.floating[Any]]
Matrix: TypeAlias = NDArray[np.floating[Any]]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Labels: TypeAlias = NDArray[Any]  # row numbers or row names
Selector: TypeAlias = slice | Indices | Mask  # any way to choose rows of an array

EPSILON = float(np.finfo(np.float64).eps)
