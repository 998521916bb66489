"""The scores, summed by cluster. Rows are summed as they are, and only the sums are rotated."""

from typing import Any

import numpy as np

from leastwise.design.ids import Ids, add_by_group
from leastwise.fitting.fitted import FittedChunk
from leastwise.fitting.group_sums import GroupSums


def summed_scores(fitted: FittedChunk, ways: list[Ids]) -> GroupSums:
    """Before `Fit.rotated`. The columns of a large factor are never written out."""
    matrix, shift, cells = fitted.regressors, fitted.fit.shift, Ids.crossed(ways)
    sums = np.zeros((len(shift), cells.count))
    if not cells.count:
        return GroupSums.of(ways, cells, sums)
    residuals, codes = matrix.weighted(fitted.score_factors), cells.codes
    if len(codes) < matrix.size:  # a row of no weight adds nothing, to whichever cell
        codes = np.zeros(matrix.size, np.intp)
        codes[fitted.counted] = cells.codes
    written = [term for term in matrix.terms if not term.is_grouped]
    columns = [0, *(column for term in written for column in term.columns)]
    for rows, block in matrix.blocks(written, shift[columns]):
        block *= residuals[rows]
        add_by_group([sums[column] for column in columns], codes[rows], block)
    for term in (term for term in matrix.terms if term.is_grouped):
        pairs = matrix.cells(term) * cells.count + codes
        numbers = matrix.product(term.numerics) if term.numerics else [1.0]
        for values, positions in zip(numbers, term.positions(), strict=True):
            table: Any = np.bincount(pairs, residuals * values, term.cell_count * cells.count)
            sums[positions] = term.by_column(table.reshape(term.cell_count, -1).T).T
            sums[positions] -= np.outer(shift[positions], sums[0])
    return GroupSums.of(ways, cells, sums)
