"""Small matrix operations."""

from typing import Any

import numpy as np

from leastwise.support.arrays import Matrix, Vector

NARROW = 48  # up to so many columns, products are made in strips that BLAS gives to one thread
_NARROWEST, _STRIP_WORK = 9, 2**18
_DOT_ROWS = 10_000  # BLAS gives a longer dot product to several threads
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
    if width <= _NARROWEST and count > _DOT_ROWS // 8:
        return _by_dot_products(block)
    strip = min(max(_STRIP_WORK // max(width, 1) ** 2 // 32, 1) * 32, 512)
    whole = count - count % strip
    if not (0 < width <= NARROW and whole):
        return block @ block.T
    strips = block[:, :whole].reshape(width, -1, strip).swapaxes(0, 1)
    return np.asarray(
        (strips @ strips.swapaxes(1, 2)).sum(axis=0) + cross_products(block[:, whole:])
    )


def _by_dot_products(block: Matrix) -> Matrix:
    """For so few columns, these take half the time of a matrix product."""
    upper = np.zeros((len(block), len(block)))
    for start in range(0, block.shape[1], _DOT_ROWS):
        part = block[:, start : start + _DOT_ROWS]
        for j, column in enumerate(part):
            upper[j, j:] += np.vecdot(column, part[j:])
    return upper + np.triu(upper, 1).T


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
