"""A formula that has seen the data. Encoding a chunk with it is a pure function."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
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
from leastwise.data.sources.times import Times, unwanted_zone
from leastwise.design.coding import CodedTerm, Variable, code_terms
from leastwise.design.factors import unseen_level
from leastwise.design.functions import names_read, traits
from leastwise.design.matrix import ModelMatrix
from leastwise.design.operand import Operand
from leastwise.design.recipe import ModelFrame, Recipe, complete_rows
from leastwise.design.statistics import UnlearnedError
from leastwise.formula.formula import Formula, parse_formula
from leastwise.formula.syntax import Chain, Expression, Name
from leastwise.support.arrays import Mask, Vector
from leastwise.support.errors import LeastwiseError, require_name, suggestion

INTERCEPT = "(Intercept)"


@dataclass(frozen=True)
class Design:
    recipe: Recipe
    variables: Mapping[Expression, Variable]
    kinds: Mapping[str, ColumnKind] = field(default_factory=dict)  # of the data's columns
    zones: Mapping[str, str] = field(default_factory=dict)  # of those that have one
    decimal: str | None = None  # the mark in the fit's files, and so in new ones that do not say
    percentages: tuple[str, ...] = ()  # the columns that those files wrote with a % sign

    @property
    def formula(self) -> Formula:
        return self.recipe.formula

    @cached_property
    def terms(self) -> list[CodedTerm]:
        return code_terms(self.formula, self.variables)

    @cached_property
    def width(self) -> int:
        """How many columns the terms have."""
        return sum(term.width for term in self.terms)

    @cached_property
    def column_names(self) -> list[str]:
        """By column of the triangle, so with the constant first even if the model lacks it."""
        return [INTERCEPT, *(name for term in self.terms for name in term.names())]

    @property
    def in_model(self) -> slice:
        """Which of `column_names` have coefficients. Absorbed effects hide the intercept."""
        return slice(int(bool(self.formula.absorbed) or not self.formula.intercept), self.width + 1)

    @property
    def names(self) -> list[str]:
        return self.column_names[self.in_model]

    @property
    def inputs(self) -> list[Expression]:
        """What a prediction needs, besides the levels of any absorbed effects."""
        return [*self.formula.predictors, *self.formula.offsets]

    def require_not_absorbed(self, columns: Iterable[str]) -> None:
        """Nothing can vary such a column, since its own effect is not among the coefficients."""
        for name in set(columns).intersection(self.absorbed_columns):
            raise LeastwiseError(
                f"The effect of {name} is absorbed. To estimate it, move it before the |."
            )

    @cached_property
    def absorbed_columns(self) -> list[str]:
        return self.recipe.columns_of(self.formula.absorbed_variables)

    @cached_property
    def time_units(self) -> dict[Expression, str]:
        """The times that numeric variables count in, as in `{as.Date(t): "days"}`."""
        units: dict[Expression, str] = {}
        waiting = [v for v in self.formula.predictors if not self.variables[v].is_factor]
        for node in waiting:  # the list grows
            kind = self.kinds.get(node.name) if isinstance(node, Name) else None
            if traits(node).counts_days and node.names():
                units[node] = "days"
            elif kind in ("days", "seconds", "span"):
                units[node] = "days" if kind == "days" else "seconds"
            elif not _changes_unit(node):
                waiting += node.children
        return units

    def factor(self, name: str) -> Variable:
        """A factor by its label, or by the one column that it is made from."""
        return find_factor([self.variables[v] for v in self.formula.predictors], name)

    def is_matrix(self, variable: Expression) -> bool:
        """Whether each of its several columns is made from another of the data's."""
        width = len(self.variables[variable].suffixes)
        return (
            1 < width == len(self.recipe.columns_of([variable])) and not traits(variable).is_curve
        )

    def term(self, label: str) -> CodedTerm | None:
        """By its label, however that is spaced or ordered."""
        try:
            wanted = parse_formula(f"~ {label}").terms
        except LeastwiseError:
            return None
        is_one = len(wanted) == 1 and sorted(label.replace(" ", "")) == sorted(
            wanted[0].label.replace(" ", "")
        )
        return next((term for term in self.terms if is_one and term.term == wanted[0]), None)

    def for_formula(self, formula: Formula) -> "Design":
        """The design of another formula over the same variables, held to the same rows."""
        own = {
            *formula.predictors,
            formula.response,
            *formula.offsets,
            self.recipe.weights,
            *formula.absorbed_variables,
            *self.recipe.other_responses,
        }
        others = tuple(variable for variable in self.recipe.variables if variable not in own)
        recipe = replace(self.recipe, formula=formula, also_complete=others)
        # The levels of a dropped factor could name people, and must not reach a pickle.
        variables = {v: self.variables[v] for v in formula.predictors if v in self.variables}
        return replace(self, recipe=recipe, variables=variables)

    def encode(self, chunk: Chunk, assume_finite: bool = False) -> ModelMatrix:
        """The rows of a chunk that the fit uses."""
        return self.with_response(self.recipe.frame(self.in_fitted_units(chunk), assume_finite))

    def with_response(self, frame: ModelFrame) -> ModelMatrix:
        """The matrix of a frame that holds the response and any weights too."""
        response, weights = self.formula.response, self.recipe.weights
        y = frame.variables[response].vector() if response else None
        return self.matrix_of(
            frame, y, checked_weights(frame.variables[weights]) if weights else None
        )

    def in_subset(self, chunk: Chunk) -> Mask:
        """Whether the subset chooses each row."""
        chosen, _ = self.recipe.chosen(self.in_fitted_units(chunk))
        return np.isin(chunk.offsets(), chosen.offsets())

    def new_frame(self, chunk: Chunk, also: Sequence[Expression] = ()) -> ModelFrame:
        """The rows of new data for which there can be a prediction."""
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
        """A chunk of no rows, with each column of the kind that it had in the fit."""
        columns = {x: empty_column(kind, self.zones.get(x)) for x, kind in self.kinds.items()}
        return Chunk(columns, 0)

    def text_levels(self) -> dict[str, set[str]]:
        """For each column of text or categories, the levels of the variables that read it."""
        variables = self.variables.values()
        return {
            name: {x for v in variables if name in v.expression.names() for x in v.levels}
            for name, kind in self.kinds.items()
            if kind in ("text", "categories")
        }

    def require_same_kinds(self, chunk: Chunk) -> None:
        """Dates and numbers could pass for each other, and give a wrong prediction."""
        for name, column in chunk.columns.items():
            kinds = {self.kinds.get(name), kind_of(column)}
            is_mixed = kinds & {"numbers", "float64", "span"} and kinds & {"days", "seconds"}
            if is_mixed and not is_missing(column).all():
                then = "numbers" if kind_of(column) in ("days", "seconds") else "dates"
                raise LeastwiseError(f"{name} held {then} in the fit, and must in new data too.")
            had_no_zone = self.kinds.get(name) == "seconds" and name not in self.zones
            if had_no_zone and getattr(column, "zone", None) not in (None, "UTC"):
                raise unwanted_zone(name)

    def matrix_of(
        self, frame: ModelFrame, response: Vector | None = None, weights: Vector | None = None
    ) -> ModelMatrix:
        predictors = self.formula.predictors
        values = {v.text: encoded(self.variables[v], frame.variables[v]) for v in predictors}
        offsets = [frame.variables[offset].vector() for offset in self.formula.offsets]
        offset = np.sum(offsets, axis=0) if offsets else None
        return ModelMatrix(
            self.terms, frame.chunk, values, offset, response, weights, frame.incomplete
        )

    def in_fitted_units(self, chunk: Chunk) -> Chunk:
        """Times go on the fit's clock, so that days are never read as seconds."""
        converted, learned = dict[str, Column](), self.recipe.learned
        for name, column in chunk.columns.items():
            if (kind := self.kinds.get(name)) == "days" or kind == "seconds":
                clock = Times(np.empty(0), kind, self.zones.get(name))
                converted[name] = Operand(Name(name), column, chunk, learned).times(clock)
            elif kind == "float64" and kind_of(column) in ("numbers", "span"):
                converted[name] = numbers_in(column)
        return replace(chunk, columns={**chunk.columns, **converted}) if converted else chunk


def _changes_unit(node: Expression) -> bool:
    """As `t / 3600`, `t > "2024-01-31"` and `scale(t)` do."""
    return (
        traits(node).is_basis
        or traits(node).reads_calendar
        or (isinstance(node, Chain) and node.operators[0] not in ("+", "-"))
    )


def encoded(variable: Variable, x: Operand) -> NDArray[Any]:
    if not variable.is_factor:
        numbers = x.numbers()
        return numbers if numbers.ndim == 2 else numbers[None]
    values: Factor = x.factor()
    codes = values.codes_among(variable.levels)
    if codes.min(initial=0) < 0:
        raise unseen_level(x, int(codes.argmin()), variable.levels)
    return codes


def checked_weights(x: Operand) -> Vector:
    weights = x.vector()
    if weights.min(initial=0) < 0:
        row = int((weights < 0).argmax())
        raise LeastwiseError(
            f"Weights cannot be negative, but {x.expression} is {weights[row]:g} in "
            f"{x.chunk.name_row(row)}."
        )
    return weights


def find_factor(variables: Sequence[Variable], name: str) -> Variable:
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
