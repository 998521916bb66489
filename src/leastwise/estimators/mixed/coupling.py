"""The cross products B between the largest of some crossed factors and all the others.

B has a matrix for each of the largest factor's q columns, with a row for each of the other factors'
effects and a column for each level. It is held in full if most levels meet, as when every subject
sees every item. Otherwise only the pairs of effects that meet in a level are held.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from leastwise.support import limits
from leastwise.support.arrays import Matrix
from leastwise.support.errors import LeastwiseError

# A listed pair takes about as long as this many multiplications in a product of full matrices.
_COST_OF_A_PAIR = 100


class Coupling(ABC):
    """B, with the two products that the likelihood needs of it."""

    matrices: Sequence[Any]

    @abstractmethod
    def taken(self, inner: Matrix) -> Matrix:
        """Return Σ BᵀMB over the levels, where `inner` has the M of each."""

    @abstractmethod
    def explained(self, covariance: Matrix) -> Matrix:
        """Return B E Bᵀ for each level, where E is the `covariance` of the other effects."""


def coupling_of(matrices: Sequence[Any], label: str) -> Coupling:
    """Return the quicker form for some sparse matrices of one pattern, stored by column."""
    effects, levels = matrices[0].shape
    met = np.diff(matrices[0].indptr).astype(float)
    cells, pairs = len(matrices) * effects * levels, len(matrices) ** 2 * met @ (met + 1) / 2
    if min(cells, pairs) > limits.CROSSED_CELLS:
        raise LeastwiseError(
            f"The {levels:,} levels of {label} meet too many levels of the crossed groupings. The "
            f"fit would hold {min(cells, pairs):,.0f} numbers, and the limit is "
            f"{limits.CROSSED_CELLS:,}. Absorb the groupings instead, with lw.lm and a |."
        )
    is_full_quicker = cells * effects < _COST_OF_A_PAIR * pairs and cells <= limits.CROSSED_CELLS
    return _Full(matrices) if is_full_quicker or pairs > limits.CROSSED_CELLS else _Pairs(matrices)


class _Full(Coupling):
    def __init__(self, matrices: Sequence[Any]) -> None:
        self.matrices = [matrix.toarray() for matrix in matrices]
        self._by_effect = np.stack(self.matrices, axis=1)
        self._flat = self._by_effect.reshape(len(self._by_effect), -1)

    def taken(self, inner: Matrix) -> Matrix:
        reduced = np.einsum("ijl,rjl->ril", inner, self._by_effect)
        return np.asarray(self._flat @ reduced.reshape(self._flat.shape).T)

    def explained(self, covariance: Matrix) -> Matrix:
        spread = (covariance @ self._flat).reshape(self._by_effect.shape)
        return np.asarray(np.einsum("ril,rjl->ijl", self._by_effect, spread))


class _Pairs(Coupling):
    """Both products are linear, in M and in E, and share one sparse matrix of coefficients.

    That matrix has a row for each entry of each level's M, and a column for each entry of E on or
    above the diagonal. Those on the diagonal are halved, because the transpose is added afterwards.
    """

    def __init__(self, matrices: Sequence[Any]) -> None:
        self.matrices = matrices
        starts, effects = matrices[0].indptr, matrices[0].indices
        self._size, levels = matrices[0].shape
        # Each stored entry is paired with itself, and with the later entries of its level.
        entries = np.arange(len(effects))
        partners = np.repeat(starts[1:], np.diff(starts)) - entries
        before = np.append(0, partners.cumsum())
        second = np.arange(before[-1]) - np.repeat(before[:-1] - entries, partners)
        places = np.repeat(effects * np.int32(self._size), partners) + effects[second]
        blocks = []
        for left in matrices:
            for right in matrices:
                products = np.repeat(left.data, partners) * right.data[second]
                products[before[:-1]] /= 2
                stored = products, places, before[starts].astype(np.int32)
                blocks.append(sparse.csr_array(stored, shape=(levels, self._size**2)))
        self._coefficients = blocks[0] if len(blocks) == 1 else sparse.vstack(blocks, format="csr")

    def taken(self, inner: Matrix) -> Matrix:
        upper = (inner.ravel() @ self._coefficients).reshape(self._size, self._size)
        return np.asarray(upper + upper.T)

    def explained(self, covariance: Matrix) -> Matrix:
        width = len(self.matrices)
        half = (self._coefficients @ covariance.ravel()).reshape(width, width, -1)
        return np.asarray(half + half.swapaxes(0, 1))
