"""A model matrix that also holds the level of each row in every absorbed effect.

A level is held as its code, which is its position among the effect's levels. The codes are stored
among the matrix's variables, so that they follow the rows through any selection.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leastwise.design.effect_levels import EffectLevels
from leastwise.design.ids import Ids
from leastwise.design.matrix import ModelMatrix
from leastwise.support.arrays import Indices, Matrix

_MARK = "|"  # this prefix tells an effect's codes from the matrix's other variables


def with_levels(
    matrix: ModelMatrix, levels: Sequence[EffectLevels], ids: Sequence[Sequence[Ids]]
) -> ModelMatrix:
    """Return the matrix with the codes of its rows added, less the rows of any unknown level.

    `ids` holds the rows' values, for each effect in `levels` and each variable of that effect.
    """
    codes = {_MARK + x.label: x.codes(own) for x, own in zip(levels, ids, strict=True)}
    matrix = replace(matrix, variables={**matrix.variables, **codes})
    unknown = [each < 0 for each in codes.values() if each.min(initial=0) < 0]
    if not unknown:
        return matrix
    return matrix[np.flatnonzero(~np.any(unknown, axis=0))]


def codes_in(matrix: ModelMatrix) -> list[Indices]:
    """Return the rows' codes for each effect, from a matrix that `with_levels` made."""
    return [codes for label, codes in matrix.variables.items() if label.startswith(_MARK)]


def by_row(tables: Sequence[Matrix], matrix: ModelMatrix) -> Matrix:
    """Look up each row's level in the table of every effect, and return the sum over the effects.

    Each table has a row for every level. The result is D × tables, where D holds all the dummies.
    """
    pairs = zip(tables, codes_in(matrix), strict=True)
    total, *others = (table.take(codes, axis=0) for table, codes in pairs)
    for other in others:
        total += other
    return total


def within(matrix: ModelMatrix, parts: Sequence[Matrix]) -> ModelMatrix:
    """Return the matrix with what the effects explain subtracted from its columns and response.

    This is the within transformation. `parts` has a table for each effect, with a row for every
    level and a column for each column of `[X, y]`.
    """
    width = matrix.width
    columns = np.empty((width, matrix.size))
    matrix.write(columns, matrix.terms, slice(None), np.zeros(width))
    columns[1:] -= by_row(parts, matrix).T
    demeaned = matrix.with_columns(columns[1:-1], columns[-1])
    codes = {label: x for label, x in matrix.variables.items() if label.startswith(_MARK)}
    return replace(demeaned, variables={**demeaned.variables, **codes})
