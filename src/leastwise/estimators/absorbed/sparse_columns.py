"""Cross products and sums by level for a model whose large factors are never written as dummies."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from leastwise.design.coding import CodedTerm
from leastwise.design.matrix import ModelMatrix
from leastwise.linalg.basics import NARROW
from leastwise.support.arrays import Indices, Vector


def sparse_columns_of(terms: Sequence[CodedTerm]) -> list[int]:
    """Return the columns of the large factors, or none if they are too few to be worth it."""
    columns = [column for term in terms if term.is_grouped for column in term.columns]
    return columns if len(columns) > NARROW else []


def sparse_sums(matrix: ModelMatrix, shift: Vector, codes: Indices, size: int) -> Any:
    """Return the weighted sums of `[1, X, y]` less `shift` in each of `size` levels.

    The result is a sparse array with a column for each level, and `codes` gives each row's level.
    The large factors' columns must have a shift of 0, since any other would fill them.
    """
    from scipy.sparse import coo_array, csr_array, vstack

    weights = np.ones(matrix.size) if matrix.weights is None else matrix.weights
    written = [term for term in matrix.terms if not term.is_grouped]
    places = [0, *(column for term in written for column in term.columns), matrix.width - 1]
    totals = np.zeros((len(places), size))
    for rows, block in matrix.blocks(written, shift[places]):
        totals += [np.bincount(codes[rows], column * weights[rows], size) for column in block]
    parts = [csr_array(totals)]
    for term in matrix.terms:
        if not term.is_grouped:
            continue
        coding = term.sparse_coding()
        numbers = matrix.product(term.numerics) if term.numerics else [1.0]
        for values, positions in zip(numbers, term.positions(), strict=True):
            entries = weights * values, (matrix.cells(term), codes)
            parts.append(coding.T @ coo_array(entries, (term.cell_count, size)).tocsr())
            places += positions.tolist()
    return vstack(parts, format="csr")[np.argsort(places)]
