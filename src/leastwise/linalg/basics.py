"""Small matrix operations."""

import functools

import numpy as np

from leastwise.arrays import Matrix, Vector

SCIPY_WIDTH = 400  # SciPy has its own pool of threads, and waking it pays only past this
NARROW = 48  # up to so many columns, products are made in strips that BLAS gives to one thread
_STRIP_WORK = 2**18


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


def cross_products(block: Matrix) -> Matrix:
    """AᵀA, from Aᵀ."""
    width, count = block.shape
    strip = min(max(_STRIP_WORK // width**2 // 32, 1) * 32, 512)
    whole = count - count % strip
    if width > NARROW or not whole:
        return block @ block.T
    strips = block[:, :whole].reshape(width, -1, strip).swapaxes(0, 1)
    if _has_small_kernel():
        # Leaving out a row is what stops NumPy from choosing the symmetric kernel.
        products = np.empty((width, width))
        products[1:] = (strips[:, 1:] @ strips.swapaxes(1, 2)).sum(axis=0)
        products[0, 1:] = products[1:, 0]
        products[0, 0] = np.einsum("i,i", block[0, :whole], block[0, :whole])
    else:
        products = (strips @ strips.swapaxes(1, 2)).sum(axis=0)
    return products + cross_products(block[:, whole:])


@functools.cache
def _has_small_kernel() -> bool:
    """With AVX-512, OpenBLAS's small general product is twice as fast as its symmetric one."""
    from threadpoolctl import threadpool_info

    kernels = {library.get("architecture") for library in threadpool_info()}
    return not kernels.isdisjoint({"SkylakeX", "Cooperlake", "SapphireRapids"})


def column_norms(matrix: Matrix) -> Vector:
    """Euclidean lengths, safe from underflow and overflow."""
    if matrix.size > 2_000:
        squares = np.einsum("ij,ij->j", matrix, matrix)
        if ((squares > 1e-280) & (squares < np.inf)).all():
            return np.asarray(np.sqrt(squares))
    return np.asarray(np.hypot.reduce(matrix, axis=0, initial=0.0))
