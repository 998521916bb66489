"""Small operations on triangular matrices."""

import numpy as np

from leastwise.arrays import Matrix, Vector


def r_factor(matrix: Matrix) -> Matrix:
    """The square R of a Householder QR, with rows of zeros if the matrix is short."""
    rows, width = matrix.shape
    r = np.asarray(np.linalg.qr(matrix, mode="r")) if matrix.size else np.empty((0, width))
    return r if rows >= width else np.vstack([r, np.zeros((width - len(r), width))])


def invert_upper(r: Matrix) -> Matrix:
    """The inverse of an upper triangle, by halves, so that the work is in matrix products."""
    if len(r) <= 48:
        return np.asarray(np.linalg.inv(r))
    half = len(r) // 2
    inverse = np.zeros(r.shape)
    top = inverse[:half, :half] = invert_upper(r[:half, :half])
    bottom = inverse[half:, half:] = invert_upper(r[half:, half:])
    inverse[:half, half:] = -(top @ r[:half, half:]) @ bottom
    return inverse


def solve_upper(r: Matrix, right: Matrix) -> Matrix:
    """Back substitution, by halves. NumPy alone does it, which spares importing SciPy."""
    if len(r) <= 48:
        return np.asarray(np.linalg.solve(r, right))
    half = len(r) // 2
    lower = solve_upper(r[half:, half:], right[half:])
    upper = solve_upper(r[:half, :half], right[:half] - r[:half, half:] @ lower)
    return np.concatenate([upper, lower])


def column_norms(matrix: Matrix) -> Vector:
    """Euclidean lengths, safe from underflow and overflow."""
    return np.asarray(np.hypot.reduce(matrix, axis=0, initial=0.0))
