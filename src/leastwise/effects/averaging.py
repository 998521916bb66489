"""The cells of a table of means, and what each is averaged over, as emmeans defines them.

Each is a prediction averaged over the levels of the other factors, with numeric columns at their
means (Searle, Speed and Milliken, 1980). A numeric column with two values counts as a factor.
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

MOST_ROWS = 50_000


class Averaging:
    """The first name varies fastest, and those of `by` slowest."""

    def __init__(self, data: FittedData[Fit], names: Any, by: Any, at: Any, weights: str) -> None:
        require_choice("weights", weights, ["equal", "proportional"])
        self.data, self.design, self.is_proportional = data, data.fit.design, weights != "equal"
        design, settings = self.design, settings_of(self.design, at)
        columns = [name for name, given in settings.items() if _sets_column(design, name, given)]
        self.dimensions, self._occupancy = Dimensions.of(design, columns), occupancy_of(data)
        self.categories = category_dimensions(data, self.dimensions)  # as the rows have them
        typical = data.covariates([x for x in self.dimensions.columns if x not in columns])
        self.values: dict[Dimension, Sequence[float]] = {
            **{factor: self._occupancy.levels_of(factor) for factor in self.dimensions.factors},
            **{x: typical[x].typical if x in typical else [] for x in self.dimensions.columns},
        }
        self.chosen = dict(self._chosen(name, x) for name, x in settings.items())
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
        outer = [a for a, b in self.nests if b in self.names and a not in self.names + self.by]
        self.names += dict.fromkeys(outer)
        self.cells = self._cells()
        self.grid = self._grid()

    def require_not_absorbed(self, dimensions: Iterable[Dimension]) -> None:
        columns = self.design.absorbed_columns
        varied = (x for d in dimensions for x in columns if d == x or _reads(d, x))
        self.design.require_not_absorbed(varied)

    @property
    def averaged(self) -> list[Dimension]:
        return [d for d, x in self.values.items() if d not in self.cells and len(x) > 1]

    @property
    def held(self) -> dict[Dimension, Any]:
        fixed = (d for d, x in self.values.items() if d not in self.cells and len(x) == 1)
        return {d: self.keys(d, np.array(self.values[d]))[0] for d in fixed}

    def keys(self, dimension: Dimension, values: Vector | None = None) -> list[Any]:
        """Its level or value in each cell."""
        values = self.cells[dimension] if values is None else values
        if isinstance(dimension, Variable):
            return [dimension.levels[int(code)] for code in values]
        chunk = self.design.in_fitted_units(Chunk({dimension: values}, len(values)))
        column = chunk.columns[dimension]
        if isinstance(column, Times) and not column.is_span:  # a mean falls between two seconds
            column = replace(column, values=column.values.round())
        return as_keys(column)

    def _chosen(self, name: str, given: list[Any]) -> tuple[Dimension, Sequence[float]]:
        if name in self.values:
            return name, list(
                dict.fromkeys(numbers_in(as_fitted(self.design, name, given)).tolist())
            )
        factor = self._free_factor(name)
        for level in (levels := list(dict.fromkeys(map(label_of, given)))):
            if level not in factor.levels:
                raise LeastwiseError(
                    f"{name} has no level '{level}'. {suggestion(level, factor.levels)}"
                )
        return factor, list(map(factor.levels.index, levels))

    def _require_values(self) -> None:
        for name in (str(name) for name, values in self.values.items() if not values):
            if self.design.kinds[name] in ("text", "categories"):
                raise LeastwiseError(
                    f"Means must average over the levels of {name}, which the model uses only "
                    "inside expressions. Use slopes() or predict(), or make those into columns."
                )
            raise LeastwiseError(
                f"Means hold each numeric column at its mean, and {name} has none."
            )

    def _dimension(self, name: str) -> Dimension:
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
        factor = self.dimensions.leaders.get(name) or self.design.factor(name)
        if factor not in self.dimensions.factors:
            column = self.design.recipe.columns_of([factor.expression])[0]
            raise LeastwiseError(
                f"{factor.expression} cannot vary while {column} stays fixed, since it is computed "
                f'from that column. Write means("{column}", at={{"{column}": [...]}}).'
            )
        return factor

    def _cells(self) -> dict[Dimension, Vector]:
        shown = self.names + self.by
        shape = [len(self.values[d]) for d in shown]
        if (size := math.prod(shape)) > MOST_ROWS:
            raise LeastwiseError(
                f"{listing(map(label, shown))} have more than the limit of {MOST_ROWS:,} cells."
            )
        places = np.unravel_index(np.arange(size), shape, order="F")
        cells = {d: np.array(self.values[d], float)[i] for d, i in zip(shown, places, strict=True)}
        exists: Mask = np.ones(size, bool)
        for a, b in (pair for pair in [*self.nests, *self._ties] if cells.keys() >= set(pair)):
            occupied = self._occupancy.cells.values
            seen = set(zip(occupied[a], occupied[b], strict=True))
            exists &= [pair in seen for pair in zip(cells[a], cells[b], strict=True)]
        return {d: values[exists] for d, values in cells.items()}

    def _grid(self) -> ReferenceGrid:
        free = [d for d in self.values if d not in self.cells]
        nested = [d for d in self.values if any(d in pair for pair in [*self.nests, *self._ties])]
        weighed = [
            d
            for d in free
            if self.is_proportional
            and d in self.categories
            and d not in nested
            and len(self.values[d]) > 1
        ]
        mixtures = [
            Mixture.equal(d, self.values[d])
            for d in free
            if d not in nested + weighed and not self._is_plain_factor(d)
        ]
        if weighed:
            seen = category_weights(self.data, weighed).within({d: self.values[d] for d in weighed})
            mixtures.append(Mixture(seen.values, seen.weights / seen.weights.sum()))
        if nested:
            seen = self._occupancy.cells.within({d: self.values[d] for d in nested})
            if self._ties and not self.is_proportional:  # together they make one factor
                seen = Mixture(seen.values, np.ones_like(seen.weights))
            mixtures.append(
                nested_weights(seen, self.cells, self.is_proportional or bool(self._ties))
            )
        columns = {d: x for d, x in self.cells.items() if isinstance(d, str)}
        levels: Mapping[Variable, Indices] = {
            d: x.astype(np.intp) for d, x in self.cells.items() if isinstance(d, Variable)
        }
        model, size = CompletedModel(self.data), len(self.cells[self.names[0]])
        return ReferenceGrid(model, size, columns, levels, mixtures, self.dimensions)

    def _is_plain_factor(self, dimension: Dimension) -> bool:
        """Whether the grid can average it over all its levels at once, with nothing following."""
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
    return isinstance(dimension, Variable) and column in dimension.expression.names()
