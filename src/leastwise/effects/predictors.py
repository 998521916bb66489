"""The data's own columns behind a model's variables, as a sample shows them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Vector
from leastwise.design.functions import traits
from leastwise.design.levels import LevelCounts
from leastwise.design.operand import Operand
from leastwise.display.numbers import in_prose
from leastwise.distributions import ratio
from leastwise.effects.grid import ReferenceGrid
from leastwise.errors import LeastwiseError, suggestion
from leastwise.fitting.sample import Sample
from leastwise.formula.syntax import Name
from leastwise.sources.columns import Column, numbers_in
from leastwise.sources.times import Times


@dataclass(frozen=True)
class Predictor:
    name: str
    column: Column
    values: Vector  # for categories, positions among the levels
    levels: Sequence[str]
    stands_for: Vector  # how many rows of the data each value represents

    def typical(self) -> float:
        """The mean, or the commonest level."""
        known = ~np.isnan(self.values)
        values, weights = self.values[known], self.stands_for[known]
        if self.levels and known.any():
            return float(np.bincount(values.astype(int), weights).argmax())
        return float(ratio(weights @ values, weights.sum()))

    def at(self, values: Vector) -> Column:
        """A column of this kind that holds these values."""
        if self.levels:
            return self.column[np.array([(self.values == value).argmax() for value in values])]
        return replace(self.column, values=values) if isinstance(self.column, Times) else values

    def describe(self, value: float) -> str:
        if self.levels:
            return self.levels[int(value)]
        if isinstance(self.column, Times) and not self.column.is_span:
            return self.column.label(round(value))
        return in_prose(value, 4)


def predictors_of(sample: Sample, with_offsets: bool = False) -> list[Predictor]:
    design = sample.fit.design
    variables = design.inputs if with_offsets else design.formula.predictors
    categorical = {
        child.name
        for variable in variables
        for node in variable.walk()
        if traits(node).makes_levels
        for child in node.children
        if isinstance(child, Name)
    }
    return [_predictor(sample, x, x in categorical) for x in design.recipe.columns_of(variables)]


def _predictor(sample: Sample, name: str, is_categorical: bool) -> Predictor:
    column = sample.chunk.columns[name]
    if not is_categorical and isinstance(column, np.ndarray | Times):
        return Predictor(name, column, numbers_in(column), (), sample.stands_for)
    factor = Operand(Name(name), column, sample.chunk, {}).factor()
    levels = LevelCounts.of(Name(name), factor).in_order()
    for variable in sample.fit.design.variables.values():  # the model's order, if it has one
        if variable.expression.names() == [name] and set(variable.levels) >= set(levels):
            levels = sorted(levels, key=variable.levels.index)
    codes = factor.codes_among(levels)
    return Predictor(name, column, np.where(codes < 0, np.nan, codes), levels, sample.stands_for)


def named_predictor(predictors: Sequence[Predictor], name: str, sample: Sample) -> Predictor:
    """By its column, or by a variable such as `log(x)` that is made from one column."""
    by_name = {predictor.name: predictor for predictor in predictors}
    made_from = {v.text: v.names()[0] for v in sample.fit.design.inputs if len(v.names()) == 1}
    if (found := by_name.get(name) or by_name.get(made_from.get(name, ""))) is None:
        raise LeastwiseError(
            f"The model has no predictor '{name}'. {suggestion(str(name), by_name)}"
        )
    return found


def grid_at(
    sample: Sample, predictors: Sequence[Predictor], settings: Mapping[str, Vector], size: int
) -> ReferenceGrid:
    """Predictors without a setting are held at typical values."""
    held = {p.name: p.at(np.array([p.typical()]))[np.zeros(size, np.intp)] for p in predictors}
    chosen = {p.name: p.at(settings[p.name]) for p in predictors if p.name in settings}
    return ReferenceGrid(sample.fit.design, size, held | chosen)
