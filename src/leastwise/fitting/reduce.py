"""From the rows of one chunk to their triangle, by the quickest route that is safe."""

import numpy as np

from leastwise.design.design import Design
from leastwise.design.rows import ModelRows
from leastwise.fitting.cross_products import GroupedColumns, WrittenColumns
from leastwise.linalg.basics import r_factor
from leastwise.linalg.cholesky import as_triangle, is_plainly_unsafe, safe_factor
from leastwise.linalg.exact import ExactProducts
from leastwise.linalg.householder import by_householder
from leastwise.linalg.triangle import Triangle
from leastwise.sources.chunk import Chunk

# Up to this many rows × columns², the most careful route costs about a millisecond.
SMALL_WORK = 1_000_000
# Bounds on the sum of the variance inflation factors: about 11 and 9 correct digits. Large
# factors get more room because their fallback, which builds their columns, is far slower.
MOST_INFLATION = 1e5
MOST_INFLATION_WITH_GROUPS = 1e7


def reduce_chunk(design: Design, chunk: Chunk) -> tuple[ModelRows, Triangle]:
    # Any gap spoils the products, so not looking for one first saves 27% of a large narrow fit.
    is_large = chunk.size * (design.width + 2) ** 2 > SMALL_WORK
    if is_large and not (design.recipe.weights or design.recipe.subset):
        rows = design.encode(chunk, assume_finite=True)
        if rows.incomplete:  # then everything has been swept after all
            return rows, triangle_of(rows)
        if triangle := _by_products(rows, rows.size):
            return rows, triangle
    rows = design.encode(chunk)
    return rows, triangle_of(rows)


@np.errstate(all="ignore")  # overflow shows in the result, where it can be named
def triangle_of(rows: ModelRows) -> Triangle:
    width = 2 + sum(term.width for term in rows.terms)
    count = rows.size if rows.weights is None else int(np.count_nonzero(rows.weights))
    if not count:
        return Triangle.empty(width)
    if rows.size * width**2 <= SMALL_WORK:
        return _small(rows, width, count)
    return _by_products(rows, count) or _by_householder(rows, count)


@np.errstate(all="ignore")
def _by_products(rows: ModelRows, count: int) -> Triangle | None:
    is_grouped = any(term.is_grouped for term in rows.terms)
    return _by_group_sums(rows, count) if is_grouped else _by_cross_products(rows, count)


def _small(rows: ModelRows, width: int, count: int) -> Triangle:
    """One Householder QR, and the exact cross products with which to refine the solution."""
    columns = rows.write(np.empty((width, rows.size)), rows.terms, slice(None), np.zeros(width))
    shift = WrittenColumns.centre(columns, rows.weights)
    shifted = columns - shift[:, None]
    if rows.weights is not None:  # the weighting itself rounds, so exact products would not help
        return Triangle(
            r_factor((shifted * np.sqrt(rows.weights)).T), shift, count, np.zeros(width)
        )
    return Triangle(r_factor(shifted.T), shift, count, np.zeros(width), ExactProducts.of(columns))


def _by_cross_products(rows: ModelRows, count: int) -> Triangle | None:
    columns = WrittenColumns(rows, rows.terms)
    if is_plainly_unsafe(columns.sample, MOST_INFLATION):
        return None
    found = safe_factor(columns.products(), columns.length_of, MOST_INFLATION)
    return found and Triangle(as_triangle(found[0]), columns.shift, count, found[1])


def _by_group_sums(rows: ModelRows, count: int) -> Triangle | None:
    columns = GroupedColumns(rows)
    found = safe_factor(columns.products(), columns.length_of, MOST_INFLATION_WITH_GROUPS)
    if found is None:
        return None
    factor, slack = found
    shift = columns.model_shift()
    return Triangle(
        r_factor(columns.in_model(factor)),
        shift,
        count,
        columns.in_model(slack[None], errors=True)[0],
    )


def _by_householder(rows: ModelRows, count: int) -> Triangle:
    columns = WrittenColumns(rows, rows.terms)
    width = len(columns.shift)
    blocks = columns.blocks(rows.runs(width, most_rows=8_192))
    r = by_householder((block for _, block in blocks), width)
    return Triangle(r, columns.shift, count, np.zeros(width))
