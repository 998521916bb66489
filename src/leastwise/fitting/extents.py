"""The range of each numeric predictor in the fitted rows, which is used to detect extrapolation."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from leastwise.data.sources.columns import Factor, numbers_in
from leastwise.design.design import Design
from leastwise.design.functions import traits
from leastwise.design.matrix import ModelMatrix
from leastwise.formula.syntax import Name
from leastwise.support.arrays import Mask, Vector

FAR = 0.5  # A value is far out if it lies beyond the range by this share of the range's width.


@dataclass(frozen=True)
class Extents:
    """The smallest and largest value of each numeric predictor, in the rows of positive weight."""

    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)

    @classmethod
    def of(cls, design: Design, matrix: ModelMatrix) -> Extents:
        """Return the extents of one chunk. A range that is not finite is left out."""
        matrix = matrix.without_zero_weights()
        values = measured(design, matrix) if matrix.size else {}
        ranges = {name: (float(x.min()), float(x.max())) for name, x in values.items()}
        return cls({name: ends for name, ends in ranges.items() if np.isfinite(ends).all()})

    def merge(self, other: Extents) -> Extents:
        both = {**self.ranges, **other.ranges}
        for name in self.ranges.keys() & other.ranges.keys():
            ends = (*self.ranges[name], *other.ranges[name])
            both[name] = min(ends), max(ends)
        return Extents(both)

    def near(self, name: str, margin: float = FAR) -> tuple[float, float]:
        """Return a predictor's range, widened at each end by `margin` times its width.

        A range that is unknown has no ends.
        """
        low, high = self.ranges.get(name, (-np.inf, np.inf))
        reach = margin * (high - low)
        return low - reach, high + reach

    def is_far(self, name: str, values: Vector | float, margin: float = FAR) -> Mask:
        """Return whether each value is outside the range by over `margin` times its width."""
        low, high = self.near(name, margin)
        return np.asarray((values < low) | (values > high))


def measured(design: Design, matrix: ModelMatrix) -> dict[str, Vector]:
    """Return, by name, the values on which extrapolation is judged.

    The offset and each numeric variable, such as `log(x)`, are taken on the model's own scale. For
    a basis such as `poly(x, 3)`, the data columns behind it are taken instead.
    """
    values: dict[str, Vector] = {}
    if matrix.offset is not None:
        values[" + ".join(map(str, design.formula.offsets))] = matrix.offset
    plain = {x.name for x in design.formula.predictors if isinstance(x, Name)}
    for variable in design.formula.predictors:
        # A variable such as I(x^2) needs no range of its own if x is a predictor too.
        is_redundant = not isinstance(variable, Name) and plain.issuperset(variable.names())
        if design.variables[variable].is_factor or is_redundant:
            continue
        columns = matrix.variables[variable.text]
        if len(columns) == 1 and not traits(variable).is_basis:
            values[variable.text] = columns[0]
            continue
        for name in design.recipe.columns_of([variable]):
            if not isinstance(column := matrix.chunk.columns[name], Factor):
                values[Name(name).text] = numbers_in(column)
    return values
