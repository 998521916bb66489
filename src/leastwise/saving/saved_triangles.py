"""Saving and loading a triangle, the R factor of the weighted and shifted `[1, X, y]`.

Its matrices are triangular or symmetric, so each row is saved only from the diagonal on.
"""

import numpy as np

from leastwise.linalg.exact_products import ExactProducts
from leastwise.linalg.triangle import Triangle
from leastwise.saving.schema import SavedTriangle
from leastwise.support.arrays import Matrix
from leastwise.support.records import require_agreement


def saved_triangle(triangle: Triangle) -> SavedTriangle:
    return SavedTriangle(
        r=_upper_rows(triangle.r),
        shift=triangle.shift.tolist(),
        slack=triangle.slack.tolist(),
        count=triangle.count,
        products_high=_upper_rows(triangle.exact.high) if triangle.exact else None,
        products_low=_upper_rows(triangle.exact.low) if triangle.exact else None,
    )


def loaded_triangle(saved: SavedTriangle, width: int) -> Triangle:
    """Check and rebuild a saved triangle, which must have `width` columns."""
    require_agreement(
        len(saved.shift) == len(saved.slack) == width and saved.shift[0] == 0, "triangle"
    )
    exact = None
    if saved.products_high is not None and saved.products_low is not None:
        high, low = (
            _upper_matrix(rows, width) for rows in (saved.products_high, saved.products_low)
        )
        exact = ExactProducts(high + np.triu(high, 1).T, low + np.triu(low, 1).T)
    r = _upper_matrix(saved.r, width)
    # No true fit has larger entries, because their squares would come close to overflowing.
    require_agreement(np.abs(r).max() + np.abs(saved.shift).max() < 2e150, "triangle")
    require_agreement(r[0, 0] ** 2 > 0, "counts of rows")  # this square is the total weight
    return Triangle(r, np.array(saved.shift), saved.count, np.array(saved.slack), exact)


def _upper_rows(matrix: Matrix) -> list[list[float]]:
    return [row[i:].tolist() for i, row in enumerate(matrix)]


def _upper_matrix(rows: list[list[float]], width: int) -> Matrix:
    """Return the upper triangular matrix that has these rows from the diagonal on."""
    require_agreement(list(map(len, rows)) == list(range(width, 0, -1)), "triangle")
    matrix = np.zeros((width, width))
    for i, row in enumerate(rows):
        matrix[i, i:] = row
    return matrix
