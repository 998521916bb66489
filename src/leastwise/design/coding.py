"""Variables and terms after they have seen the data: their columns, by R's rules."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from leastwise.design.contrasts import Contrast, contrast_matrix, contrast_names
from leastwise.formula.formula import Formula, Term
from leastwise.formula.syntax import Expression
from leastwise.support.arrays import Indices, Matrix

_FEW_COLUMNS = 4  # up to here, writing out a factor's columns is quicker than group sums


@dataclass(frozen=True)
class Variable:
    expression: Expression
    suffixes: tuple[str, ...] = ("",)  # of a numeric variable's columns
    levels: tuple[str, ...] = ()  # of a factor
    contrast: Contrast = "treatment"

    @property
    def is_factor(self) -> bool:
        return bool(self.levels)


@dataclass(frozen=True)
class Part:
    """A variable as one term uses it."""

    variable: Variable
    all_levels: bool = False  # a column for every level, in place of contrasts

    @cached_property
    def label(self) -> str:
        return self.variable.expression.text

    @property
    def width(self) -> int:
        levels = self.variable.levels
        return len(levels) - (not self.all_levels) if levels else len(self.variable.suffixes)

    def names(self, renamed: str | None = None) -> list[str]:
        variable = self.variable
        suffixes: Sequence[str] = variable.levels or variable.suffixes
        if variable.is_factor and not self.all_levels:
            suffixes = contrast_names(variable.contrast, variable.levels)
        if renamed is not None:
            return [f"{renamed}: {suffix}" if suffix else renamed for suffix in suffixes]
        return [self.label + suffix for suffix in suffixes]

    def coding(self) -> Matrix:
        """A factor's columns, with a row for each level."""
        count = len(self.variable.levels)
        return np.eye(count) if self.all_levels else contrast_matrix(self.variable.contrast, count)


@dataclass(frozen=True)
class CodedTerm:
    """A term's columns are all products of its parts' columns, the first part varying fastest."""

    term: Term
    parts: tuple[Part, ...]
    start: int  # in the triangle, where the constant is column 0
    width: int

    @property
    def columns(self) -> range:
        return range(self.start, self.start + self.width)

    def names(self, rename: Mapping[str, str] | None = None) -> list[str]:
        """R's or, with new names for some variables, a reader's."""
        new = rename or {}
        each = (
            [new.get(x, x) for x in p.names(new.get(p.label))] if new else p.names()
            for p in reversed(self.parts)
        )
        combinations, joint = itertools.product(*each), " × " if new else ":"
        return [joint.join(reversed(combination)) for combination in combinations]

    @cached_property
    def factors(self) -> list[Part]:
        return [part for part in self.parts if part.variable.is_factor]

    @cached_property
    def numerics(self) -> list[Part]:
        return [part for part in self.parts if not part.variable.is_factor]

    @property
    def cell_count(self) -> int:
        return math.prod(len(part.variable.levels) for part in self.factors)

    @cached_property
    def is_grouped(self) -> bool:
        """Whether to work with the cell of each row, and never build the columns."""
        width = math.prod(part.width for part in self.factors)
        return width > _FEW_COLUMNS and self.cell_count <= min(8 * width, width + 2000)

    def cell_coding(self) -> Matrix:
        """The factors' columns, with a row for each combination of levels."""
        return kronecker([part.coding() for part in self.factors])

    def by_cell(self, by_column: Matrix) -> Matrix:
        """`cell_coding() @ by_column`."""
        if self._indicated is None:
            return self.cell_coding() @ by_column
        values = np.zeros((self.cell_count, by_column.shape[1]))
        values[self._indicated] = by_column
        return values

    def by_column(self, by_cell: Matrix) -> Matrix:
        """`by_cell @ cell_coding()`."""
        if self._indicated is None:
            return by_cell @ self.cell_coding()
        return by_cell[:, self._indicated]

    @cached_property
    def _indicated(self) -> Indices | None:
        """If each column is the dummy of one cell, those cells."""
        slowest_first = self.factors[::-1]
        if not all(x.all_levels or x.variable.contrast == "treatment" for x in slowest_first):
            return None
        cells = np.arange(self.cell_count).reshape([len(x.variable.levels) for x in slowest_first])
        return cells[tuple(slice(-x.width, None) for x in slowest_first)].ravel()

    def positions(self) -> Indices:
        """The triangle's column for each numeric product (row) and column of `cell_coding`."""
        slowest_first = self.parts[::-1]
        columns = np.array(self.columns).reshape([part.width for part in slowest_first])
        axes = np.argsort([part.variable.is_factor for part in slowest_first], kind="stable")
        return columns.transpose(axes).reshape(math.prod(part.width for part in self.numerics), -1)


def kronecker(matrices: Sequence[Matrix]) -> Matrix:
    """What a matrix for each part of a term does to the term. The first varies fastest."""
    return reduce(lambda fast, slow: np.kron(slow, fast), matrices) if matrices else np.ones((1, 1))


def code_terms(formula: Formula, variables: Mapping[Expression, Variable]) -> list[CodedTerm]:
    """R's rule: a factor gets contrasts if the rest of its term lies within an earlier term.

    Otherwise it gets a column for every level, as does the first factor if there is no intercept.
    """
    coded, start = [], 1
    earlier: set[frozenset[str]] = {frozenset()}
    needs_constant = not formula.intercept
    for term in formula.terms:
        parts = []
        for expression in term.variables:
            variable, all_levels = variables[expression], False
            if variable.is_factor:
                rest = term.members - {expression.text}
                has_margin = rest in earlier or any(rest <= other for other in earlier)
                all_levels = needs_constant or not has_margin
                needs_constant = False
            parts.append(Part(variable, all_levels))
        width = math.prod(part.width for part in parts)
        coded.append(CodedTerm(term, tuple(parts), start, width))
        start += width
        earlier.add(term.members)
    return coded
