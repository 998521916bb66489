"""The *focus* of a slope: what it is taken with respect to, and how that moves the variables.

A numeric focus has one contrast, the derivative. A categorical one has a contrast for each level
after the first. `focus_choice.py` decides which kind of focus a name stands for.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.columns import Column, Factor, numbers_in
from leastwise.data.sources.times import Times
from leastwise.design.coding import Part, Variable
from leastwise.design.design import Design, encoded
from leastwise.design.evaluate import evaluate, evaluate_between_steps, evaluate_frozen
from leastwise.design.matrix import ModelMatrix
from leastwise.design.operand import Operand
from leastwise.design.statistics import RunningMoments
from leastwise.effects.grid import coded_columns
from leastwise.effects.occupancy import Occupancy
from leastwise.effects.term_sums import TermSums
from leastwise.formula.syntax import Expression, Name
from leastwise.support.arrays import Matrix, Vector

# The step of a central difference, as a share of the variable's scale. At this size, the relative
# errors of truncation and of rounding are both near 1e-10.
_STEP = 1e-5
# The relative error that is allowed for in a numerical derivative, when judging whether a slope
# can be estimated despite aliased columns.
DERIVATIVE_PRECISION = 1e-7


@dataclass(frozen=True)
class Focus(ABC):
    """A predictor whose slope is wanted.

    A fit without a link uses `change`, since its slopes are linear in the model's columns. A fit
    with a link uses `scenarios`, since each row's prediction must pass through the link.
    """

    name: str
    variables: Sequence[Expression]  # the model's variables and offsets that change with it

    @property
    def contrasts(self) -> list[str]:
        """The label of each of its slopes."""
        return ["dY/dX"]

    @abstractmethod
    def change(self, parts: Sequence[Part], sums: TermSums) -> NDArray[Any]:
        """The change in the columns of the term with these `parts`, summed over each group's rows.

        The result has axes for the contrast, the group and the term's column.
        """

    @abstractmethod
    def scenarios(self, design: Design, matrix: ModelMatrix) -> tuple[list[ModelMatrix], Any]:
        """Copies of the rows with this predictor set in several ways, and the size of the change.

        Each contrast is a later scenario's prediction less the first's, divided by that size. The
        size is one number, or one for each row.
        """

    def moved(self, parts: Sequence[Part]) -> list[Part]:
        """Those of a term's parts that change with this predictor."""
        return [part for part in parts if part.variable.expression in self.variables]


@dataclass(frozen=True)
class VariableSlope(Focus):
    """The slope per unit of one numeric variable of the model, such as `x` or `log(x)`."""

    def change(self, parts: Sequence[Part], sums: TermSums) -> NDArray[Any]:
        # A term is linear in the variable, so its derivative is the term with the variable at 1.
        return sums.of(parts, fixed={self.variables[0].text: np.ones((1, 1))})

    def scenarios(self, design: Design, matrix: ModelMatrix) -> tuple[list[ModelMatrix], Any]:
        label = self.variables[0].text
        x = matrix.variables[label]
        step = _STEP * (x.std() or 1) if x.size else 1.0
        moved = ({**matrix.variables, label: x + change} for change in (-step, step))
        return [replace(matrix, variables=each) for each in moved], 2 * step


@dataclass(frozen=True)
class ColumnSlope(Focus):
    """The derivative with respect to a numeric column of the data, through all that read it.

    Each variable is differentiated by central differences, and each term by the product rule.
    """

    spread: RunningMoments  # the column's moments over all the rows, which set the step

    def change(self, parts: Sequence[Part], sums: TermSums) -> NDArray[Any]:
        # This gives zeros in the shape of the result.
        total = 0 * sums.of(parts, fixed={part.label: np.zeros((part.width, 1)) for part in parts})
        for part in self.moved(parts):
            variable = part.variable.expression
            if isinstance(variable, Name) and variable.name == self.name:
                total += sums.of(parts, fixed={part.label: np.ones((1, 1))})
            elif not part.variable.is_factor:  # a factor moves in steps, and has no derivative
                if (self.name, variable) not in sums.remembered:
                    sums.remembered[self.name, variable] = self._derivative(variable, sums)
                total += sums.of(parts, varying={part.label: sums.remembered[self.name, variable]})
        return np.asarray(total)

    def scenarios(self, design: Design, matrix: ModelMatrix) -> tuple[list[ModelMatrix], Any]:
        is_factor = {x: design.variables[x].is_factor for x in design.formula.predictors}
        smooth = [x for x in self.variables if not is_factor.get(x)]
        below, above = self._nearby(matrix.chunk)
        moved = (
            {x: self._variable_at(values, x, matrix.chunk, design) for x in smooth}
            for values in (below, above)
        )
        return [_with_values(design, matrix, each) for each in moved], above - below

    def _derivative(self, variable: Expression, sums: TermSums) -> Matrix:
        """The derivative of each of the variable's columns, in every row."""
        below, above = self._nearby(sums.chunk)
        low, high = (
            np.atleast_2d(self._variable_at(values, variable, sums.chunk, sums.design).numbers())
            for values in (below, above)
        )
        return np.asarray((high - low) / (above - below))

    def _nearby(self, chunk: Chunk) -> tuple[Vector, Vector]:
        """The column's values a small step below its own, and a small step above them.

        The step is `_STEP` times |x|, but no more than `_STEP` standard deviations.
        """
        x = numbers_in(chunk.columns[self.name])
        spread = self.spread
        sd = np.sqrt(spread.squares / spread.count) or 1
        # For log(x), the step must shrink with x however small that is. But if x can be 0, the
        # step needs a floor.
        is_positive = spread.least > 0 and x.min(initial=1) > 0
        step = _STEP * np.clip(np.abs(x), 0 if is_positive else min(sd, 1) / 100, sd)
        step = np.maximum(step, 4 * np.spacing(np.abs(x)))  # a smaller step would be rounded away
        return x - step, x + step

    def _variable_at(
        self, values: Vector, variable: Expression, chunk: Chunk, design: Design
    ) -> Operand:
        """The variable when the column has these `values` in place of the chunk's own.

        Any step function in it, such as `x > 3`, keeps the value that it had in the chunk. A row at
        the edge of a step would otherwise get an enormous slope.
        """
        column = chunk.columns[self.name]
        moved = replace(column, values=values) if isinstance(column, Times) else values
        nearby = replace(chunk, columns={**chunk.columns, self.name: moved})
        return evaluate_between_steps(variable, nearby, chunk, design.recipe.learned)


