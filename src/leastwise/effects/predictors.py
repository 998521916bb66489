"""The data's own columns behind a model's variables, as a sample shows them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.columns import Column, Factor, label_of, numbers_in
from leastwise.data.sources.times import Times
from leastwise.design.functions import names_read, taken_for_levels, traits
from leastwise.design.levels import LevelCounts
from leastwise.design.operand import Operand
from leastwise.effects.grid import ReferenceGrid
from leastwise.effects.settings import without_midnight
from leastwise.fitting.margins import CompletedModel
from leastwise.fitting.sample import Sample
from leastwise.formula.syntax import Call, Chain, Expression, Group, Name
from leastwise.support.arrays import Vector
from leastwise.support.display.number_formats import in_prose
from leastwise.support.distributions import ratio
from leastwise.support.errors import LeastwiseError, require_name, suggestion

_LOGARITHMS = ("log", "logb", "log2", "log10")


@dataclass(frozen=True)
class Predictor:
    """One column of the data in the sampled rows, as numbers that a plot or a report can use."""

    name: str
    column: Column
    values: Vector  # the column as numbers or, for categories, as positions among the levels
    levels: Sequence[str]  # empty for a numeric column
    stands_for: Vector  # how many rows of the data each value represents
    is_logged: bool = False  # whether the model uses nothing but its logarithm

    @property
    def clock(self) -> Times | None:
        """The column if it holds dates or instants that are used as numbers, and else None."""
        column = self.column
        return column if isinstance(column, Times) and not (column.is_span or self.levels) else None

    @property
    def level_names(self) -> list[str]:
        """The levels as a reader should see them. If all are at midnight, only the dates remain."""
        are_dates = all(without_midnight(level) != level for level in self.levels)
        return list(map(without_midnight, self.levels) if are_dates else self.levels)

    def typical(self) -> float:
        """The mean, or the commonest level."""
        known = ~np.isnan(self.values)
        values, weights = self.values[known], self.stands_for[known]
        if self.levels and known.any():
            return float(np.bincount(values.astype(int), weights).argmax())
        return float(ratio(weights @ values, weights.sum()))

    def with_two_values_as_levels(self) -> "Predictor":
        """The predictor as categories if it is a number with just two values, such as 0 and 1."""
        if (
            self.levels
            or not isinstance(self.column, np.ndarray)
            or not has_two_values(self.values)
        ):
            return self
        low, high = float(self.values.min()), float(self.values.max())
        codes = np.where(self.values == high, 1.0, 0.0)
        return replace(self, values=codes, levels=[label_of(low), label_of(high)], is_logged=False)

    def low_to_high(self) -> list[float]:
        """The distinct values at the 10th, 50th and 90th percentiles."""
        found = np.nanquantile(self.values, [0.1, 0.5, 0.9], method="nearest")
        return list(map(float, np.unique(found)))

    def at(self, values: Vector) -> Column:
        """A column of the data's own kind with these numbers, or the levels at these positions."""
        if self.levels:
            distinct, places = np.unique(values, return_inverse=True)
            examples = np.array([(self.values == value).argmax() for value in distinct], np.intp)
            return self.column[examples[places]]
        return replace(self.column, values=values) if isinstance(self.column, Times) else values

    def describe(self, value: float) -> str:
        """One of the `values` as text: a level, a date, or a number to four digits."""
        if self.levels:
            return self.level_names[int(value)]
        if self.clock:
            return without_midnight(self.clock.label(round(value)))
        return in_prose(value, 4)


def has_two_values(values: Vector) -> bool:
    low, high = values.min(), values.max()
    return bool(low < high and ((values == low) | (values == high)).all())


def predictors_of(sample: Sample, with_offsets: bool = False) -> list[Predictor]:
    """A `Predictor` for each column of the data that the terms read, and optionally the offsets."""
    design = sample.fit.design
    variables = design.inputs if with_offsets else design.formula.predictors
    categorical = {x.name for x in taken_for_levels(variables)}
    names = design.recipe.columns_of(variables)
    return [_predictor(sample, x, x in categorical, design.inputs) for x in names]


def random_slope_predictors(sample: Sample) -> list[Predictor]:
    """A `Predictor` for each column of the data that only the random slopes read."""
    design = sample.fit.design
    slopes, fixed = design.formula.random_slopes, design.recipe.columns_of(design.inputs)
    categorical = {x.name for x in taken_for_levels(slopes)}
    names = [x for x in design.recipe.columns_of(slopes) if x not in fixed]
    return [_predictor(sample, x, x in categorical, slopes) for x in names]


