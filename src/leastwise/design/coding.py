"""How the variables and terms of a formula are coded as model columns, by R's rules.

A *cell* of a term is one combination of the levels of its factors. Columns are numbered as in the
triangle, the R factor of `[1, X, y]`, where the constant is column 0.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from leastwise.design.contrasts import Contrast, contrast_matrix, contrast_names
from leastwise.formula.formula import Formula, Term
from leastwise.formula.indicators import has_reference, indicated_by
from leastwise.formula.syntax import Expression, is_call
from leastwise.support.arrays import Indices, Matrix
from leastwise.support.caching import cached_property

_FEW_COLUMNS = 4  # with no more columns than this, building them is quicker than summing by cell


@dataclass(frozen=True)
class Variable:
    """A predictor, with what the data showed of it: its levels, or the columns that it has."""

    expression: Expression
    suffixes: tuple[str, ...] = ("",)  # for a numeric variable, how each column's name ends
    levels: tuple[str, ...] = ()  # empty unless the variable is a factor
    contrast: Contrast = "treatment"

    @property
    def is_factor(self) -> bool:
        return bool(self.levels)

    @property
    def is_logical(self) -> bool:
        return self.levels == ("FALSE", "TRUE") and not self.prefix

    @property
    def prefix(self) -> str:
        """How the columns' names start under `i` or `sunab`, such as `year::`, and otherwise ""."""
        subject = indicated_by(self.expression)
        return f"{subject}::" if subject else ""

    @property
    def has_reference(self) -> bool:
        """Whether the formula itself says that the first level gets no column, in any term."""
        return has_reference(self.expression)


@dataclass(frozen=True)
class Part:
    """A variable as one term uses it."""

    variable: Variable
    all_levels: bool = False  # whether a factor has a dummy for every level, in place of contrasts
    # This says whether it is the x of `i(f, x)`, and so is named as in fixest.
    is_within_i: bool = field(default=False, compare=False)

    @cached_property
    def label(self) -> str:
        return self.variable.expression.text

    @property
    def width(self) -> int:
        """The number of columns that code the variable in this term."""
        levels = self.variable.levels
        if not levels:
            return len(self.variable.suffixes)
        return len(levels) if self.all_levels else len(levels) - 1

    def names(self, renamed: str | None = None) -> list[str]:
        """Return R's names for the columns, such as `sexmale`, or `Sex: male` if `renamed`."""
        variable = self.variable
        suffixes: Sequence[str] = variable.levels or variable.suffixes
        if variable.is_factor and not self.all_levels:
            suffixes = contrast_names(variable.contrast, variable.levels)
        if renamed is not None:
            return [f"{renamed}: {suffix}" if suffix else renamed for suffix in suffixes]
        if variable.prefix or not (self.is_within_i and variable.is_factor):
            return [(variable.prefix or self.label) + suffix for suffix in suffixes]
        if variable.is_logical and variable.contrast == "treatment":
            return [self.label]
        return [f"{self.label}::{suffix}" for suffix in suffixes]

    @property
    def has_fixed_coding(self) -> bool:
        """Whether a factor lacks its first level by the user's choice, and not by R's rule."""
        return self.variable.has_reference or (self.is_within_i and self.variable.is_logical)

    def coding(self) -> Matrix:
        """Return a factor's coding matrix, with a row for each level and a column for each name."""
        count = len(self.variable.levels)
        return np.eye(count) if self.all_levels else contrast_matrix(self.variable.contrast, count)


