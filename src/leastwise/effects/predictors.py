"""The data's own columns behind a model's variables, and predictions along one of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Matrix, Vector
from leastwise.design.levels import LevelCounts
from leastwise.design.operand import Operand
from leastwise.diagnostics.cases import Cases
from leastwise.display.numbers import in_prose
from leastwise.effects.prediction import Predictions
from leastwise.errors import LeastwiseError, suggestion
from leastwise.formula.syntax import Call, Name
from leastwise.sources.chunk import Chunk
from leastwise.sources.columns import Column, Factor, Times, numbers_in

_DECLARES_FACTOR = ("factor", "as.factor", "ordered", "interaction", "as.character", "relevel")


@dataclass(frozen=True)
class Predictor:
    name: str
    column: Column
    values: Vector  # for categories, positions among the levels
    levels: Sequence[str] = ()

    @classmethod
    def of(cls, name: str, chunk: Chunk, is_categorical: bool = False) -> "Predictor":
        column = chunk.columns[name]
        if not is_categorical and isinstance(column, np.ndarray | Times):
            return cls(name, column, numbers_in(column))
        factor = Operand(Name(name), column, chunk, {}).factor()
        levels = LevelCounts.of(Name(name), factor).in_order()
        codes = factor.codes_among(levels)
        return cls(name, column, np.where(codes < 0, np.nan, codes), levels)

    def typical(self) -> float:
        """The mean, or the commonest level."""
        known = self.values[~np.isnan(self.values)]
        if not len(known):
            return np.nan
        return float(np.bincount(known.astype(int)).argmax() if self.levels else known.mean())

    def at(self, values: Vector) -> Column:
        """A column of this kind that holds these values."""
        if self.levels:
            return self.column[np.array([(self.values == value).argmax() for value in values])]
        return replace(self.column, values=values) if isinstance(self.column, Times) else values

    def describe(self, value: float) -> str:
        if self.levels:
            return self.levels[int(value)]
        return (
            self.column.label(round(value))
            if isinstance(self.column, Times)
            else in_prose(value, 4)
        )


def predictors_of(cases: Cases, with_offsets: bool = False) -> list[Predictor]:
    design = cases.estimate.design
    variables = design.inputs if with_offsets else design.formula.predictors
    categorical = {
        child.name
        for variable in variables
        for node in variable.walk()
        if isinstance(node, Call) and node.function in _DECLARES_FACTOR
        for child in node.children
        if isinstance(child, Name)
    }
    return [
        _in_model_order(Predictor.of(name, cases.chunk, name in categorical), cases)
        for name in design.recipe.columns_of(variables)
    ]


def _in_model_order(predictor: Predictor, cases: Cases) -> Predictor:
    """With the levels ordered as the model orders them, if it has the same ones."""
    for variable in cases.estimate.design.variables.values():
        if (
            predictor.levels
            and variable.expression.names() == [predictor.name]
            and set(variable.levels) == set(predictor.levels)
        ):
            codes = np.nan_to_num(predictor.values, nan=-1).astype(np.intp)
            order = Factor(codes, predictor.levels).mapped(
                [variable.levels.index(level) for level in predictor.levels]
            )
            return replace(predictor, values=order, levels=variable.levels)
    return predictor


def named_predictor(predictors: Sequence[Predictor], name: str, cases: Cases) -> Predictor:
    """By its column, or by a variable such as `log(x)` that is made from one column."""
    by_name = {predictor.name: predictor for predictor in predictors}
    made_from = {v.text: v.names()[0] for v in cases.estimate.design.inputs if len(v.names()) == 1}
    if (found := by_name.get(name) or by_name.get(made_from.get(name, ""))) is None:
        raise LeastwiseError(
            f"The model has no predictor '{name}'. {suggestion(str(name), by_name)}"
        )
    return found


def predict_at(
    predictions: Predictions,
    predictors: Sequence[Predictor],
    settings: Mapping[str, Vector],
    size: int,
) -> Matrix:
    """Predictors without a setting are held at typical values. NaN where there is no answer."""
    design = predictions.covariance.estimate.design
    columns = {
        p.name: p.at(settings[p.name])
        if p.name in settings
        else p.at(np.array([p.typical()]))[np.zeros(size, np.intp)]
        for p in predictors
    }
    frame = design.new_frame(Chunk(columns, size))
    values = np.full((len(predictions.columns), size), np.nan)
    values[:, frame.chunk.offsets()] = predictions.at(design.rows_of(frame))
    return values
