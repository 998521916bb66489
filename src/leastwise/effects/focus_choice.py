"""Which kind of slope a predictor has: a derivative, or differences between its levels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.columns import Column, Factor, Logical, numbers_in
from leastwise.design.design import Design
from leastwise.design.evaluate import moves_smoothly
from leastwise.design.functions import taken_for_levels
from leastwise.design.levels import LevelCounts
from leastwise.design.operand import Operand
from leastwise.design.statistics import RunningMoments
from leastwise.effects.focus import ColumnSlope, Focus, LevelDifferences, VariableSlope
from leastwise.effects.occupancy import Occupancy
from leastwise.formula.syntax import Expression, Name, is_call
from leastwise.support.errors import LeastwiseError, suggestion


@dataclass(frozen=True)
class ColumnValues:
    """What the rows show of one column of the data, which decides what kind of slope it has."""

    levels: LevelCounts | None  # None for a numeric column
    spread: RunningMoments  # the moments of a numeric column's finite values
    is_binary: bool  # whether every value is 0 or 1

    @classmethod
    def of(cls, name: str, chunk: Chunk, is_categorical: bool) -> "ColumnValues":
        column = chunk.columns[name]
        if is_categorical:
            factor = Operand(Name(name), column, chunk, {}).factor()
            return cls(LevelCounts.of(Name(name), factor), RunningMoments(), False)
        x = numbers_in(column)
        spread = RunningMoments.of(x if np.isfinite(x.sum()) else x[np.isfinite(x)])
        is_within = spread.least >= 0 and spread.greatest <= 1 and isinstance(column, np.ndarray)
        is_binary = is_within and not (x % 1 > 0).any()
        # A chunk without values must not overrule the other chunks when they are merged.
        return cls(None, spread, is_binary or not spread.count)

    def merge(self, other: "ColumnValues") -> "ColumnValues":
        levels = self.levels and other.levels and self.levels.merge(other.levels)
        return ColumnValues(
            levels, self.spread.merge(other.spread), self.is_binary and other.is_binary
        )


def is_categorical(design: Design, name: str) -> bool:
    """Whether a column holds text, categories or truth values, or the formula makes it a factor."""
    made_levels = {x.name for x in taken_for_levels(design.inputs)}
    is_text = design.kinds[name] in ("text", "categories", "truth")
    return is_text or name in made_levels


def focus_on(
    design: Design, name: str, seen: Mapping[str, ColumnValues], occupancy: Occupancy
) -> Focus:
    """The focus for a name that the user gave, or for one of the model's columns.

    `name` is a column of the data, or else the label of a variable that shares no column with
    another. `seen` says what the rows hold in each column whose slope is wanted.
    """
    if name in design.absorbed_columns:
        raise NoSlopeError(f"The effect of {name} is absorbed, so it has no slope.")
    if name not in seen:
        return _on_variable(design, name, occupancy)
    users = [v for v in design.inputs if name in design.recipe.columns_of([v])]
    sole = design.variables.get(users[0]) if len(users) == 1 else None
    reads_no_other_column = design.recipe.columns_of(users) == [name]
    if sole and sole.is_factor and reads_no_other_column:
        return LevelDifferences.of_factor(name, sole, occupancy)
    if sole and design.kinds[name] == "text" and reads_no_other_column:
        # The formula turns this text into a number or a date, and the slope is on that.
        return _on_variable(design, users[0].text, occupancy)
    if (levels := seen[name].levels) is not None:
        order = _in_models_order(levels.in_order(), design, users)
        return LevelDifferences(name, users, order, _column_of(design, name, levels, order))
    if seen[name].is_binary:
        return LevelDifferences(name, users, ["0", "1"], np.array([0.0, 1.0]))
    # A formula reads a column of a matrix, such as one of several lags, by the matrix's name.
    holders = {x for v in users for x in v.names() if name in design.recipe.columns_of([Name(x)])}
    if any(moves_smoothly(v, holder) for v in users for holder in holders):
        return ColumnSlope(name, users, seen[name].spread)
    if sole:
        return _on_variable(design, users[0].text, occupancy)
    raise NoSlopeError(
        f"The fit changes with {name} only in steps, so it has no slope. Use predict()."
    )


class NoSlopeError(LeastwiseError):
    """A predictor has no slope. Unless the user named it, the table leaves it out with a note."""


def _on_variable(design: Design, label: str, occupancy: Occupancy) -> Focus:
    """The focus for the variable with this label, which must be able to change by itself."""
    variables = {v.text: design.variables[v] for v in design.formula.predictors}
    if label not in variables:
        known = design.recipe.columns_of(design.formula.predictors)
        raise LeastwiseError(f"The model has no predictor '{label}'. {suggestion(label, known)}")
    variable = variables[label]
    if is_call(variable.expression, "sunab"):
        raise NoSlopeError(
            f"{label} has no slope. Use att() for the treatment's average effect, and "
            "event_study() for its effect in each period."
        )
    columns = design.recipe.columns_of([variable.expression])
    others = design.recipe.columns_of(v for v in design.inputs if v.text != label)
    if len(variable.suffixes) > 1 or not set(others).isdisjoint(columns):
        raise NoSlopeError(f"{label} cannot change by itself. Ask for the slope of {columns[0]}.")
    if variable.is_factor:
        return LevelDifferences.of_factor(label, variable, occupancy)
    return VariableSlope(label, [variable.expression])


def _in_models_order(levels: list[str], design: Design, users: Sequence[Expression]) -> list[str]:
    """The levels in the order of the first factor among `users` that has just these, if any has."""
    for variable in (design.variables[v] for v in users if v in design.variables):
        if set(variable.levels) == set(levels):
            return list(variable.levels)
    return levels


def _column_of(design: Design, name: str, found: LevelCounts, order: list[str]) -> Column:
    """A column of the kind that `name` had in the fit, with one row for each level in `order`."""
    if (kind := design.kinds[name]) in ("text", "categories"):
        return Factor(np.arange(len(order)), order, is_text=kind == "text")
    values = np.array([found.keys[level][0] for level in order], float)
    if kind == "truth":
        return Logical(values)
    return design.in_fitted_units(Chunk({name: values}, len(values))).columns[name]
