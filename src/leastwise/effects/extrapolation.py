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

_MOST_FRACTION = 2


@dataclass(frozen=True)
class Extrapolation:
    count: int = 0
    example: str = ""

    @classmethod
    def of(cls, design: Design, extents: Extents, matrix: ModelMatrix) -> Extrapolation:
        is_far, example = np.zeros(matrix.size, bool), ""
        for name, values in measured(design, matrix).items():
            is_far |= extents.is_far(name, values)
            if not example and is_far.any():
                row, column = int(is_far.argmax()), matrix.chunk.columns.get(name)
                is_date = isinstance(column, Times) and not column.is_span
                value, low, high = (
                    column.label(x) if isinstance(column, Times) and is_date else in_prose(x, 4)
                    for x in (float(values[row]), *extents.ranges[name])
                )
                place = matrix.chunk.name_row(row)
                example = f"{name} is {value} in {place}, and ran from {low} to {high} in the fit"
        if is_far.any() and not matrix.chunk.origin.place:  # in a file, each has its own % sign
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
    """The fit read `25%` as 0.25, so a 25 that lies far outside the data was meant as 25%."""
    for name in design.recipe.columns_of(design.inputs):
        values = numbers_in(far_rows.columns[name]) if name in design.percentages else np.empty(0)
        if (is_large := np.abs(values) > _MOST_FRACTION).any():
            row = int(is_large.argmax())
            raise LeastwiseError(
                f"{name} is {values[row]:g} in {far_rows.name_row(row)}, which means "
                f"{100 * values[row]:,g}%, since the fit's data wrote it with a % sign. For "
                f"{values[row]:g}%, give {values[row] / 100:g}."
            )