@dataclass(frozen=True)
class LevelDifferences(Focus):
    """The difference in the prediction between each level of a category and its first level."""

    levels: Sequence[str]
    # The value of the data's column at each level. It is None if the focus is a single factor of
    # the model, whose level can be set directly.
    column: Column | None = None

    @classmethod
    def of_factor(cls, name: str, factor: Variable, occupancy: Occupancy) -> "LevelDifferences":
        """The differences among those levels of one factor that have rows of positive weight."""
        levels = [factor.levels[code] for code in occupancy.levels_of(factor)]
        return cls(name, [factor.expression], levels if len(levels) > 1 else factor.levels)

    @property
    def contrasts(self) -> list[str]:
        return [f"{level} - {self.levels[0]}" for level in self.levels[1:]]

    def change(self, parts: Sequence[Part], sums: TermSums) -> NDArray[Any]:
        moved = self.moved(parts)
        recipe = sums.design.recipe
        expressions = [part.variable.expression for part in moved]
        if self.column is None:
            (part,) = moved
            levels = Factor(np.arange(len(self.levels)), self.levels)
            coding = part.coding()[levels.codes_among(part.variable.levels)]
            at_each_level = sums.of(parts, fixed={part.label: coding.T})
        elif recipe.columns_of(expressions) == [self.name]:
            # The moved parts read only this column, so each level gives all rows the same value.
            row_per_level = Chunk({self.name: self.column}, len(self.levels))
            values = evaluate(expressions, row_per_level, recipe.learned)
            fixed = {p.label: coded_columns(p, x) for p, x in zip(moved, values, strict=True)}
            at_each_level = sums.of(parts, fixed=fixed)
        else:
            each = self._columns_at_each_level(moved, sums)
            at_each_level = np.concatenate([sums.of(parts, varying=columns) for columns in each])
        return np.asarray(at_each_level[1:] - at_each_level[0])

    def scenarios(self, design: Design, matrix: ModelMatrix) -> tuple[list[ModelMatrix], Any]:
        if self.column is None:
            variable = design.variables[self.variables[0]]
            codes = (np.full(matrix.size, variable.levels.index(x)) for x in self.levels)
            changes = ({**matrix.variables, self.variables[0].text: each} for each in codes)
            return [replace(matrix, variables=each) for each in changes], 1.0
        values = self._at_each_level(self.variables, matrix.chunk, design)
        return [_with_values(design, matrix, each) for each in values], 1.0

    def _columns_at_each_level(
        self, moved: Sequence[Part], sums: TermSums
    ) -> Iterator[dict[str, Matrix]]:
        """For each level in turn, the columns of the `moved` parts with all rows at that level."""
        expressions = [part.variable.expression for part in moved]
        for values in self._at_each_level(expressions, sums.chunk, sums.design):
            yield {
                part.label: coded_columns(part, values[part.variable.expression]) for part in moved
            }

    def _at_each_level(
        self, variables: Sequence[Expression], chunk: Chunk, design: Design
    ) -> Iterator[dict[Expression, Operand]]:
        """The variables when every row has the first level, then the second, and so on."""
        assert self.column is not None
        for level in range(len(self.levels)):
            columns = {**chunk.columns, self.name: self.column[np.full(chunk.size, level)]}
            values = evaluate(variables, replace(chunk, columns=columns), design.recipe.learned)
            yield dict(zip(variables, values, strict=True))


def _with_values(
    design: Design, matrix: ModelMatrix, values: Mapping[Expression, Operand]
) -> ModelMatrix:
    """The matrix with other values for some of its variables or offsets."""
    predictors = design.formula.predictors
    offset = matrix.offset
    changed = {v.text: encoded(design.variables[v], values[v]) for v in predictors if v in values}
    for moved in (x for x in design.formula.offsets if x in values):
        before = evaluate_frozen(moved, matrix.chunk, design.recipe.learned).vector()
        assert offset is not None
        offset = offset + (values[moved].vector() - before)
    return replace(matrix, variables={**matrix.variables, **changed}, offset=offset)
