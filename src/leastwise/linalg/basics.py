"""Small matrix operations."""

from typing import Any

import numpy as np

from leastwise.arrays import Matrix, Vector

NARROW = 48  # up to so many columns, products are made in strips that BLAS gives to one thread
_STRIP_WORK = 2**18


def lapack() -> Any:
    from scipy.linalg import lapack

    return lapack


def r_factor(matrix: Matrix) -> Matrix:
    """The square R of a Householder QR, with rows of zeros if the matrix is short."""
    height, width = matrix.shape
    r = np.asarray(np.linalg.qr(matrix, mode="r")) if matrix.size else np.empty((0, width))
    return r if height >= width else np.vstack([r, np.zeros((width - len(r), width))])


def invert_upper(r: Matrix) -> Matrix:
    return np.triu(lapack().dtrtri(r)[0]) if len(r) else r


def solve_upper(r: Matrix, right: Matrix) -> Matrix:
    return np.asarray(lapack().dtrtrs(r, right)[0]) if len(r) else right


def cross_products(block: Matrix) -> Matrix:
    """AᵀA, from Aᵀ."""
    width, count = block.shape
    strip = min(max(_STRIP_WORK // max(width, 1) ** 2 // 32, 1) * 32, 512)
    whole = count - count % strip
    if not (0 < width <= NARROW and whole):
        return block @ block.T
    strips = block[:, :whole].reshape(width, -1, strip).swapaxes(0, 1)
    products: Matrix = (strips @ strips.swapaxes(1, 2)).sum(axis=0)
    return products + cross_products(block[:, whole:])


def row_products(fast: Matrix, slow: Matrix) -> Matrix:
    """Each row of `fast` times each row of `slow`, as in an interaction: the Khatri-Rao product."""
    products = slow[:, None] * fast
    return products.reshape(len(slow) * len(fast), products.shape[2])


def column_norms(matrix: Matrix) -> Vector:
    """Euclidean lengths, safe from underflow and overflow."""
    if matrix.size > 2_000:
        squares = np.einsum("ij,ij->j", matrix, matrix)
        if ((squares > 1e-280) & (squares < np.inf)).all():
            return np.asarray(np.sqrt(squares))
    return np.asarray(np.hypot.reduce(matrix, axis=0, initial=0.0))


def unit_rows(matrix: Matrix) -> Matrix:
    """Each row over its length, so that products of rows cannot overflow. Zeros stay zeros."""
    lengths = column_norms(matrix.T)
    return np.asarray(matrix / np.where(lengths, lengths, 1)[:, None])
