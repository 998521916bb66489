"""The design of a model: a formula together with everything that it learned from the data."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.columns import (
    Column,
    ColumnKind,
    Factor,
    empty_column,
    is_missing,
    kind_of,
    numbers_in,
)
from leastwise.data.sources.spelling import looks_numeric
from leastwise.data.sources.times import Times, unwanted_zone
from leastwise.design.coding import CodedTerm, Variable, code_terms
from leastwise.design.factors import unseen_level
from leastwise.design.functions import names_read, traits
from leastwise.design.matrix import ModelMatrix
from leastwise.design.operand import Operand
from leastwise.design.outcomes import TRIALS, proportions_and_trials
from leastwise.design.recipe import ModelFrame, Recipe, complete_rows
from leastwise.design.statistics import UnlearnedError
from leastwise.formula.formula import Formula, parse_formula
from leastwise.formula.parser import parse_sides
from leastwise.formula.syntax import Chain, Expression, Name, is_call
from leastwise.support.arrays import Mask, Vector
from leastwise.support.caching import cached_property
from leastwise.support.errors import LeastwiseError, require_name, suggestion

INTERCEPT = "(Intercept)"


@dataclass(frozen=True)
class Design:
    """A formula with its levels, contrasts and frozen statistics.

    Encoding a chunk with a design is a pure function, so every chunk, and any new data, gets the
    same model columns. Those are numbered as in the triangle, the R factor of `[1, X, y]`.
    """

    recipe: Recipe
    variables: Mapping[Expression, Variable]
    kinds: Mapping[str, ColumnKind] = field(default_factory=dict)  # by column of the data
    zones: Mapping[str, str] = field(default_factory=dict)  # the time zones of such columns
    decimal: str | None = None  # the decimal mark of the fit's files, and the default for new ones
    percentages: tuple[str, ...] = ()  # the columns that those files wrote with a % sign
    response_levels: tuple[str, ...] = ()  # if the response is a factor, its levels for 0 and 1

    @property
    def formula(self) -> Formula:
        return self.recipe.formula

    @cached_property
    def terms(self) -> list[CodedTerm]:
        return code_terms(self.formula, self.variables)

    @cached_property
    def width(self) -> int:
        """The number of columns that the terms have, which excludes the constant."""
        return sum(term.width for term in self.terms)

    @cached_property
    def column_names(self) -> list[str]:
        """The name of every model column, with the constant first even if the model lacks it."""
        return [INTERCEPT, *(name for term in self.terms for name in term.names())]

    @property
    def in_model(self) -> slice:
        """The slice of `column_names` that has coefficients.

        It omits the constant if there is no intercept, or if absorbed effects take its place.
        """
        shows_intercept = self.formula.intercept and not self.formula.absorbed
        return slice(0 if shows_intercept else 1, self.width + 1)

    @property
    def names(self) -> list[str]:
        """The names of the coefficients."""
        return self.column_names[self.in_model]

    @property
    def inputs(self) -> list[Expression]:
        """The variables that a prediction needs, besides those of any absorbed effects."""
        return [*self.formula.predictors, *self.formula.offsets]

    def require_not_absorbed(self, columns: Iterable[str]) -> None:
        """Refuse to vary any absorbed column, since its effect is not among the coefficients."""
        if absorbed := set(columns).intersection(self.absorbed_columns):
            name = next(iter(absorbed))
            raise LeastwiseError(
                f"The effect of {name} is absorbed. To estimate it, move it before the |."
            )

    @cached_property
    def absorbed_columns(self) -> list[str]:
        return self.recipe.columns_of(self.formula.absorbed_variables)

    @cached_property
    def time_units(self) -> dict[Expression, str]:
        """The unit of each time in the numeric predictors, as in `{as.Date(t): "days"}`.

        A time is left out if the formula changes its unit, as `t / 3600` does.
        """
        units: dict[Expression, str] = {}
        waiting = [v for v in self.formula.predictors if not self.variables[v].is_factor]
        for node in waiting:  # children are appended, so this walks the trees breadth first
            kind = self.kinds.get(node.name) if isinstance(node, Name) else None
            if traits(node).counts_days and node.names():
                units[node] = "days"
            elif kind in ("days", "seconds", "span"):
                units[node] = "days" if kind == "days" else "seconds"
            elif not _changes_unit(node):
                waiting += node.children
        return units

    def factor(self, name: str) -> Variable:
        """Return the factor with this label, or the one that is made from this column alone."""
        return find_factor([self.variables[v] for v in self.formula.predictors], name)

    def is_matrix(self, variable: Expression) -> bool:
        """Whether the variable binds several columns of the data side by side, as `cbind` does.

        A polynomial or a spline also has several columns, but is not a matrix in this sense.
        """
        width = len(self.variables[variable].suffixes)
        if width <= 1 or traits(variable).is_curve:
            return False
        return width == len(self.recipe.columns_of([variable]))

    def term(self, label: str) -> CodedTerm | None:
        """Return the term with this label, however it is spaced or ordered, or else None."""
        try:
            parsed = parse_formula(f"~ {label}").terms
        except LeastwiseError:
            return None
        if len(parsed) != 1:
            return None
        (wanted,) = parsed
        # Text such as `x - 1` also expands to one term, but is not that term's label.
        is_respelled = sorted(label.replace(" ", "")) == sorted(wanted.label.replace(" ", ""))
        if not (is_respelled or is_call(parse_sides(f"~ {label}")[1], "i")):
            return None
        return next((term for term in self.terms if term.term == wanted), None)

    def for_formula(self, formula: Formula) -> "Design":
        """Return the design of another formula over the same variables and the same rows.

        A variable that the new formula drops must still be present for a row to be used.
        """
        own = {
            *formula.coded_variables,
            formula.response,
            *formula.offsets,
            self.recipe.weights,
            self.recipe.unit,
            self.recipe.time,
            *formula.grouping_variables,
            *self.recipe.other_responses,
        }
        others = tuple(variable for variable in self.recipe.variables if variable not in own)
        recipe = replace(self.recipe, formula=formula, also_complete=others)
        # The levels of a dropped factor could name people, and must not reach a pickle.
        variables = {v: self.variables[v] for v in formula.coded_variables if v in self.variables}
        return replace(self, recipe=recipe, variables=variables)

    def encode(self, chunk: Chunk, assume_finite: bool = False) -> ModelMatrix:
        """Return the model matrix of those rows of a chunk that the fit uses.

        `assume_finite` skips the search for NaN and infinity in the plain numeric predictors. The
        caller must then notice such values in its result.
        """
        return self.with_response(self.recipe.frame(self.in_fitted_units(chunk), assume_finite))

    def with_response(self, frame: ModelFrame) -> ModelMatrix:
        """Return the model matrix of a frame, including its response and any weights."""
        response = weights = trials = None
        if self.recipe.weights:
            weights = checked_weights(frame.variables[self.recipe.weights])
        if self.formula.response:
            response, trials = self.observed(frame.variables[self.formula.response])
        if trials is None:
            return self.matrix_of(frame, response, weights)
        matrix = self.matrix_of(frame, response, trials if weights is None else trials * weights)
        return replace(matrix, variables={**matrix.variables, TRIALS: trials})

    def observed(self, response: Operand) -> tuple[Vector, Vector | None]:
        """Return the response as numbers and, if it is a share of successes, the trials."""
        if self.response_levels:
            variable = Variable(response.expression, levels=self.response_levels)
            return encoded(variable, response).astype(float), None
        if self.formula.has_bound_response:
            return proportions_and_trials(response)
        try:
            return response.vector(), None
        except LeastwiseError as error:
            levels = response.value.levels if isinstance(response.value, Factor) else ()
            if len(levels) != 2 or any(map(looks_numeric, levels)):
                raise
            raise LeastwiseError(
                f'{error} For a response with two outcomes, use lw.glm with family="binomial".'
            ) from None

    def in_subset(self, chunk: Chunk) -> Mask:
        """Return a mask of the rows that the subset chooses."""
        chosen, _ = self.recipe.chosen(self.in_fitted_units(chunk))
        return np.isin(chunk.offsets(), chosen.offsets())

    def new_frame(self, chunk: Chunk, also: Sequence[Expression] = ()) -> ModelFrame:
        """Return the rows of new data that are complete in the `inputs`, and in `also`."""
        try:
            return complete_rows(
                [*self.inputs, *also], self.in_fitted_units(chunk), self.recipe.learned
            )
        except UnlearnedError as error:
            variable = error.statistics[0].variable
            raise LeastwiseError(
                f"{variable} is not the kind of column that it was in the fit."
            ) from None

    def schema(self) -> Chunk:
        """Return a chunk of no rows, with each column of the kind that it had in the fit."""
        columns = {x: empty_column(kind, self.zones.get(x)) for x, kind in self.kinds.items()}
        return Chunk(columns, 0)

    def text_levels(self) -> dict[str, set[str]]:
        """Return, for each column of text or categories, the levels of the factors that use it."""
        variables = list(self.variables.values())
        if self.formula.response:
            variables.append(Variable(self.formula.response, levels=self.response_levels))
        return {
            name: {x for v in variables if name in v.expression.names() for x in v.levels}
            for name, kind in self.kinds.items()
            if kind in ("text", "categories")
        }

    def require_same_kinds(self, chunk: Chunk) -> None:
        """Refuse new data that has dates where the fit had numbers, or the reverse.

        Either could be read as the other, and give a wrong prediction. Times with a zone other
        than UTC are refused too, if the fit's times had none.
        """
        for name, column in chunk.columns.items():
            kinds = {self.kinds.get(name), kind_of(column)}
            is_mixed = kinds & {"numbers", "float64", "span"} and kinds & {"days", "seconds"}
            if is_mixed and not is_missing(column).all():
                before = "numbers" if kind_of(column) in ("days", "seconds") else "dates"
                raise LeastwiseError(f"{name} held {before} in the fit, and must in new data too.")
            had_no_zone = self.kinds.get(name) == "seconds" and name not in self.zones
            if had_no_zone and getattr(column, "zone", None) not in (None, "UTC"):
                raise unwanted_zone(name)

    def matrix_of(
        self, frame: ModelFrame, response: Vector | None = None, weights: Vector | None = None
    ) -> ModelMatrix:
        """Return the model matrix of a frame's predictors and offsets, with what else is given."""
        predictors = self.formula.predictors
        values = {v.text: encoded(self.variables[v], frame.variables[v]) for v in predictors}
        offsets = [frame.variables[offset].vector() for offset in self.formula.offsets]
        offset = np.sum(offsets, axis=0) if offsets else None
        return ModelMatrix(
            self.terms, frame.chunk, values, offset, response, weights, frame.incomplete
        )

    def in_fitted_units(self, chunk: Chunk) -> Chunk:
        """Return the chunk with its times in the fit's unit and zone.

        Days are then never read as seconds. The kind "float64" comes from a model in the first
        saved format, which widened all numbers to that type, and so its new data is widened too.
        """
        converted: dict[str, Column] = {}
        learned = self.recipe.learned
        for name, column in chunk.columns.items():
            kind = self.kinds.get(name)
            if kind == "days" or kind == "seconds":
                clock = Times(np.empty(0), kind, self.zones.get(name))
                converted[name] = Operand(Name(name), column, chunk, learned).times(clock)
            elif kind == "float64" and kind_of(column) in ("numbers", "span"):
                converted[name] = numbers_in(column)
        return replace(chunk, columns={**chunk.columns, **converted}) if converted else chunk


