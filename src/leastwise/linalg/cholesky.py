"""A factor from cross products, but only where that is provably accurate.

Rounding perturbs the unit-diagonal AᵀA by about ε, which changes any quadratic form in it by a
relative amount of about ε / λ_min. The trace of its inverse, the sum of the variance inflation
factors, bounds 1 / λ_min from above and is cheap to find.
"""

from collections.abc import Callable

import numpy as np

from leastwise.linalg.basics import SCIPY_WIDTH, invert_upper, lapack, r_factor, unit_rows
from leastwise.support.arrays import Indices, Matrix, Vector

NULL_TOLERANCE = 1e-11
_SMALLEST_SQUARE = 1e-280  # below this, products have lost digits to underflow


def safe_factor(
    products: Matrix, length_of: Callable[[Vector], float], most_inflation: float
) -> tuple[Matrix, Vector] | None:
    """A matrix F with FᵀF = AᵀA and its columns' errors, or None if `products` cannot give one.

    Cross products cannot tell exact dependence from near dependence, so apparent dependence is
    tried on the rows: `length_of(v)` must return ‖A v‖.
    """
    squares = products.diagonal()
    if not np.isfinite(products).all() or squares[squares > 0].min(initial=1) < _SMALLEST_SQUARE:
        return None
    scale = np.sqrt(np.where(squares > 0, squares, 1))
    factor, order = pivoted_cholesky(products / scale / scale[:, None], 0.01 / most_inflation)
    rank = len(factor)
    inverse = invert_upper(factor[:, :rank])
    if not np.einsum("ij,ij->", inverse, inverse) <= most_inflation:
        return None
    slack = 0.0
    if rank < len(products):
        # One generic mixture of the null vectors tries them all.
        mixture = np.random.default_rng(0).uniform(1, 2, len(products) - rank)
        mixture[squares[order[rank:]] == 0] = 1e300  # exposes a column that only underflowed
        dependent = np.append(-inverse @ (factor[:, rank:] @ mixture), mixture)
        slack = length_of(dependent[np.argsort(order)] / scale)
        if not slack <= NULL_TOLERANCE * len(mixture) ** 0.5:
            return None
    return factor[:, np.argsort(order)] * scale, 4 * slack * np.sqrt(squares)


def is_plainly_unsafe(sample: Matrix, most_inflation: float) -> bool:
    """Whether a few rows of A, transposed, show that `safe_factor` would be a waste of time."""
    if not np.isfinite(sample).all():
        return True
    if 4 * len(sample) > sample.shape[1]:
        return False
    singular = np.linalg.svd(unit_rows(sample), compute_uv=False)
    return bool(np.sum(singular[singular > NULL_TOLERANCE] ** -2.0) > 10 * most_inflation)


def as_triangle(factor: Matrix) -> Matrix:
    is_triangle = factor.shape[0] == factor.shape[1] and not np.tril(factor, -1).any()
    return factor if is_triangle else r_factor(factor)


def pivoted_cholesky(unit: Matrix, tolerance: float) -> tuple[Matrix, Indices]:
    """A row for each independent column, and the order of the columns. Pivots only if it must."""
    try:
        factor = np.linalg.cholesky(unit).T
        if factor.diagonal().min() ** 2 > tolerance:
            return factor, np.arange(len(unit))
    except np.linalg.LinAlgError:
        pass
    routine = lapack().dpstrf if len(unit) > SCIPY_WIDTH else lapack().dpstf2  # on one thread
    factor, pivots, rank, _ = routine(unit, tol=tolerance)
    return np.triu(factor[:rank]), pivots - 1
