"""From the rows of one chunk to their triangle, by the quickest route that is safe."""

import numpy as np

from leastwise.design.rows import ModelRows
from leastwise.fitting.cross_products import GroupedColumns, WrittenColumns
from leastwise.linalg.basics import r_factor
from leastwise.linalg.cholesky import as_triangle, safe_factor
from leastwise.linalg.exact import ExactProducts
from leastwise.linalg.householder import by_householder
from leastwise.linalg.triangle import Triangle

# Up to this many rows × columns², the most careful route costs about a millisecond.
SMALL_WORK = 1_000_000
# Bounds on the sum of the variance inflation factors: about 11 and 9 correct digits. Large
# factors get more room because their fallback, which builds their columns, is far slower.
MOST_INFLATION = 1e5
MOST_INFLATION_WITH_GROUPS = 1e7


def triangle_of(rows: ModelRows) -> Triangle:
    width = 2 + sum(term.width for term in rows.terms)
    count = rows.size if rows.weights is None else int(np.count_nonzero(rows.weights))
    if not count:
        return Triangle.empty(width)
    with np.errstate(all="ignore"):  # overflow shows in the result, where it can be named
        if rows.size * width**2 <= SMALL_WORK:
            return _small(rows, width, count)
        if any(term.is_grouped for term in rows.terms):
            triangle = _by_group_sums(rows, count)
        else:
            triangle = _by_cross_products(rows, count)
        return triangle or _by_householder(rows, count)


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
    r = by_householder((block for _, block in columns.blocks(most_rows=8_192)), width)
    return Triangle(r, columns.shift, count, np.zeros(width))
