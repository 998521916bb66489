"""Householder QR, a block of rows at a time. It is accurate whatever the condition number."""

from collections.abc import Iterable

import numpy as np

from leastwise.linalg.basics import SCIPY_WIDTH, lapack, r_factor
from leastwise.support.arrays import Matrix


def by_householder(blocks: Iterable[Matrix], width: int) -> Matrix:
    """Return the R factor of a matrix A that has `width` columns.

    Each of the `blocks` holds some rows of A, transposed, and is overwritten.
    """
    r: Matrix = np.zeros((width, width), order="F")
    for block in blocks:
        if width <= 64:  # dtpqrt factors the triangle and the new rows together.
            overwriting = {"overwrite_a": True, "overwrite_b": True}
            r = lapack("dtpqrt", width, 0, min(width, 4), r, block.T, **overwriting)[0]
        else:  # dgeqrt is quicker for wide blocks, since it works by matrix products.
            factored = lapack("dgeqrt", width, min(32, *block.shape), block.T, overwrite_a=True)[0]
            r = absorb_triangle(r, np.triu(factored[:width]))
    return r


def absorb_triangle(r: Matrix, other: Matrix) -> Matrix:
    """Return the R factor of the upper triangular matrices `r` and `other`, stacked."""
    if len(r) <= SCIPY_WIDTH:
        return r_factor(np.vstack([r, other]))
    own_rows = r.any(axis=1)
    other_rows = other.any(axis=1)
    if np.count_nonzero(own_rows) + np.count_nonzero(other_rows) < len(r):
        # The data has more columns than rows, so it pays to leave out the rows of zeros.
        return r_factor(np.vstack([r[own_rows], other[other_rows]]))
    return np.asarray(lapack("dtpqrt", len(r), len(other), 32, r, other)[0])