def response_of(sample: Sample, column: str | None) -> Predictor:
    """The response as it was fitted or, if `column` is given, that column of the data behind it."""
    response = sample.fit.design.formula.response
    values = sample.matrix.response
    assert response is not None and values is not None
    if isinstance(response, Name) and isinstance(sample.chunk.columns.get(response.name), Times):
        column = response.name
    if column is None:
        return Predictor(str(response), values, values, (), sample.stands_for)
    return _numeric(sample, column, [response])


def _predictor(
    sample: Sample, name: str, is_categorical: bool, variables: Sequence[Expression]
) -> Predictor:
    """The `Predictor` for a column that some of the `variables` read.

    `is_categorical` says that the formula makes it a factor.
    """
    design = sample.fit.design
    column = sample.chunk.columns[name]
    user, *other_users = (v for v in variables if name in design.recipe.columns_of([v]))
    coded = design.variables.get(user)
    is_dated = any(traits(node).reads_calendar for node in user.walk()) and user.names() == [name]
    if coded and coded.is_factor and is_dated and not other_users:
        # A date that enters only as a factor, such as the day of the week, takes its levels.
        codes = sample.matrix.variables[user.text].astype(float)
        return Predictor(name, column, codes, coded.levels, sample.stands_for)
    if not is_categorical and isinstance(column, np.ndarray | Times):
        return _numeric(sample, name, variables)
    levels = level_counts(name, sample.chunk).in_order()
    for variable in design.variables.values():  # the levels follow the model's order, if it has one
        if names_read(variable.expression) == [name] and set(variable.levels) >= set(levels):
            levels = sorted(levels, key=variable.levels.index)
    return as_factor(name, sample.chunk, levels, sample.stands_for)


def _numeric(sample: Sample, name: str, uses: Sequence[Expression]) -> Predictor:
    """The `Predictor` for a numeric column that the model reads in the expressions `uses`."""
    column = sample.chunk.columns[name]
    is_logged = all(_only_logs(use, name) for use in uses)
    return Predictor(name, column, numbers_in(column), (), sample.stands_for, is_logged)


def _only_logs(node: Expression, name: str, is_in_log: bool = False) -> bool:
    """Whether the column enters only through its logarithm, as in log(x)^2 or log(x / n)."""
    match node:
        case Name():
            return is_in_log or node.name != name
        case Call() if node.function in _LOGARITHMS:
            logged = 1  # how many of the children, from the first, are inside a logarithm
        case Group():
            logged = 1 if is_in_log else 0
        case Chain() if set(node.operators) <= {"*", "/"}:
            logged = len(node.children) if is_in_log else 0
        case _:
            logged = 0
    return all(_only_logs(child, name, i < logged) for i, child in enumerate(node.children))


def level_counts(name: str, chunk: Chunk) -> LevelCounts:
    return LevelCounts.of(Name(name), _factor(name, chunk))


def as_factor(name: str, chunk: Chunk, levels: Sequence[str], stands_for: Vector) -> Predictor:
    """A column as a categorical `Predictor` with these levels. Any other value becomes NaN."""
    codes = _factor(name, chunk).codes_among(levels)
    values = np.where(codes < 0, np.nan, codes)
    return Predictor(name, chunk.columns[name], values, levels, stands_for)


def _factor(name: str, chunk: Chunk) -> Factor:
    return Operand(Name(name), chunk.columns[name], chunk, {}).factor()


def named_predictor(
    predictors: Sequence[Predictor], name: str, sample: Sample, argument: str
) -> Predictor:
    """The predictor that the user names by its column, or by a variable such as `log(x)`.

    A column of a matrix may also go by its coefficient's name. `argument` names the option, for an
    error message.
    """
    require_name(argument, name)
    design = sample.fit.design
    by_name = {predictor.name: predictor for predictor in predictors}
    made_from = {v.text: names_read(v)[0] for v in design.inputs if len(names_read(v)) == 1}
    for term in design.terms:
        if len(term.term) == 1 and design.is_matrix(term.term.variables[0]):
            columns = design.recipe.columns_of(term.term.variables)
            made_from |= dict(zip(term.names(), columns, strict=True))
    found = by_name.get(name) or by_name.get(made_from.get(name, ""))
    if found is None:
        raise LeastwiseError(
            f"The model has no predictor '{name}'. {suggestion(str(name), by_name)}"
        )
    return found


def grid_at(
    sample: Sample, predictors: Sequence[Predictor], settings: Mapping[str, Vector], size: int
) -> ReferenceGrid:
    """A reference grid of `size` cells, in which `settings` gives the values of some predictors.

    The other predictors are held at their mean or their commonest level.
    """
    held = {p.name: p.at(np.array([p.typical()]))[np.zeros(size, np.intp)] for p in predictors}
    chosen = {p.name: p.at(settings[p.name]) for p in predictors if p.name in settings}
    return ReferenceGrid(CompletedModel(sample.data), size, held | chosen)