@dataclass(frozen=True)
class CodedTerm:
    """A term and its model columns.

    The columns are all products of one column from each part, with the first part varying fastest.
    """

    term: Term
    parts: tuple[Part, ...]
    start: int  # the number of the term's first column, where the constant is column 0
    width: int

    @property
    def columns(self) -> range:
        return range(self.start, self.start + self.width)

    def names(self, rename: Mapping[str, str] | None = None) -> list[str]:
        """Return the names of the term's columns, which by default are R's.

        `rename` maps variables, or single columns of them, to names for a reader. If it has any
        entries, the parts of an interaction are joined by " × " in place of ":".
        """
        slowest_first = self.parts[::-1]  # itertools.product varies its last argument fastest
        if rename:
            separator = " × "
            names_by_part = [
                [rename.get(name, name) for name in part.names(rename.get(part.label))]
                for part in slowest_first
            ]
        else:
            separator = ":"
            names_by_part = [part.names() for part in slowest_first]
        return [separator.join(reversed(names)) for names in itertools.product(*names_by_part)]

    @cached_property
    def factors(self) -> list[Part]:
        return [part for part in self.parts if part.variable.is_factor]

    @cached_property
    def numerics(self) -> list[Part]:
        return [part for part in self.parts if not part.variable.is_factor]

    @property
    def has_cohorts(self) -> bool:
        """Whether the term is a `sunab()` alone."""
        return len(self.parts) == 1 and is_call(self.parts[0].variable.expression, "sunab")

    @property
    def cell_count(self) -> int:
        return math.prod(len(part.variable.levels) for part in self.factors)

    @cached_property
    def is_grouped(self) -> bool:
        """Whether to work from the cell of each row, and never build the term's columns.

        That pays if the factors make more than a few columns, and the cells are not far more
        numerous than those columns: at most 8 times as many, and at most 2,000 more.
        """
        width = math.prod(part.width for part in self.factors)
        return width > _FEW_COLUMNS and self.cell_count <= min(8 * width, width + 2000)

    def cell_coding(self) -> Matrix:
        """Return the joint coding matrix of the term's factors, with a row for each cell."""
        return kronecker([part.coding() for part in self.factors])

    def by_cell(self, by_column: Matrix) -> Matrix:
        """Return `cell_coding() @ by_column`, without building a coding that is only dummies."""
        if self._dummy_cells is None:
            return self.cell_coding() @ by_column
        values = np.zeros((self.cell_count, by_column.shape[1]))
        values[self._dummy_cells] = by_column
        return values

    def by_column(self, by_cell: Matrix) -> Matrix:
        """Return `by_cell @ cell_coding()`, without building a coding that is only dummies."""
        if self._dummy_cells is None:
            return by_cell @ self.cell_coding()
        return by_cell[:, self._dummy_cells]

    def sparse_coding(self) -> Any:
        """Return `cell_coding()` as a sparse array, without building one that is only dummies."""
        from scipy.sparse import csc_array

        if self._dummy_cells is None:
            return csc_array(self.cell_coding())
        count = len(self._dummy_cells)
        entries = np.ones(count), (self._dummy_cells, np.arange(count))
        return csc_array(entries, (self.cell_count, count))

    @cached_property
    def _dummy_cells(self) -> Indices | None:
        """The cell that each column is the dummy of, or None if the columns are not dummies."""
        slowest_first = self.factors[::-1]
        if not all(x.all_levels or x.variable.contrast == "treatment" for x in slowest_first):
            return None
        cells = np.arange(self.cell_count).reshape([len(x.variable.levels) for x in slowest_first])
        return cells[tuple(slice(-x.width, None) for x in slowest_first)].ravel()

    def positions(self) -> Indices:
        """Return the numbers of the term's columns, arranged as a table.

        The table has a row for each product of the numeric parts' columns, and a column for each
        column of `cell_coding()`.
        """
        slowest_first = self.parts[::-1]
        columns = np.array(self.columns).reshape([part.width for part in slowest_first])
        axes = np.argsort([part.variable.is_factor for part in slowest_first], kind="stable")
        return columns.transpose(axes).reshape(math.prod(part.width for part in self.numerics), -1)


def kronecker(matrices: Sequence[Matrix]) -> Matrix:
    """Return the Kronecker product of one matrix for each part of a term.

    The first matrix varies fastest, as the first part does among the term's columns.
    """
    return reduce(lambda fast, slow: np.kron(slow, fast), matrices) if matrices else np.ones((1, 1))


def code_terms(formula: Formula, variables: Mapping[Expression, Variable]) -> list[CodedTerm]:
    """Return the formula's terms with their columns, coding each factor by R's rule.

    A factor gets contrasts if the rest of its term is empty or lies within an earlier term.
    Otherwise it gets a dummy for every level, as does the first factor if there is no intercept.
    The rule does not apply to a part that `has_fixed_coding`.
    """
    coded = []
    start = 1  # column 0 is the constant
    earlier: set[frozenset[str]] = {frozenset()}
    needs_constant = not formula.intercept
    for term in formula.terms:
        parts = []
        starts_with_i = is_call(term.variables[0], "i")
        for expression in term.variables:
            is_within_i = starts_with_i and not is_call(expression, "i")
            part = Part(variables[expression], is_within_i=is_within_i)
            if part.variable.is_factor and not part.has_fixed_coding:
                rest = term.members - {expression.text}
                has_margin = rest in earlier or any(rest <= other for other in earlier)
                part = replace(part, all_levels=needs_constant or not has_margin)
                needs_constant = False
            parts.append(part)
        width = math.prod(part.width for part in parts)
        coded.append(CodedTerm(term, tuple(parts), start, width))
        start += width
        earlier.add(term.members)
    return coded
