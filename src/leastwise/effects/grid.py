"""The reference grid: chosen settings of the predictors, at which a fit is read."""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import TypeAlias, cast

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.columns import Column
from leastwise.design.coding import Part, Variable
from leastwise.design.design import Design
from leastwise.design.evaluate import evaluate_frozen
from leastwise.design.operand import Operand
from leastwise.effects.dimensions import Dimension, Dimensions, column_at_levels
from leastwise.fitting.combinations import Combinations
from leastwise.fitting.group_sums import GroupSums, distinct
from leastwise.fitting.margins import CompletedModel
from leastwise.linalg.basics import row_products
from leastwise.support.arrays import Indices, Matrix, Vector
from leastwise.support.caching import cached_property
from leastwise.support.errors import LeastwiseError

# One value for each of some factors and numeric columns. A factor's is the position of its level.
Point: TypeAlias = dict[Dimension, float]


@dataclass(frozen=True)
class Mixture:
    """Weighted combinations of values of some dimensions, over which the cells are averaged."""

    values: Mapping[Dimension, Vector]  # each dimension's value in every combination
    # The weights have a row for each combination. They have one column if all the cells share
    # them, and otherwise a column for each cell.
    weights: Matrix

    @classmethod
    def equal(cls, dimension: Dimension, values: Sequence[float]) -> "Mixture":
        """The mixture that gives each of one dimension's values the same weight."""
        return cls({dimension: np.array(values, float)}, np.full((len(values), 1), 1 / len(values)))

    def within(self, allowed: Mapping[Dimension, Sequence[float]]) -> "Mixture":
        """The mixture of the dimensions in `allowed`, restricted to the values that it lists.

        The weights are summed over any other dimensions, and are not scaled to a total of 1.
        """
        kept = np.logical_and.reduce([np.isin(self.values[d], x) for d, x in allowed.items()])
        if not kept.any():
            raise LeastwiseError("No row has the values that at gives, so none can be weighted.")
        cells = GroupSums.of_values([self.values[d][kept] for d in allowed], self.weights[kept].T)
        keys, sums = cells.total_by_value()
        return Mixture(dict(zip(allowed, keys, strict=True)), sums.T)

    def margin(self, wanted: Collection[Dimension]) -> Iterator[tuple[Point, Vector]]:
        """Each distinct combination of the `wanted` dimensions, with its total weight.

        A wanted dimension that this mixture lacks is ignored.
        """
        own = {name: values for name, values in self.values.items() if name in wanted}
        firsts, places = distinct(list(own.values()), len(self.weights))
        weights = np.zeros((len(firsts), self.weights.shape[1]))
        np.add.at(weights, places, self.weights)
        for first, weight in zip(firsts, weights, strict=True):
            yield {name: values[first] for name, values in own.items()}, weight


@dataclass(frozen=True)
class ReferenceGrid:
    """Some cells, in each of which the model's columns are set or averaged to give one prediction.

    Each cell has its own `columns` and `levels`, and is averaged over the `mixtures`. A free factor
    that none of these sets is averaged equally over its levels.
    """

    model: CompletedModel
    size: int  # the number of cells
    columns: Mapping[str, Column] = field(default_factory=dict)  # data columns, with a row per cell
    levels: Mapping[Variable, Indices] = field(default_factory=dict)  # factors' levels, per cell
    mixtures: Sequence[Mixture] = ()  # these are independent, so their weights multiply
    dimensions: Dimensions = field(default=Dimensions((), (), {}))

    @property
    def design(self) -> Design:
        return self.model.design

    def multipliers(self) -> Matrix:
        """The averaged row of the model matrix for each cell, with the constant first.

        An entry is NaN where a variable is undefined at the cell's settings.
        """
        terms = (self._mean_product(term.parts) for term in self.design.terms)
        return np.vstack([np.ones(self.size), *terms]).T

    def offsets(self) -> Vector:
        """The sum of the model's offsets in each cell, averaged as the terms are."""
        each = (self._mean_product([Part(Variable(x))])[0] for x in self.design.formula.offsets)
        return sum(each, np.zeros(self.size))

    def predictions(self, with_coordinates: bool = True) -> Combinations:
        """The linear predictor of each cell. Standard errors need `with_coordinates`."""
        return self.model.combine(self.multipliers(), with_coordinates).plus(self.offsets())

    def _mean_product(self, parts: Sequence[Part]) -> Matrix:
        """The columns of the term with these `parts` in every cell, averaged over the mixtures.

        Only the dimensions that the term reads are varied, so the full grid is never built.
        """
        read = {d for part in parts for d in self.dimensions.behind(self.design, part.variable)}
        margins = [x.margin(read) for x in self.mixtures if not read.isdisjoint(x.values)]
        total: Matrix = np.zeros(1)
        for combination in itertools.product(*margins):
            point = {name: x for each, _ in combination for name, x in each.items()}
            levels, chunk = self._settings_at(point)
            product = reduce(
                row_products, [self._columns_of_part(part, levels, chunk) for part in parts]
            )
            total = total + product * math.prod(weight for _, weight in combination)
        return total

    def _settings_at(self, point: Point) -> tuple[dict[Variable, Indices], Chunk]:
        """The factors' levels and the data's columns in every cell, with `point` applied to all."""
        levels, columns = dict(self.levels), dict(self.columns)
        for dimension, value in point.items():
            if isinstance(dimension, str):
                columns[dimension] = np.full(self.size, value)
            else:
                levels[dimension] = np.full(self.size, int(value))
        for name, values in self._led_columns.items():
            if (leader := self.dimensions.leaders[name]) in levels:
                columns[name] = values[levels[leader]]
        return levels, self.design.in_fitted_units(Chunk(columns, self.size))

    @cached_property
    def _led_columns(self) -> dict[str, Column]:
        """For each column whose value a factor gives, its value at every level of that factor."""
        leaders = self.dimensions.leaders.items()
        return {name: cast(Column, column_at_levels(self.design, x)) for name, x in leaders}

    def _columns_of_part(
        self, part: Part, levels: Mapping[Variable, Indices], chunk: Chunk
    ) -> Matrix:
        """The model columns of one variable in every cell, from the result of `_settings_at`."""
        variable, recipe = part.variable, self.design.recipe
        if variable in levels:
            return part.coding().T[:, levels[variable]]
        if variable in self.dimensions.factors:
            return np.repeat(part.coding().mean(axis=0)[:, None], self.size, axis=1)
        if not chunk.columns.keys() >= set(recipe.columns_of([variable.expression])):
            # This is a margin that the completed model added, such as `a` for `factor(a * b)`.
            # It has no value when that factor's level is set directly.
            return np.full((part.width, self.size), np.nan)
        return coded_columns(part, evaluate_frozen(variable.expression, chunk, recipe.learned))


def coded_columns(part: Part, x: Operand) -> Matrix:
    """The part's model columns at the values `x`, with NaN for an unseen level or an infinity."""
    if part.variable.is_factor:
        codes = x.factor().codes_among(part.variable.levels)
        return np.where(codes < 0, np.nan, part.coding().T[:, codes])
    return np.atleast_2d(np.where(np.isinf(x.numbers()), np.nan, x.numbers()))
