"""Sums of a model's columns by group, for which the dummies of large factors are never written."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from leastwise.design.ids import add_by_group
from leastwise.design.matrix import ModelMatrix
from leastwise.support.arrays import Indices, Matrix, Vector


def sums_by_group(
    matrix: ModelMatrix, shift: Vector, codes: Indices, count: int, multipliers: Vector | None
) -> Matrix:
    """Return the sums of multiplier × ([1, X, y] − shift), with a column for each group.

    `codes` gives each row's place among the `count` groups. The response is left out unless `shift`
    has an entry for it. Without `multipliers`, each row counts once.
    """
    sums = np.zeros((len(shift), count))
    written = [term for term in matrix.terms if not term.is_grouped]
    columns = [0, *(column for term in written for column in term.columns)]
    columns += range(matrix.width - 1, len(shift))
    for rows, block in matrix.blocks(written, shift[columns]):
        if multipliers is not None:
            block *= multipliers[rows]
        add_by_group([sums[column] for column in columns], codes[rows], block)

    # A term with a large factor is summed by level and group, and only then coded as columns.
    for term in matrix.terms:
        if not term.is_grouped:
            continue
        pairs = matrix.cells(term) * count + codes
        by_number: Iterable[Vector | None] = [multipliers]
        if term.numerics:
            by_number = matrix.product(term.numerics) * (1 if multipliers is None else multipliers)
        for amounts, positions in zip(by_number, term.positions(), strict=True):
            table: Any = np.bincount(pairs, amounts, term.cell_count * count)
            sums[positions] = term.by_column(table.reshape(term.cell_count, count).T).T
            if shift[positions].any():
                sums[positions] -= np.outer(shift[positions], sums[0])
    return sums
