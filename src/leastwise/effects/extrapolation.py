"""Noticing new rows that lie far outside the data."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.columns import numbers_in
from leastwise.data.sources.times import Times
from leastwise.design.design import Design
from leastwise.design.matrix import ModelMatrix
from leastwise.fitting.extents import Extents, measured
from leastwise.support.display.number_formats import in_prose
from leastwise.support.errors import LeastwiseError, plural

# In a column of percentages, a far value above this (200%) was probably not divided by 100.
_MOST_FRACTION = 2


@dataclass(frozen=True)
class Extrapolation:
    """How many new rows lie far outside the fitted data, with the first example in words."""

    count: int = 0
    example: str = ""

    @classmethod
    def of(cls, design: Design, extents: Extents, matrix: ModelMatrix) -> Extrapolation:
        """The far rows of `matrix`, judged by the ranges that the fitted rows had, `extents`."""
        is_far = np.zeros(matrix.size, bool)
        example = ""
        for name, values in measured(design, matrix).items():
            is_far |= extents.is_far(name, values)
            if not example and is_far.any():
                row = int(is_far.argmax())
                column = matrix.chunk.columns.get(name)
                numbers = (float(values[row]), *extents.ranges[name])
                if isinstance(column, Times) and not column.is_span:
                    value, low, high = (column.label(x) for x in numbers)
                else:
                    value, low, high = (in_prose(x, 4) for x in numbers)
                place = matrix.chunk.name_row(row)
                example = f"{name} is {value} in {place}, and ran from {low} to {high} in the fit"
        # A file must write its percentages with a % sign, so its values cannot be mistaken.
        is_from_file = matrix.chunk.origin.place is not None
        if is_far.any() and not is_from_file:
            _require_fractions(design, matrix.chunk[is_far])
        return cls(int(is_far.sum()), example)

    def merge(self, other: Extrapolation) -> Extrapolation:
        return Extrapolation(self.count + other.count, self.example or other.example)

    def __str__(self) -> str:
        return (
            f"{plural(self.count, 'new row')} {'lies' if self.count == 1 else 'lie'} far outside "
            f"the data: {self.example}. Nothing shows that the model holds there. Check the units."
        )


def _require_fractions(design: Design, far_rows: Chunk) -> None:
    """Refuse a far row that gives a percentage as 25, where the fit read `25%` as 0.25."""
    for name in design.recipe.columns_of(design.inputs):
        if name not in design.percentages:
            continue
        values = numbers_in(far_rows.columns[name])
        is_large = np.abs(values) > _MOST_FRACTION
        if is_large.any():
            row = int(is_large.argmax())
            raise LeastwiseError(
                f"{name} is {values[row]:g} in {far_rows.name_row(row)}, which means "
                f"{100 * values[row]:,g}%, since the fit's data wrote it with a % sign. For "
                f"{values[row]:g}%, give {values[row] / 100:g}."
            )
