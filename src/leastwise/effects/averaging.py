"""The cells of a table of means, and what each is averaged over, as emmeans defines them.

Each is a prediction averaged over the levels of the other factors, with numeric columns at their
means (Searle, Speed and Milliken, 1980). A numeric column with two values counts as a factor.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from leastwise.arrays import Indices, Mask, Vector
from leastwise.design.coding import Variable
from leastwise.design.design import Design
from leastwise.effects.grid import Dimension, Mixture, ReferenceGrid
from leastwise.effects.nesting import nested_weights, nests
from leastwise.effects.settings import as_fitted, as_keys, settings_of
from leastwise.errors import LeastwiseError, as_names, listing, require_choice, suggestion
from leastwise.fitting.cells import Cells
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedChunk, FittedData
from leastwise.formula.syntax import Name
from leastwise.sources.chunk import Chunk
from leastwise.sources.columns import label_of, numbers_in

MOST_ROWS = 50_000


class Averaging:
    """The first name varies fastest, and those of `by` slowest."""

    def __init__(self, data: FittedData[Fit], names: Any, by: Any, at: Any, weights: str) -> None:
        require_choice("weights", weights, ["equal", "proportional"])
        self.data, self.design, self.is_proportional = data, data.fit.design, weights != "equal"
        design, typical = self.design, {k: x.typical for k, x in data.covariates().items()}
        factors = (design.variables[v] for v in design.formula.predictors)
        self.values: dict[Dimension, Sequence[float]] = {
            **{factor: range(len(factor.levels)) for factor in factors if factor.is_factor},
            **typical,  # type: ignore[dict-item]
        }
        self.categories = [d for d, x in self.values.items() if len(x) > 1]  # as the rows have them
        self.chosen = dict(self._chosen(name, x) for name, x in settings_of(design, at).items())
        self.values |= self.chosen
        if gaps := [name for name, values in self.values.items() if not values]:
            raise LeastwiseError(
                f"Means hold each numeric column at its mean, and {gaps[0]} has none."
            )
        self.names = list(map(self._dimension, as_names("The factor", names)))
        self.by = list(map(self._dimension, [] if by is None else as_names("by", by)))
        self.require_not_absorbed(self.names)
        if not self.names or len({*self.names, *self.by}) < len(self.names + self.by):
            raise LeastwiseError("Name one or more factors, and in by only others.")
        self.nests = nests(design, self._combinations) if self._may_be_nested() else []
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
        return as_keys(chunk.columns[dimension])

    def _chosen(self, name: str, given: list[Any]) -> tuple[Dimension, Sequence[float]]:
        if name in self.values:
            return name, list(
                dict.fromkeys(numbers_in(as_fitted(self.design, name, given)).tolist())
            )
        factor = self.design.factor(name)
        for label in (labels := list(dict.fromkeys(map(label_of, given)))):
            if label not in factor.levels:
                raise LeastwiseError(
                    f"{name} has no level '{label}'. {suggestion(label, factor.levels)}"
                )
        return factor, list(map(factor.levels.index, labels))

    def _dimension(self, name: str) -> Dimension:
        if name in self.values and (name in self.chosen or name in self.categories):
            dimension: Dimension = name
        elif name in self.values and not any(_reads(d, name) for d in self.values):
            raise LeastwiseError(
                f"{name} is numeric in this model. To make it a factor, write factor({name}). "
                f'For means at some of its values, give them: at={{"{name}": [...]}}.'
            )
        else:
            if not any(_reads(d, name) for d in self.values):
                self.design.require_not_absorbed([name])
                known = self.design.recipe.columns_of(self.design.formula.predictors)
                if name not in map(label, self.values):
                    raise LeastwiseError(
                        f"The model has no factor '{name}'. {suggestion(name, known)}"
                    )
            dimension = self.design.factor(name)
        _require_own_columns(dimension, self.design)
        return dimension

    def _may_be_nested(self) -> bool:
        """Nesting leaves cells empty, and so columns aliased."""
        return bool(len(self.data.fit.aliased) and len(self.categories) > 1 and self.data.source)

    @cached_property
    def _combinations(self) -> Mixture:
        """Those of the categories that the rows have, each with its total weight."""
        categories = self.categories

        def count(fitted: FittedChunk) -> Cells:
            matrix = fitted.matrix
            keys = [
                numbers_in(matrix.chunk.columns[d])
                if isinstance(d, str)
                else matrix.variables[d.expression.text]
                for d in categories
            ]
            weights = np.ones(matrix.size) if matrix.weights is None else matrix.weights
            return Cells.of([key[fitted.counted] for key in keys], weights[None, fitted.counted])

        found = self.data.reduce(count, Cells.merge, is_dense=False, any_order=True)
        return Mixture(dict(zip(categories, found.keys, strict=True)), found.sums.T)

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
        for a, b in (pair for pair in self.nests if cells.keys() >= set(pair)):
            seen = set(zip(self._combinations.values[a], self._combinations.values[b], strict=True))
            exists &= [pair in seen for pair in zip(cells[a], cells[b], strict=True)]
        return {d: values[exists] for d, values in cells.items()}

    def _grid(self) -> ReferenceGrid:
        free = [d for d in self.values if d not in self.cells]
        nested = [d for d in self.values if any(d in pair for pair in self.nests)]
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
            if d not in nested + weighed and (isinstance(d, str) or d in self.chosen)
        ]
        if weighed:
            seen = self._combinations.within({d: self.values[d] for d in weighed})
            mixtures.append(Mixture(seen.values, seen.weights / seen.weights.sum()))
        if nested:
            seen = self._combinations.within({d: self.values[d] for d in nested})
            mixtures.append(nested_weights(seen, self.cells, self.is_proportional))
        columns = {d: x for d, x in self.cells.items() if isinstance(d, str)}
        levels: Mapping[Variable, Indices] = {
            d: x.astype(np.intp) for d, x in self.cells.items() if isinstance(d, Variable)
        }
        return ReferenceGrid(self.design, len(self.cells[self.names[0]]), columns, levels, mixtures)


def label(dimension: Dimension) -> str:
    return Name(dimension).text if isinstance(dimension, str) else dimension.expression.text


def _reads(dimension: Dimension, column: str) -> bool:
    return isinstance(dimension, Variable) and column in dimension.expression.names()


def _require_own_columns(dimension: Dimension, design: Design) -> None:
    """A column's own numeric variables follow it, but a factor's level is set directly."""
    is_column = isinstance(dimension, str)
    expression = Name(dimension) if isinstance(dimension, str) else dimension.expression
    own = set(design.recipe.columns_of([expression]))
    for other in design.inputs:
        follows = is_column and not (
            other in design.variables and design.variables[other].is_factor
        )
        if other != expression and not follows and (shared := own.intersection(other.names())):
            raise LeastwiseError(
                f"{expression} cannot vary while {other} stays fixed, "
                f"since both use {min(shared)}. Use slopes() or predict()."
            )
