"""What a slope is taken with respect to, and how that moves the model's variables."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.columns import Column, Factor, Logical, numbers_in
from leastwise.data.sources.times import Times
from leastwise.design.coding import Part, Variable
from leastwise.design.design import Design, encoded
from leastwise.design.evaluate import (
    evaluate,
    evaluate_between_steps,
    evaluate_frozen,
    moves_smoothly,
)
from leastwise.design.functions import taken_for_levels
from leastwise.design.levels import LevelCounts
from leastwise.design.matrix import ModelMatrix
from leastwise.design.operand import Operand
from leastwise.design.statistics import RunningMoments
from leastwise.effects.grid import coded
from leastwise.effects.occupancy import Occupancy
from leastwise.effects.term_sums import TermSums
from leastwise.formula.syntax import Expression, Name
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.errors import LeastwiseError, suggestion

_STEP = 1e-5  # of a value: the errors of truncation and of rounding are then both near 1e-10
DERIVATIVE_PRECISION = 1e-7


@dataclass(frozen=True)
class Focus(ABC):
    name: str
    variables: Sequence[Expression]  # those that it moves

    @property
    def contrasts(self) -> list[str]:
        return ["dY/dX"]

    @abstractmethod
    def change(self, parts: Sequence[Part], sums: TermSums) -> NDArray[Any]:
        """In a term's columns, summed over the rows: by contrast, group and column."""

    @abstractmethod
    def scenarios(self, design: Design, matrix: ModelMatrix) -> tuple[list[ModelMatrix], Any]:
        """The rows with this predictor changed in several ways, and the size of the change.

        Each contrast is a later scenario less the first, divided by that size.
        """

    def moved(self, parts: Sequence[Part]) -> list[Part]:
        return [part for part in parts if part.variable.expression in self.variables]


@dataclass(frozen=True)
class Unit(Focus):
    """One more of a numeric variable, such as `x` or `log(x)`."""

    def change(self, parts: Sequence[Part], sums: TermSums) -> NDArray[Any]:
        return sums.of(parts, fixed={self.variables[0].text: np.ones((1, 1))})

    def scenarios(self, design: Design, matrix: ModelMatrix) -> tuple[list[ModelMatrix], Any]:
        label = self.variables[0].text
        x = matrix.variables[label]
        step = _STEP * (x.std() or 1) if x.size else 1.0
        moved = ({**matrix.variables, label: x + change} for change in (-step, step))
        return [replace(matrix, variables=each) for each in moved], 2 * step


@dataclass(frozen=True)
class Derivative(Focus):
    """With respect to a column of the data, by central differences and the product rule."""

    spread: RunningMoments

    def change(self, parts: Sequence[Part], sums: TermSums) -> NDArray[Any]:
        total = 0 * sums.of(parts, fixed={part.label: np.zeros((part.width, 1)) for part in parts})
        for part in self.moved(parts):
            variable = part.variable.expression
            if isinstance(variable, Name) and variable.name == self.name:
                total += sums.of(parts, fixed={part.label: np.ones((1, 1))})
            elif not part.variable.is_factor:
                if (self.name, variable) not in sums.remembered:
                    sums.remembered[self.name, variable] = self._derivative(variable, sums)
                total += sums.of(parts, varying={part.label: sums.remembered[self.name, variable]})
        return np.asarray(total)

    def scenarios(self, design: Design, matrix: ModelMatrix) -> tuple[list[ModelMatrix], Any]:
        is_factor = {x: design.variables[x].is_factor for x in design.formula.predictors}
        smooth = [x for x in self.variables if not is_factor.get(x)]
        below, above = self._nearby(matrix.chunk)
        moved = (
            {x: self._at(values, x, matrix.chunk, design) for x in smooth}
            for values in (below, above)
        )
        return [_with_values(design, matrix, each) for each in moved], above - below

    def _derivative(self, variable: Expression, sums: TermSums) -> Matrix:
        below, above = self._nearby(sums.chunk)
        low, high = (
            np.atleast_2d(self._at(values, variable, sums.chunk, sums.design).numbers())
            for values in (below, above)
        )
        return np.asarray((high - low) / (above - below))

    def _nearby(self, chunk: Chunk) -> tuple[Vector, Vector]:
        """The column a little below its own values, and a little above them."""
        x, spread = numbers_in(chunk.columns[self.name]), self.spread
        sd = np.sqrt(spread.squares / spread.count) or 1
        # A logarithm needs a step in proportion to a small value, unless values reach 0.
        is_positive = spread.least > 0 and x.min(initial=1) > 0
        step = _STEP * np.clip(np.abs(x), 0 if is_positive else min(sd, 1) / 100, sd)
        step = np.maximum(step, 4 * np.spacing(np.abs(x)))
        return x - step, x + step

    def _at(self, values: Vector, variable: Expression, chunk: Chunk, design: Design) -> Operand:
        """A variable when the column has these values. Any steps in it stay where they were."""
        column = chunk.columns[self.name]
        moved = replace(column, values=values) if isinstance(column, Times) else values
        nearby = replace(chunk, columns={**chunk.columns, self.name: moved})
        return evaluate_between_steps(variable, nearby, chunk, design.recipe.learned)


