"""Reducing the rows of one chunk to their triangle (R factor), by the quickest accurate route.

A small chunk gets a Householder QR. A large one gets the Cholesky factor of its cross products if
that is provably accurate, and otherwise a blocked Householder QR. Throughout, `count` is the number
of rows of positive weight.
"""

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.design.design import Design
from leastwise.design.matrix import ModelMatrix
from leastwise.fitting.cross_products import GroupedColumns, WrittenColumns
from leastwise.fitting.problem import Encoder
from leastwise.linalg.basics import r_factor
from leastwise.linalg.cholesky import as_triangle, is_plainly_unsafe, safe_factor
from leastwise.linalg.exact_products import ExactProducts
from leastwise.linalg.householder import by_householder
from leastwise.linalg.triangle import Triangle

# Up to this many rows × columns², the most careful route costs about a millisecond.
SMALL_WORK = 1_000_000
# Cross products are used only if the variance inflation factors sum to at most these bounds, which
# leave about 11 and 9 correct digits. A model with large factors gets the looser bound because its
# fallback, which writes out their dummies, is far slower.
MOST_INFLATION = 1e5
MOST_INFLATION_WITH_GROUPS = 1e7


def reduce_chunk(design: Design, encode: Encoder, chunk: Chunk) -> tuple[ModelMatrix, Triangle]:
    """Return the model matrix of a chunk, and its triangle."""
    # A missing value makes the cross products NaN, and so is noticed anyway. Not searching for one
    # first saves 27% of a large narrow fit.
    is_large = chunk.size * (design.width + 2) ** 2 > SMALL_WORK
    if is_large and not (design.recipe.weights or design.recipe.subset):
        matrix = encode(chunk, assume_finite=True)
        if matrix.incomplete:  # The encoder met a missing value, and so searched every column.
            return matrix, triangle_of(matrix)
        if triangle := _by_products(matrix, matrix.size):
            return matrix, triangle
    matrix = encode(chunk)
    return matrix, triangle_of(matrix)


@np.errstate(all="ignore")  # Overflow shows in the result, and is reported later by column name.
def triangle_of(matrix: ModelMatrix) -> Triangle:
    """Return the triangle of a model matrix that has no missing values."""
    width = matrix.width
    count = matrix.size if matrix.weights is None else int(np.count_nonzero(matrix.weights))
    if not count:
        return Triangle.empty(width)
    if matrix.size * width**2 <= SMALL_WORK:
        return _small(matrix, width, count)
    return _by_products(matrix, count) or _by_householder(matrix, count)


@np.errstate(all="ignore")
def _by_products(matrix: ModelMatrix, count: int) -> Triangle | None:
    """Return the triangle from cross products, or None if they would not be accurate."""
    is_grouped = any(term.is_grouped for term in matrix.terms)
    return _by_group_sums(matrix, count) if is_grouped else _by_cross_products(matrix, count)


def _small(matrix: ModelMatrix, width: int, count: int) -> Triangle:
    """Return the triangle from one Householder QR, with exact products to refine the solution."""
    columns = np.empty((width, matrix.size))
    matrix.write(columns, matrix.terms, slice(None), np.zeros(width))
    shift = WrittenColumns.centre(columns, matrix.weights)
    shifted = columns - shift[:, None]
    # Multiplying by the weights already rounds, so exact products would not help a weighted fit.
    exact = ExactProducts.of(columns) if matrix.weights is None else None
    return Triangle(r_factor(matrix.weighted(shifted).T), shift, count, np.zeros(width), exact)


def _by_cross_products(matrix: ModelMatrix, count: int) -> Triangle | None:
    """Return the triangle of a matrix whose columns are all written out, or None if inaccurate."""
    columns = WrittenColumns(matrix, matrix.terms)
    if is_plainly_unsafe(columns.sample, MOST_INFLATION):
        return None
    return triangle_by_products(columns, count)


def triangle_by_products(columns: WrittenColumns, count: int) -> Triangle | None:
    """Return the Cholesky factor of the columns' cross products, or None if it is inaccurate."""
    found = safe_factor(columns.products(), columns.length_of, MOST_INFLATION)
    if found is None:
        return None
    factor, slack = found
    return Triangle(as_triangle(factor), columns.shift, count, slack)


def _by_group_sums(matrix: ModelMatrix, count: int) -> Triangle | None:
    """Return the triangle from sums within the levels of large factors, or None if inaccurate."""
    columns = GroupedColumns(matrix)
    found = safe_factor(columns.products(), columns.length_of, MOST_INFLATION_WITH_GROUPS)
    if found is None:
        return None
    factor, slack = found
    slack = columns.in_model(slack[None], are_bounds=True)[0]
    return Triangle(r_factor(columns.in_model(factor)), columns.model_shift(), count, slack)


def _by_householder(matrix: ModelMatrix, count: int) -> Triangle:
    """Return the triangle from a blocked Householder QR, which is slower but always accurate."""
    columns = WrittenColumns(matrix, matrix.terms)
    width = len(columns.shift)
    blocks = columns.blocks(matrix.runs(width, most_rows=8_192))
    r = by_householder((block for _, block in blocks), width)
    return Triangle(r, columns.shift, count, np.zeros(width))
