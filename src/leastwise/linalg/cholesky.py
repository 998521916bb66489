"""The Cholesky factor of the cross products AᵀA, given only where it is provably accurate.

Scale AᵀA to a unit diagonal. Rounding perturbs that matrix by about ε, the machine precision, which
changes any quadratic form in it by a relative amount of about ε / λ_min, where λ_min is its
smallest eigenvalue. The trace of its inverse, which is the sum of the variance inflation factors,
bounds 1 / λ_min from above and is cheap to find.
"""

from collections.abc import Callable

import numpy as np

from leastwise.linalg.basics import invert_upper, lapack, r_factor, unit_rows
from leastwise.support.arrays import Indices, Matrix, Vector

# A combination of columns of length 1 counts as exactly zero if it is no longer than this.
NULL_TOLERANCE = 1e-11
_SMALLEST_SQUARE = 1e-280  # A smaller sum of squares has lost digits to underflow.


def safe_factor(
    products: Matrix, length_of: Callable[[Vector], float], most_inflation: float
) -> tuple[Matrix, Vector] | None:
    """Return a matrix F with FᵀF = AᵀA, and a bound on the error in each column of F.

    The result is None if `products`, which is AᵀA, cannot give an accurate factor. The variance
    inflation factors of the independent columns may sum to at most `most_inflation`.

    Cross products cannot tell exact dependence from near dependence, so an apparent dependence is
    checked against the rows: `length_of(v)` must return ‖A v‖.
    """
    squares = products.diagonal()
    if not np.isfinite(products).all() or squares[squares > 0].min(initial=1) < _SMALLEST_SQUARE:
        return None
    scale = np.sqrt(np.where(squares > 0, squares, 1))
    factor, order = pivoted_cholesky(products / scale / scale[:, None], 0.01 / most_inflation)
    rank = len(factor)
    inverse = invert_upper(factor[:, :rank])
    inflation = np.einsum("ij,ij->", inverse, inverse)
    if not inflation <= most_inflation:  # This form of the test also catches NaN.
        return None
    slack = 0.0
    if rank < len(products):
        # One random mixture of the null vectors checks them all in a single pass over the rows.
        mixture = np.random.default_rng(0).uniform(1, 2, len(products) - rank)
        # A huge multiplier exposes a column that seems to be 0 only because its squares underflow.
        mixture[squares[order[rank:]] == 0] = 1e300
        null_vector = np.append(-inverse @ (factor[:, rank:] @ mixture), mixture)
        slack = length_of(null_vector[np.argsort(order)] / scale)
        if not slack <= NULL_TOLERANCE * len(mixture) ** 0.5:
            return None
    return factor[:, np.argsort(order)] * scale, 4 * slack * np.sqrt(squares)


def is_plainly_unsafe(sample: Matrix, most_inflation: float) -> bool:
    """Return whether a few rows of A already show that `safe_factor` would refuse it.

    `sample` holds those rows, transposed. Asking first saves computing cross products in vain.
    """
    if not np.isfinite(sample).all():
        return True
    width, count = sample.shape
    if 4 * width > count:  # With under four rows for each column, the sample proves nothing.
        return False
    singular_values = np.linalg.svd(unit_rows(sample), compute_uv=False)
    inflation = np.sum(singular_values[singular_values > NULL_TOLERANCE] ** -2.0)
    return bool(inflation > 10 * most_inflation)


def as_triangle(factor: Matrix) -> Matrix:
    """Return a square upper triangular matrix with the same cross products as `factor`."""
    is_triangle = factor.shape[0] == factor.shape[1] and not np.tril(factor, -1).any()
    return factor if is_triangle else r_factor(factor)


def pivoted_cholesky(unit: Matrix, tolerance: float) -> tuple[Matrix, Indices]:
    """Return an upper triangular F and an order of the columns, with FᵀF = `unit` in that order.

    `unit` is positive semidefinite, and scaled so that its diagonal is at most 1. F has a row for
    each independent column, which is one whose squared pivot exceeds `tolerance`. The columns keep
    their own order if all of them are independent.
    """
    try:
        factor = np.linalg.cholesky(unit).T
        if factor.diagonal().min() ** 2 > tolerance:
            return factor, np.arange(len(unit))
    except np.linalg.LinAlgError:
        pass
    factor, pivots, rank, _ = lapack("dpstrf", len(unit), unit, tol=tolerance)
    return np.triu(factor[:rank]), pivots - 1