@dataclass(frozen=True)
class Differences(Focus):
    """Between each level and the first."""

    levels: Sequence[str]
    column: Column | None = None  # a value for each, unless they are those of its one factor

    @classmethod
    def of_factor(cls, name: str, factor: Variable, occupancy: Occupancy) -> "Differences":
        levels = [factor.levels[code] for code in occupancy.levels_of(factor)]
        return cls(name, [factor.expression], levels if len(levels) > 1 else factor.levels)

    @property
    def contrasts(self) -> list[str]:
        return [f"{level} - {self.levels[0]}" for level in self.levels[1:]]

    def change(self, parts: Sequence[Part], sums: TermSums) -> NDArray[Any]:
        moved, recipe = self.moved(parts), sums.design.recipe
        expressions = [part.variable.expression for part in moved]
        if self.column is None:
            (part,), levels = moved, Factor(np.arange(len(self.levels)), self.levels)
            coding = part.coding()[levels.codes_among(part.variable.levels)]
            at_each = sums.of(parts, fixed={part.label: coding.T})
        elif recipe.columns_of(expressions) == [self.name]:
            values = evaluate(
                expressions, Chunk({self.name: self.column}, len(self.levels)), recipe.learned
            )
            at_each = sums.of(
                parts, fixed={p.label: coded(p, x) for p, x in zip(moved, values, strict=True)}
            )
        else:
            at_each = np.concatenate(
                [sums.of(parts, varying=x) for x in self._in_every_row(moved, sums)]
            )
        return np.asarray(at_each[1:] - at_each[0])

    def scenarios(self, design: Design, matrix: ModelMatrix) -> tuple[list[ModelMatrix], Any]:
        if self.column is None:
            variable = design.variables[self.variables[0]]
            codes = (np.full(matrix.size, variable.levels.index(x)) for x in self.levels)
            changes = ({**matrix.variables, self.variables[0].text: each} for each in codes)
            return [replace(matrix, variables=each) for each in changes], 1.0
        values = self._at_each_level(self.variables, matrix.chunk, design)
        return [_with_values(design, matrix, each) for each in values], 1.0

    def _in_every_row(self, moved: Sequence[Part], sums: TermSums) -> Iterator[dict[str, Matrix]]:
        expressions = [part.variable.expression for part in moved]
        for values in self._at_each_level(expressions, sums.chunk, sums.design):
            yield {part.label: coded(part, values[part.variable.expression]) for part in moved}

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
    predictors, offset = design.formula.predictors, matrix.offset
    changed = {v.text: encoded(design.variables[v], values[v]) for v in predictors if v in values}
    for moved in (x for x in design.formula.offsets if x in values):
        before = evaluate_frozen(moved, matrix.chunk, design.recipe.learned).vector()
        assert offset is not None
        offset = offset + (values[moved].vector() - before)
    return replace(matrix, variables={**matrix.variables, **changed}, offset=offset)


