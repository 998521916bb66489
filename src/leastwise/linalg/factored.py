"""Rows of Q that are held in factors, so that a large factor costs one number a row."""

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from leastwise.linalg.basics import cross_products
from leastwise.support.arrays import Matrix, Vector

Compact: TypeAlias = Any  # a matrix with a column for each row: an array, or else `Factored`


@dataclass(frozen=True)
class Factored:
    """`axes @ [dense; sparse]`, with as much of an array's arithmetic as keeps that form."""

    axes: Matrix
    dense: Matrix
    sparse: Any

    __array_ufunc__ = None  # so that `array @ factored` comes to `__rmatmul__`

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.axes), self.dense.shape[1]

    def __getitem__(self, key: tuple[slice, Any]) -> "Factored":
        axes, rows = key
        return Factored(self.axes[axes], self.dense[:, rows], self.sparse[:, rows])

    def __mul__(self, by_row: Vector) -> "Factored":
        return replace(self, dense=self.dense * by_row, sparse=(self.sparse * by_row).tocsc())

    def __sub__(self, other: "Factored") -> "Factored":
        """Of other rows on the same axes."""
        return replace(self, dense=self.dense - other.dense, sparse=self.sparse - other.sparse)

    def __matmul__(self, right: Matrix) -> Matrix:
        return np.asarray(self.axes @ np.concatenate([self.dense @ right, self.sparse @ right]))

    def __rmatmul__(self, left: Matrix) -> Matrix:
        on_dense, on_sparse = np.split(left @ self.axes, [len(self.dense)], axis=-1)
        return np.asarray(on_dense @ self.dense + on_sparse @ self.sparse)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Matrix:
        return np.asarray(self.axes @ np.vstack([self.dense, self.sparse.toarray()]), dtype)

    def factor_products(self, other: "Factored") -> Matrix:
        upper = [self.dense @ other.dense.T, self.dense @ other.sparse.T]
        lower = [self.sparse @ other.dense.T, (self.sparse @ other.sparse.T).toarray()]
        return np.block([upper, lower])


def products(left: Compact, right: Compact = None) -> Matrix:
    """`left @ right.T`, or else `left @ left.T`."""
    if not isinstance(left, Factored):
        return cross_products(left) if right is None else np.asarray(left @ right.T)
    right = right or left
    return np.asarray(left.axes @ left.factor_products(right) @ right.axes.T)


def inner_product(left: Compact, right: Compact) -> float:
    """The trace of `products`."""
    if not isinstance(left, Factored):
        return float(np.einsum("ij,ij->", left, right))
    return float(np.vdot(left.axes.T @ right.axes, left.factor_products(right)))


def stacked(matrix: Compact, row: Vector) -> Compact:
    if not isinstance(matrix, Factored):
        return np.vstack([matrix, row])
    axes = np.pad(matrix.axes, [(0, 1), (1, 0)])
    axes[-1, 0] = 1
    return Factored(axes, np.vstack([row, matrix.dense]), matrix.sparse)


def steps(matrix: Compact) -> Compact:
    """From each row of the data to the next."""
    return matrix[:, 1:] - matrix[:, :-1]
