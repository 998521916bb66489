"""Small matrix operations, each routed to the quickest library call for its size."""

from contextlib import nullcontext
from typing import Any

import numpy as np

from leastwise.support.arrays import Matrix, Vector
from leastwise.support.threads import one_blas_thread

# Up to this many columns, cross products are summed over strips of rows, each so small that BLAS
# gives it to one thread. Callers can then share the rows among threads of their own.
NARROW = 48
_STRIP_WORK = 2**18  # A strip takes about this many multiplications: rows × columns².
# Up to this many columns, separate dot products take half the time of one matrix product.
_DOT_PRODUCT_WIDTH = 9
_DOT_ROWS = 10_000  # BLAS gives a longer dot product to several threads.
# Only matrices wider than this go to SciPy, which is quicker for them but is slow to load.
SCIPY_WIDTH = 128
# SciPy has its own BLAS, whose threads compete with NumPy's. Up to this many columns, that costs
# more than they save: alternating between the two makes a factorization three times as slow.
_ONE_THREAD_WIDTH = 1500


def lapack(routine: str, width: int, *arguments: Any, **options: Any) -> Any:
    """Return what a routine of SciPy's LAPACK gives for a matrix of `width` columns."""
    import scipy.linalg.lapack

    with one_blas_thread() if width <= _ONE_THREAD_WIDTH else nullcontext():
        return getattr(scipy.linalg.lapack, routine)(*arguments, **options)


def r_factor(matrix: Matrix) -> Matrix:
    """Return the square R of a Householder QR, padded with rows of zeros for a short matrix."""
    height, width = matrix.shape
    r = np.asarray(np.linalg.qr(matrix, mode="r")) if matrix.size else np.empty((0, width))
    return r if height >= width else np.vstack([r, np.zeros((width - len(r), width))])


def invert_upper(r: Matrix) -> Matrix:
    """Return the inverse of an upper triangular matrix."""
    return np.triu(lapack("dtrtri", len(r), r)[0]) if len(r) > SCIPY_WIDTH else np.linalg.inv(r)


def solve_upper(r: Matrix, right: Matrix) -> Matrix:
    """Return the x for which `r @ x = right`, where `r` is upper triangular."""
    if len(r) > SCIPY_WIDTH:
        return np.asarray(lapack("dtrtrs", len(r), r, right)[0])
    return np.linalg.solve(r, right)


def cross_products(block: Matrix) -> Matrix:
    """Return AᵀA. `block` is Aᵀ, so each of its rows is a column of the data."""
    width, count = block.shape
    if width <= _DOT_PRODUCT_WIDTH and count > _DOT_ROWS // 8:
        return _by_dot_products(block)
    # A strip has a multiple of 32 rows, from 32 to 512.
    strip_rows = min(max(_STRIP_WORK // max(width, 1) ** 2 // 32, 1) * 32, 512)
    in_strips = count - count % strip_rows
    if not (0 < width <= NARROW and in_strips):
        return block @ block.T
    strips = block[:, :in_strips].reshape(width, -1, strip_rows).swapaxes(0, 1)
    return np.asarray(
        (strips @ strips.swapaxes(1, 2)).sum(axis=0) + cross_products(block[:, in_strips:])
    )


def _by_dot_products(block: Matrix) -> Matrix:
    """Return `block @ block.T`, with a dot product for each entry of the upper triangle."""
    upper = np.zeros((len(block), len(block)))
    for start in range(0, block.shape[1], _DOT_ROWS):
        part = block[:, start : start + _DOT_ROWS]
        for j, column in enumerate(part):
            upper[j, j:] += np.vecdot(column, part[j:])
    return upper + np.triu(upper, 1).T


def row_products(fast: Matrix, slow: Matrix) -> Matrix:
    """Return each row of `fast` times each row of `slow`: the Khatri-Rao product.

    This is how the columns of an interaction are made. The row of `fast` varies fastest.
    """
    products = slow[:, None] * fast
    return products.reshape(len(slow) * len(fast), products.shape[2])


def column_norms(matrix: Matrix) -> Vector:
    """Return the Euclidean length of each column, without underflow or overflow."""
    if matrix.size > 2_000:  # `hypot` is slow, so a large matrix tries plain squares first.
        squares = np.einsum("ij,ij->j", matrix, matrix)
        if ((squares > 1e-280) & (squares < np.inf)).all():
            return np.asarray(np.sqrt(squares))
    return np.asarray(np.hypot.reduce(matrix, axis=0, initial=0.0))


def unit_rows(matrix: Matrix) -> Matrix:
    """Return the rows scaled to length 1, so that products of rows cannot overflow.

    A row of zeros stays as it is.
    """
    lengths = column_norms(matrix.T)
    return np.asarray(matrix / np.where(lengths, lengths, 1)[:, None])
