"""Small matrix operations."""

from typing import Any

import numpy as np

from leastwise.arrays import Matrix, Vector

NARROW = 48  # up to so many columns, products are made in strips that BLAS gives to one thread
_NARROWEST, _STRIP_WORK = 9, 2**18
# SciPy's BLAS has its own threads, which fight NumPy's. Leaving narrower work to NumPy saves 16%
# of a fit of 300 columns, and 25% of one from Parquet.
SCIPY_WIDTH = 400


def lapack() -> Any:
    from scipy.linalg import lapack

    return lapack


def r_factor(matrix: Matrix) -> Matrix:
    """The square R of a Householder QR, with rows of zeros if the matrix is short."""
    height, width = matrix.shape
    r = np.asarray(np.linalg.qr(matrix, mode="r")) if matrix.size else np.empty((0, width))
    return r if height >= width else np.vstack([r, np.zeros((width - len(r), width))])


def invert_upper(r: Matrix) -> Matrix:
    return np.triu(lapack().dtrtri(r)[0]) if len(r) > SCIPY_WIDTH else np.linalg.inv(r)


def solve_upper(r: Matrix, right: Matrix) -> Matrix:
    return lapack().dtrtrs(r, right)[0] if len(r) > SCIPY_WIDTH else np.linalg.solve(r, right)


def cross_products(block: Matrix) -> Matrix:
    """AᵀA, from Aᵀ."""
    width, count = block.shape
    strip = min(max(_STRIP_WORK // max(width, 1) ** 2 // 32, 1) * 32, 512)
    whole = count - count % strip
    if not (0 < width <= NARROW and whole):
        return block @ block.T
    strips = block[:, :whole].reshape(width, -1, strip).swapaxes(0, 1)
    # Leaving out a row keeps NumPy from its symmetric kernel, which saves up to 29% of a fit.
    first = int(width <= _NARROWEST)
    products = np.empty((width, width))
    products[first:] = (strips[:, first:] @ strips.swapaxes(1, 2)).sum(axis=0)
    if first:
        products[0] = [np.einsum("i,i", block[0, :whole], block[0, :whole]), *products[1:, 0]]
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