def _changes_unit(node: Expression) -> bool:
    """Whether a node's value loses the unit of a time in it, as `t / 3600` and `scale(t)` do."""
    return (
        traits(node).is_basis
        or traits(node).reads_calendar
        or (isinstance(node, Chain) and node.operators[0] not in ("+", "-"))
    )


def encoded(variable: Variable, x: Operand) -> NDArray[Any]:
    """Return a numeric variable's columns, one in each row, or a factor's codes.

    A code is a position among the fit's levels. A level that the fit did not see is refused.
    """
    if not variable.is_factor:
        numbers = x.numbers()
        return numbers if numbers.ndim == 2 else numbers[None]
    values: Factor = x.factor()
    codes = values.codes_among(variable.levels)
    if codes.min(initial=0) < 0:
        raise unseen_level(x, int(codes.argmin()), variable.levels)
    return codes


def checked_weights(x: Operand) -> Vector:
    """Return the weights as a vector, refusing any that is negative."""
    weights = x.vector()
    if weights.min(initial=0) < 0:
        row = int((weights < 0).argmax())
        raise LeastwiseError(
            f"Weights cannot be negative, but {x.expression} is {weights[row]:g} in "
            f"{x.chunk.name_row(row)}."
        )
    return weights


def find_factor(variables: Sequence[Variable], name: str) -> Variable:
    """Return the factor whose label is `name`, or the only one made from that column alone."""
    factors = {v.expression.text: v for v in variables if v.is_factor}
    require_name("A factor", name)
    if name in factors:
        return factors[name]
    made_from = [v for v in factors.values() if names_read(v.expression) == [name]]
    if len(made_from) == 1:
        return made_from[0]
    if any(v.expression == Name(name) for v in variables):
        raise LeastwiseError(
            f"{name} is numeric in this model. To make it a factor, write factor({name})."
        )
    raise LeastwiseError(f"The model has no factor '{name}'. {suggestion(name, factors)}")
