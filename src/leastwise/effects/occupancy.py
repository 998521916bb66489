"""Which combinations of the categories have rows: nested factors, and levels with no weight."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.data.sources.columns import numbers_in
from leastwise.design.coding import Variable
from leastwise.effects.dimensions import Dimension, Dimensions, UnknownLevelsError
from leastwise.effects.grid import Mixture
from leastwise.effects.nested_factors import find_nests
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.group_sums import GroupSums
from leastwise.fitting.margins import CompletedModel
from leastwise.fitting.observations import covariate_names

OCCUPANCY = "the occupied cells"  # the key under which `FittedData` remembers the `Occupancy`


@dataclass(frozen=True)
class Occupancy:
    """The categories whose levels cannot be combined freely, and their combinations that occur.

    These are nested factors, tied factors (which read the same column), and factors with a level
    that has no row of positive weight. A saved model keeps this in place of its rows.
    """

    nests: Sequence[tuple[Dimension, Dimension]]  # pairs of an outer and an inner category
    cells: Mixture  # the combinations that occur, each with the total weight of its rows

    def levels_of(self, factor: Variable) -> list[int]:
        """The positions of the levels that have a row of positive weight."""
        if factor not in self.cells.values:
            return list(range(len(factor.levels)))
        return list(map(int, np.unique(self.cells.values[factor])))


_FULLY_CROSSED = Occupancy((), Mixture({}, np.ones((1, 1))))


def occupancy_of(data: FittedData[Fit]) -> Occupancy:
    """The occupancy of a fit's categories, which is found once and then remembered.

    Most models need no pass over the rows, since nesting or an empty level leaves a column aliased.
    """

    def from_rows() -> Occupancy:
        design = data.fit.design
        try:
            dimensions = Dimensions.of(design)
        except UnknownLevelsError:
            return _FULLY_CROSSED
        ties = dimensions.ties(design)
        may_have_empty_cells = CompletedModel(data).has_aliased_columns
        # A model without its rows cannot find any nesting, so its means over empty cells are NaN.
        if not (may_have_empty_cells or ties) or data.source is None:
            return _FULLY_CROSSED
        seen = category_weights(data, category_dimensions(data, dimensions))
        pairs = find_nests(design, seen) if may_have_empty_cells else []
        irregular = [
            d
            for d, values in seen.values.items()
            if any(d in pair for pair in [*pairs, *ties])
            or (isinstance(d, Variable) and len(set(values)) < len(d.levels))
        ]
        if not irregular:
            return _FULLY_CROSSED
        return Occupancy(pairs, seen.within({d: seen.values[d].tolist() for d in irregular}))

    return data.fact(OCCUPANCY, from_rows)


def category_dimensions(data: FittedData[Fit], dimensions: Dimensions) -> list[Dimension]:
    """The free factors, and the numeric columns that have just two values."""
    noted = [name for name in dimensions.columns if name in covariate_names(data.fit.design)]
    two_valued = (name for name, x in data.covariates(noted).items() if len(x.typical) == 2)
    return [*dimensions.factors, *two_valued]


def category_weights(data: FittedData[Fit], categories: Sequence[Dimension]) -> Mixture:
    """Each combination of the categories that the rows have, with its total weight."""

    def count(fitted: FittedChunk) -> GroupSums:
        matrix = fitted.matrix
        keys = [
            numbers_in(matrix.chunk.columns[d])
            if isinstance(d, str)
            else matrix.variables[d.expression.text]
            for d in categories
        ]
        weights = np.ones(matrix.size) if matrix.weights is None else matrix.weights
        return GroupSums.of_values(
            [key[fitted.counted] for key in keys], weights[None, fitted.counted]
        )

    found = data.reduce(count, GroupSums.merge, is_dense=False, any_order=True)
    keys, sums = found.total_by_value()
    return Mixture(dict(zip(categories, keys, strict=True)), sums.T)
