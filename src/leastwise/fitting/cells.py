"""Sums over each distinct combination of some keys. Those of chunks merge."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leastwise.support.arrays import Indices, Matrix


@dataclass(frozen=True)
class Cells:
    keys: Matrix  # a column for each combination
    sums: Matrix  # likewise

    @classmethod
    def of(cls, keys: Sequence[NDArray[Any]] | Matrix, values: Matrix) -> "Cells":
        firsts, cells = distinct(keys, values.shape[1])
        sums = np.array([np.bincount(cells, each, len(firsts)) for each in values], float)
        return cls(
            np.array([key[firsts] for key in keys], float).reshape(len(keys), len(firsts)), sums
        )

    def merge(self, other: "Cells") -> "Cells":
        return Cells.of(np.hstack([self.keys, other.keys]), np.hstack([self.sums, other.sums]))


def distinct(keys: Sequence[NDArray[Any]] | Matrix, size: int) -> tuple[Indices, Indices]:
    """The first row of each combination, in order, and each row's combination."""
    firsts, cells = np.arange(min(size, 1)), np.zeros(size, np.intp)
    for key in keys:
        values, codes = np.unique(key, return_inverse=True)
        _, firsts, cells = np.unique(
            cells * len(values) + codes, return_index=True, return_inverse=True
        )
    return firsts, cells
