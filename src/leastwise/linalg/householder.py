"""Householder QR, a block of rows at a time: accurate whatever the conditioning."""

from collections.abc import Iterable

import numpy as np

from leastwise.linalg.basics import SCIPY_WIDTH, lapack, r_factor
from leastwise.support.arrays import Matrix


def by_householder(blocks: Iterable[Matrix], width: int) -> Matrix:
    """The R factor of A, from blocks of Aᵀ, which are overwritten."""
    r: Matrix = np.zeros((width, width), order="F")
    for block in blocks:
        if width <= 64:
            r = lapack().dtpqrt(0, min(width, 4), r, block.T, overwrite_a=True, overwrite_b=True)[0]
        else:  # the recursive QR keeps wide blocks in matrix products
            factored = lapack().dgeqrt(min(32, *block.shape), block.T, overwrite_a=True)[0]
            r = absorb_triangle(r, np.triu(factored[:width]))
    return r


def absorb_triangle(r: Matrix, other: Matrix) -> Matrix:
    """The R factor of one upper triangle stacked on another."""
    if len(r) <= SCIPY_WIDTH:
        return r_factor(np.vstack([r, other]))
    filled = [r.any(axis=1), other.any(axis=1)]
    if sum(map(np.count_nonzero, filled)) < len(r):  # there are more columns than rows
        return r_factor(np.vstack([r[filled[0]], other[filled[1]]]))
    return np.asarray(lapack().dtpqrt(len(other), 32, r, other)[0])