@dataclass(frozen=True)
class ColumnValues:
    """What the rows show of a column: its levels, or else its spread and whether it is 0 or 1."""

    levels: LevelCounts | None
    spread: RunningMoments
    is_binary: bool

    @classmethod
    def of(cls, name: str, chunk: Chunk, is_categorical: bool) -> "ColumnValues":
        column = chunk.columns[name]
        if is_categorical:
            factor = Operand(Name(name), column, chunk, {}).factor()
            return cls(LevelCounts.of(Name(name), factor), RunningMoments(), False)
        x = numbers_in(column)
        spread = RunningMoments.of(x if np.isfinite(x.sum()) else x[np.isfinite(x)])
        is_within = spread.least >= 0 and spread.greatest <= 1 and isinstance(column, np.ndarray)
        return cls(None, spread, (is_within and not (x % 1 > 0).any()) or not spread.count)

    def merge(self, other: "ColumnValues") -> "ColumnValues":
        levels = self.levels and other.levels and self.levels.merge(other.levels)
        return ColumnValues(
            levels, self.spread.merge(other.spread), self.is_binary and other.is_binary
        )


def is_categorical(design: Design, name: str) -> bool:
    made_levels = {x.name for x in taken_for_levels(design.inputs)}
    is_text = design.kinds[name] in ("text", "categories", "truth")
    return is_text or name in made_levels


def focus_on(
    design: Design, name: str, seen: Mapping[str, ColumnValues], occupancy: Occupancy
) -> Focus:
    """On a column of the data or else, by its label, on a variable that shares none."""
    if name in design.absorbed_columns:
        raise NoSlopeError(f"The effect of {name} is absorbed, so it has no slope.")
    if name not in seen:
        return _on_variable(design, name, occupancy)
    users = [v for v in design.inputs if name in design.recipe.columns_of([v])]
    sole = design.variables.get(users[0]) if len(users) == 1 else None
    if sole and sole.is_factor and design.recipe.columns_of(users) == [name]:
        return Differences.of_factor(name, sole, occupancy)
    if sole and design.kinds[name] == "text" and design.recipe.columns_of(users) == [name]:
        # Text that is read as a number or a date.
        return _on_variable(design, users[0].text, occupancy)
    if (levels := seen[name].levels) is not None:
        order = _in_models_order(levels.in_order(), design, users)
        return Differences(name, users, order, _column_of(design, name, levels, order))
    if seen[name].is_binary:
        return Differences(name, users, ["0", "1"], np.array([0.0, 1.0]))
    if any(moves_smoothly(v, name) for v in users):
        return Derivative(name, users, seen[name].spread)
    if sole:
        return _on_variable(design, users[0].text, occupancy)
    raise NoSlopeError(
        f"The fit changes with {name} only in steps, so it has no slope. Use predict()."
    )


class NoSlopeError(LeastwiseError):
    """One that a table of all the slopes can do without."""


def _on_variable(design: Design, label: str, occupancy: Occupancy) -> Focus:
    variables = {v.text: design.variables[v] for v in design.formula.predictors}
    if label not in variables:
        known = design.recipe.columns_of(design.formula.predictors)
        raise LeastwiseError(f"The model has no predictor '{label}'. {suggestion(label, known)}")
    variable, columns = variables[label], design.recipe.columns_of([variables[label].expression])
    others = design.recipe.columns_of(v for v in design.inputs if v.text != label)
    if len(variable.suffixes) > 1 or not set(others).isdisjoint(columns):
        raise NoSlopeError(f"{label} cannot change by itself. Ask for the slope of {columns[0]}.")
    if variable.is_factor:
        return Differences.of_factor(label, variable, occupancy)
    return Unit(label, [variable.expression])


def _in_models_order(levels: list[str], design: Design, users: Sequence[Expression]) -> list[str]:
    for variable in (design.variables[v] for v in users if v in design.variables):
        if set(variable.levels) == set(levels):
            return list(variable.levels)
    return levels


def _column_of(design: Design, name: str, found: LevelCounts, order: list[str]) -> Column:
    if (kind := design.kinds[name]) in ("text", "categories"):
        return Factor(np.arange(len(order)), order, is_text=kind == "text")
    values = np.array([found.keys[level][0] for level in order], float)
    if kind == "truth":
        return Logical(values)
    return design.in_fitted_units(Chunk({name: values}, len(values))).columns[name]
