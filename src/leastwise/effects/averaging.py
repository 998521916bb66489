"""The cells of a table of means, and what each is averaged over, as emmeans defines them.

Each mean is a prediction averaged over the levels of the other factors, with numeric columns at
their means (Searle, Speed and Milliken, 1980). A numeric column with two values counts as a factor.

A *dimension* is a factor or a numeric column that can be set. A factor's values are the positions
of its levels.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.columns import label_of, numbers_in
from leastwise.data.sources.times import Times
from leastwise.design.coding import Variable
from leastwise.design.design import Design
from leastwise.effects.dimensions import Dimension, Dimensions, column_at_levels, label
from leastwise.effects.grid import Mixture, ReferenceGrid
from leastwise.effects.nested_factors import nested_weights
from leastwise.effects.occupancy import category_dimensions, category_weights, occupancy_of
from leastwise.effects.settings import as_fitted, as_keys, settings_of
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.margins import CompletedModel
from leastwise.support.arrays import Indices, Mask, Vector
from leastwise.support.errors import LeastwiseError, as_names, listing, require_choice, suggestion

MOST_ROWS = 50_000  # a table of means, or one family of pairwise differences, may have this many


class Averaging:
    """A request for means, resolved against the model into cells and a reference grid.

    Among the cells, the first of `names` varies fastest, and the dimensions of `by` slowest.

    Attributes:
        names: The dimensions whose means are compared.
        by: The dimensions within whose values they are compared.
        values: For every dimension, the values that are shown, averaged over or held.
        chosen: The entries of `values` that the user gave in `at`.
        categories: The free factors, and the numeric columns with two values in the data.
        nests: Pairs of an outer dimension and an inner one that is nested in it.
        cells: For each dimension of `names` and `by`, its value in every cell.
        grid: The reference grid, which gives the mean of each cell.
    """

    def __init__(self, data: FittedData[Fit], names: Any, by: Any, at: Any, weights: str) -> None:
        require_choice("weights", weights, ["equal", "proportional"])
        self.data = data
        self.design = design = data.fit.design
        self.is_proportional = weights == "proportional"

        settings = settings_of(design, at)
        columns = [name for name, given in settings.items() if _sets_column(design, name, given)]
        self.dimensions = Dimensions.of(design, columns)
        self._occupancy = occupancy_of(data)
        self.categories = category_dimensions(data, self.dimensions)
        typical = data.covariates([x for x in self.dimensions.columns if x not in columns])
        self.values: dict[Dimension, Sequence[float]] = {
            **{factor: self._occupancy.levels_of(factor) for factor in self.dimensions.factors},
            **{x: typical[x].typical if x in typical else [] for x in self.dimensions.columns},
        }
        self.chosen = dict(self._chosen_values(name, x) for name, x in settings.items())
        self.values |= self.chosen
        self._require_values()

        self.names = list(map(self._dimension, as_names("The factor", names)))
        self.by = list(map(self._dimension, [] if by is None else as_names("by", by)))
        self.require_not_absorbed(self.names)
        if not self.names or len({*self.names, *self.by}) < len(self.names + self.by):
            raise LeastwiseError("Name one or more factors, and in by only others.")

        self.nests = [pair for pair in self._occupancy.nests if self.values.keys() >= set(pair)]
        occupied = self._occupancy.cells.values
        self._ties = [pair for pair in self.dimensions.ties(design) if occupied.keys() >= set(pair)]
        # A nested level is identified only together with its outer level, so that is shown too.
        shown = self.names + self.by
        unshown = [
            outer for outer, inner in self.nests if inner in self.names and outer not in shown
        ]
        self.names += dict.fromkeys(unshown)
        self.cells = self._cells()
        self.grid = self._grid()

    def require_not_absorbed(self, dimensions: Iterable[Dimension]) -> None:
        """Refuse any dimension that is, or is computed from, a column whose effect is absorbed."""
        columns = self.design.absorbed_columns
        varied = (x for d in dimensions for x in columns if d == x or _reads(d, x))
        self.design.require_not_absorbed(varied)

    @property
    def averaged(self) -> list[Dimension]:
        """The dimensions that the table does not show, and that have several values to average."""
        return [d for d, x in self.values.items() if d not in self.cells and len(x) > 1]

    @property
    def held(self) -> dict[Dimension, Any]:
        """The dimensions that the table does not show and that have one value, with that value."""
        fixed = (d for d, x in self.values.items() if d not in self.cells and len(x) == 1)
        return {d: self.keys(d, np.array(self.values[d]))[0] for d in fixed}

    def keys(self, dimension: Dimension, values: Vector | None = None) -> list[Any]:
        """A dimension's `values` as a table shows them. By default they are those of the cells."""
        values = self.cells[dimension] if values is None else values
        if isinstance(dimension, Variable):
            return [dimension.levels[int(code)] for code in values]
        chunk = self.design.in_fitted_units(Chunk({dimension: values}, len(values)))
        column = chunk.columns[dimension]
        if isinstance(column, Times) and not column.is_span:
            # The mean of some dates or times is seldom a whole day or second.
            column = replace(column, values=column.values.round())
        return as_keys(column)

    def _chosen_values(self, name: str, given: list[Any]) -> tuple[Dimension, Sequence[float]]:
        """The dimension that one entry of `at` names, and the distinct values that it gives."""
        if name in self.values:
            numbers = numbers_in(as_fitted(self.design, name, given))
            return name, list(dict.fromkeys(numbers.tolist()))
        factor = self._free_factor(name)
        levels = list(dict.fromkeys(map(label_of, given)))
        for level in levels:
            if level not in factor.levels:
                raise LeastwiseError(
                    f"{name} has no level '{level}'. {suggestion(level, factor.levels)}"
                )
        return factor, list(map(factor.levels.index, levels))

    def _require_values(self) -> None:
        """Refuse a model with a column that has no value at which to hold it."""
        for dimension, values in self.values.items():
            if values:
                continue
            name = str(dimension)
            if self.design.kinds[name] in ("text", "categories"):
                raise LeastwiseError(
                    f"Means must average over the levels of {name}, which the model uses only "
                    "inside expressions. Use slopes() or predict(), or make those into columns."
                )
            raise LeastwiseError(
                f"Means hold each numeric column at its mean, and {name} has none."
            )

    def _dimension(self, name: str) -> Dimension:
        """The dimension that the user means by a name in `names` or `by`.

        A numeric column qualifies only if it has two values, or if `at` gives its values.
        """
        if name in self.values and (name in self.chosen or name in self.categories):
            return name
        if name in self.values:
            raise LeastwiseError(
                f"{name} is numeric in this model. To make it a factor, write factor({name}). "
                f'For means at some of its values, give them: at={{"{name}": [...]}}.'
            )
        predictors = self.design.formula.predictors
        known = self.design.recipe.columns_of(predictors)
        if name not in known and name not in map(str, predictors):
            self.design.require_not_absorbed([name])
            raise LeastwiseError(f"The model has no factor '{name}'. {suggestion(name, known)}")
        return self._free_factor(name)

    def _free_factor(self, name: str) -> Variable:
        """The factor with this label or from this column, if its level can be set directly."""
        factor = self.dimensions.leaders.get(name) or self.design.factor(name)
        if factor not in self.dimensions.factors:
            column = self.design.recipe.columns_of([factor.expression])[0]
            raise LeastwiseError(
                f"{factor.expression} cannot vary while {column} stays fixed, since it is computed "
                f'from that column. Write means("{column}", at={{"{column}": [...]}}).'
            )
        return factor

    def _cells(self) -> dict[Dimension, Vector]:
        """For each dimension that the table shows, its value in every cell.

        The cells are all combinations of the values, except that nested or tied factors keep only
        the combinations that occur in the data.
        """
        shown = self.names + self.by
        shape = [len(self.values[d]) for d in shown]
        if (size := math.prod(shape)) > MOST_ROWS:
            raise LeastwiseError(
                f"{listing(map(label, shown))} have more than the limit of {MOST_ROWS:,} cells."
            )
        places = np.unravel_index(np.arange(size), shape, order="F")
        cells = {d: np.array(self.values[d], float)[i] for d, i in zip(shown, places, strict=True)}
        exists: Mask = np.ones(size, bool)
        occupied = self._occupancy.cells.values
        for a, b in [*self.nests, *self._ties]:
            if a in cells and b in cells:
                seen = set(zip(occupied[a], occupied[b], strict=True))
                exists &= [pair in seen for pair in zip(cells[a], cells[b], strict=True)]
        return {d: values[exists] for d, values in cells.items()}

    def _grid(self) -> ReferenceGrid:
        """The reference grid that sets the shown dimensions, and averages over all the others."""
        mixtures = self._mixtures()
        columns = {d: x for d, x in self.cells.items() if isinstance(d, str)}
        levels: Mapping[Variable, Indices] = {
            d: x.astype(np.intp) for d, x in self.cells.items() if isinstance(d, Variable)
        }
        model = CompletedModel(self.data)
        size = len(self.cells[self.names[0]])
        return ReferenceGrid(model, size, columns, levels, mixtures, self.dimensions)

    def _mixtures(self) -> list[Mixture]:
        """The weights with which the cells are averaged over the dimensions that are not shown.

        Nested or tied dimensions are averaged together, over the combinations that occur. With
        proportional weights, the other categories are averaged together by their share of the
        rows. Every remaining dimension is averaged on its own, with equal weights.
        """
        unshown = [d for d in self.values if d not in self.cells]
        nested = [d for d in self.values if any(d in pair for pair in [*self.nests, *self._ties])]
        proportional = []
        if self.is_proportional:
            crossed = (d for d in unshown if d in self.categories and d not in nested)
            proportional = [d for d in crossed if len(self.values[d]) > 1]
        mixtures = [
            Mixture.equal(d, self.values[d])
            for d in unshown
            if d not in nested + proportional and not self._is_plain_factor(d)
        ]
        if proportional:
            allowed = {d: self.values[d] for d in proportional}
            seen = category_weights(self.data, proportional).within(allowed)
            mixtures.append(Mixture(seen.values, seen.weights / seen.weights.sum()))
        if nested:
            seen = self._occupancy.cells.within({d: self.values[d] for d in nested})
            if self._ties and not self.is_proportional:
                # Tied factors act as one factor, whose levels are the combinations that occur.
                seen = Mixture(seen.values, np.ones_like(seen.weights))
            keeps_weights = self.is_proportional or bool(self._ties)
            mixtures.append(nested_weights(seen, self.cells, keeps_weights))
        return mixtures

    def _is_plain_factor(self, dimension: Dimension) -> bool:
        """Whether the grid can average over the dimension by itself, with no `Mixture`.

        It can for a factor of which every level is wanted, and which sets no column's value.
        """
        if isinstance(dimension, str) or dimension in self.dimensions.leaders.values():
            return False
        return len(self.values[dimension]) == len(dimension.levels)


def _sets_column(design: Design, name: str, given: Sequence[Any]) -> bool:
    """Whether `at` gives values of a numeric column, and not levels of a factor made from it."""
    if design.kinds.get(name) in (None, "text", "categories", "truth"):
        return False
    factors = [x for x in design.variables.values() if x.is_factor and _reads(x, name)]
    if any(column_at_levels(design, factor) is not None for factor in factors):
        return False
    levels = {level for factor in factors for level in factor.levels}
    return not all(isinstance(x, str | bool) and label_of(x) in levels for x in given)


def _reads(dimension: Dimension, column: str) -> bool:
    """Whether the dimension is a factor that is computed from this column of the data."""
    return isinstance(dimension, Variable) and column in dimension.expression.names()
