"""The reference grid: chosen settings of the predictors, at which a fit is read."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from leastwise.arrays import Indices, Matrix
from leastwise.design.coding import Part, Variable
from leastwise.design.design import Design
from leastwise.design.evaluate import evaluate_frozen
from leastwise.fitting.fit import Combinations, Fit
from leastwise.linalg.basics import row_products
from leastwise.sources.chunk import Chunk
from leastwise.sources.columns import Column


@dataclass(frozen=True)
class ReferenceGrid:
    """A factor that nothing sets is averaged equally over its levels."""

    design: Design
    size: int  # the number of cells
    columns: Mapping[str, Column] = field(default_factory=dict)  # of the data, set in each cell
    levels: Mapping[Variable, Indices] = field(default_factory=dict)  # of factors, in each cell
    averaged: Mapping[str, Sequence[float]] = field(default_factory=dict)  # columns, over these

    def multipliers(self) -> Matrix:
        """A row for each cell, over the constant and the terms' columns. NaN where undefined."""
        terms = (self._mean_product(term.parts) for term in self.design.terms)
        return np.vstack([np.ones(self.size), *terms]).T

    def predictions(self, fit: Fit) -> Combinations:
        found = fit.combine(self.multipliers())
        offsets = (self._mean_product([Part(Variable(x))])[0] for x in self.design.formula.offsets)
        return Combinations(found.values + sum(offsets), found.coordinates)

    def _mean_product(self, parts: Sequence[Part]) -> Matrix:
        """The columns of a term, averaged over the values of those columns that it reads."""
        numeric = (part.variable.expression for part in parts if not part.variable.is_factor)
        names = [name for name in self.design.recipe.columns_of(numeric) if name in self.averaged]
        points = list(itertools.product(*(self.averaged[name] for name in names)))
        total: Matrix = np.zeros(1)
        for point in points:
            held = {name: np.full(self.size, x) for name, x in zip(names, point, strict=True)}
            chunk = self.design.in_fitted_units(Chunk({**self.columns, **held}, self.size))
            total = total + reduce(row_products, [self._values(part, chunk) for part in parts])
        return total / len(points)

    def _values(self, part: Part, chunk: Chunk) -> Matrix:
        variable, recipe = part.variable, self.design.recipe
        if variable in self.levels:
            return part.coding().T[:, self.levels[variable]]
        is_set = self.columns.keys() >= set(recipe.columns_of([variable.expression]))
        if variable.is_factor and not is_set:
            return np.repeat(part.coding().mean(axis=0)[:, None], self.size, axis=1)
        x = evaluate_frozen(variable.expression, chunk, recipe.learned)
        if variable.is_factor:
            codes = x.factor().codes_among(variable.levels)
            return np.where(codes < 0, np.nan, part.coding().T[:, codes])
        return np.atleast_2d(np.where(np.isinf(x.numbers()), np.nan, x.numbers()))
