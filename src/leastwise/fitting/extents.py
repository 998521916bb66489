"""How far the predictors reach in the fitted rows, and so what would be extrapolation."""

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

FAR = 0.5  # of the range's own width, beyond either end


@dataclass(frozen=True)
class Extents:
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)

    @classmethod
    def of(cls, design: Design, matrix: ModelMatrix) -> Extents:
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

    def is_far(self, name: str, values: Vector | float, margin: float = FAR) -> Mask:
        low, high = self.ranges.get(name, (-np.inf, np.inf))
        reach = margin * (high - low)
        return np.asarray((values < low - reach) | (values > high + reach))


def measured(design: Design, matrix: ModelMatrix) -> dict[str, Vector]:
    """Each numeric variable on the model's own scale, or else the columns behind its basis."""
    values = (
        {" + ".join(map(str, design.formula.offsets)): matrix.offset}
        if matrix.offset is not None
        else {}
    )
    plain = {x.name for x in design.formula.predictors if isinstance(x, Name)}
    for variable in design.formula.predictors:
        is_echo = not isinstance(variable, Name) and plain.issuperset(
            variable.names()
        )  # x² beside x
        if design.variables[variable].is_factor or is_echo:
            continue
        if len(columns := matrix.variables[variable.text]) == 1 and not traits(variable).is_basis:
            values[variable.text] = columns[0]
            continue
        for name in design.recipe.columns_of([variable]):
            if not isinstance(column := matrix.chunk.columns[name], Factor):
                values[Name(name).text] = numbers_in(column)
    return values
