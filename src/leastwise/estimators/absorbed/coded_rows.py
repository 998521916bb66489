"""A model matrix that also holds the level of each row in every absorbed effect."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leastwise.design.effect_levels import EffectLevels
from leastwise.design.ids import Ids
from leastwise.design.matrix import ModelMatrix
from leastwise.support.arrays import Indices, Matrix

_MARK = "|"  # starts the label under which an effect's codes stand among the variables


def with_levels(
    matrix: ModelMatrix, levels: Sequence[EffectLevels], ids: Sequence[Sequence[Ids]]
) -> ModelMatrix:
    """The rows whose levels are all known, with the codes of those levels."""
    codes = {_MARK + x.label: x.codes(own) for x, own in zip(levels, ids, strict=True)}
    matrix = replace(matrix, variables={**matrix.variables, **codes})
    unknown = [each < 0 for each in codes.values() if each.min(initial=0) < 0]
    return matrix[np.flatnonzero(~np.any(unknown, axis=0))] if unknown else matrix


def codes_in(matrix: ModelMatrix) -> list[Indices]:
    """The codes of each effect, in a matrix that `with_levels` made."""
    return [codes for label, codes in matrix.variables.items() if label.startswith(_MARK)]


def by_row(tables: Sequence[Matrix], matrix: ModelMatrix) -> Matrix:
    """For each row, the sum over the effects of its level's entry in that effect's table."""
    total, *others = (x.take(at, axis=0) for x, at in zip(tables, codes_in(matrix), strict=True))
    for other in others:
        total += other
    return total


def within(matrix: ModelMatrix, parts: Sequence[Matrix]) -> ModelMatrix:
    """The columns and the response, less the `parts` of them that the effects explain."""
    width = matrix.width
    columns = np.empty((width, matrix.size))
    matrix.write(columns, matrix.terms, slice(None), np.zeros(width))
    columns[1:] -= by_row(parts, matrix).T
    demeaned = matrix.with_columns(columns[1:-1], columns[-1])
    codes = {label: x for label, x in matrix.variables.items() if label.startswith(_MARK)}
    return replace(demeaned, variables={**demeaned.variables, **codes})
