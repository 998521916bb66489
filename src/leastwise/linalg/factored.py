"""A compact form for the rows of Q in √W X = QR, when X has a factor with many levels.

Written out, Q would take a number for each row of data and each level. Held as a product of
matrices with sparse dummies, the factor takes one number for each row. The functions here accept
either a plain array or this form, so that their callers need not know which they have. A function
of two arguments needs both in the same form.
"""

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from leastwise.linalg.basics import cross_products
from leastwise.support.arrays import Matrix, Vector

# A matrix with a column for each row of data. It is either a NumPy array or a `Factored`.
Compact: TypeAlias = Any


@dataclass(frozen=True)
class Factored:
    """The matrix `axes @ vstack([dense, sparse])`, which is never multiplied out unless asked for.

    `dense` and `sparse` have a column for each row of data. Slicing, scaling the columns and
    subtracting keep this form, and matrix products give plain arrays.
    """

    axes: Matrix
    dense: Matrix
    sparse: Any

    __array_ufunc__ = None  # This makes NumPy hand `array @ factored` to `__rmatmul__`.

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.axes), self.dense.shape[1]

    def __getitem__(self, key: tuple[slice, Any]) -> "Factored":
        axes, rows = key
        return Factored(self.axes[axes], self.dense[:, rows], self.sparse[:, rows])

    def __mul__(self, by_row: Vector) -> "Factored":
        # Scaling the stored values keeps an entry for each row, even where it becomes 0.
        sparse = self.sparse.copy()
        sparse.data *= by_row.repeat(np.diff(sparse.indptr))
        return replace(self, dense=self.dense * by_row, sparse=sparse)

    def __sub__(self, other: "Factored") -> "Factored":
        """Return the difference from another matrix, which must have the same `axes`."""
        return replace(self, dense=self.dense - other.dense, sparse=self.sparse - other.sparse)

    def __matmul__(self, right: Matrix) -> Matrix:
        return np.asarray(self.axes @ np.concatenate([self.dense @ right, self.sparse @ right]))

    def __rmatmul__(self, left: Matrix) -> Matrix:
        on_dense, on_sparse = np.split(left @ self.axes, [len(self.dense)], axis=-1)
        return np.asarray(on_dense @ self.dense + on_sparse @ self.sparse)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Matrix:
        return np.asarray(self.axes @ np.vstack([self.dense, self.sparse.toarray()]), dtype)

    def factor_products(self, other: "Factored") -> Matrix:
        """Return `self @ other.T` as it would be without the `axes` of either matrix."""
        upper = [self.dense @ other.dense.T, self.dense @ other.sparse.T]
        lower = [self.sparse @ other.dense.T, (self.sparse @ other.sparse.T).toarray()]
        return np.block([upper, lower])


def products(left: Compact, right: Compact = None) -> Matrix:
    """Return `left @ right.T`, or `left @ left.T` if `right` is not given."""
    if not isinstance(left, Factored):
        return cross_products(left) if right is None else np.asarray(left @ right.T)
    right = right or left
    return np.asarray(left.axes @ left.factor_products(right) @ right.axes.T)


def inner_product(left: Compact, right: Compact) -> float:
    """Return the sum of the elementwise products, which is the trace of `left @ right.T`."""
    if not isinstance(left, Factored):
        return float(np.einsum("ij,ij->", left, right))
    return float(np.vdot(left.axes.T @ right.axes, left.factor_products(right)))


def stacked(matrix: Compact, row: Vector) -> Compact:
    """Return the matrix with one more row at the bottom, in the same form."""
    if not isinstance(matrix, Factored):
        return np.vstack([matrix, row])
    axes = np.pad(matrix.axes, [(0, 1), (1, 0)])
    axes[-1, 0] = 1
    return Factored(axes, np.vstack([row, matrix.dense]), matrix.sparse)


def steps(matrix: Compact) -> Compact:
    """Return the first differences: each column, which is a row of data, minus the one before."""
    return matrix[:, 1:] - matrix[:, :-1]
