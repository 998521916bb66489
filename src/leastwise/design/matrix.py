"""A chunk of the model matrix, which is never built whole."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.source import slices
from leastwise.design.coding import CodedTerm, Part, Variable
from leastwise.formula.formula import Term
from leastwise.formula.syntax import Name
from leastwise.linalg.basics import row_products
from leastwise.support.arrays import Indices, Matrix, Selector, Vector

_BLOCK_CELLS = 360_000  # about what stays in a processor's cache
_FEWEST_BLOCK_ROWS = 12_500  # with fewer, Python and BLAS start-up costs show
_MOST_BLOCK_ROWS = 32_768
_MOST_BLOCK_CELLS = 2**24
_ALL = slice(None)


@dataclass(frozen=True)
class ModelMatrix:
    """Matrices here are transposed, so that each model column is contiguous."""

    terms: Sequence[CodedTerm]
    chunk: Chunk
    variables: Mapping[str, NDArray[Any]]  # a factor's codes, or a matrix of columns
    offset: Vector | None = None
    response: Vector | None = None
    weights: Vector | None = None
    incomplete: int = 0

    @property
    def size(self) -> int:
        return self.chunk.size

    @cached_property
    def target(self) -> Vector:
        """What the terms have to explain: the response less any offset."""
        assert self.response is not None
        return self.response if self.offset is None else self.response - self.offset

    @property
    def counted(self) -> Selector:
        """The rows of positive weight."""
        return _ALL if self.weights is None else self.weights > 0

    def __getitem__(self, rows: Indices) -> "ModelMatrix":
        by_row = {name: getattr(self, name) for name in ("offset", "response", "weights")}
        taken = {name: x[rows] for name, x in by_row.items() if x is not None}
        variables = {label: x.take(rows, axis=-1) for label, x in self.variables.items()}
        return replace(self, chunk=self.chunk[rows], variables=variables, **taken)

    def without_zero_weights(self) -> "ModelMatrix":
        weights = self.weights
        return self if weights is None or weights.all() else self[np.flatnonzero(weights)]

    def with_columns(self, columns: Matrix, target: Vector) -> "ModelMatrix":
        """The same rows and weights, with any numbers in place of the terms and the response."""
        variable = Variable(Name("columns"), ("",) * len(columns))
        term = CodedTerm(Term([variable.expression]), (Part(variable),), 1, len(columns))
        return ModelMatrix([term], self.chunk, {"columns": columns}, None, target, self.weights)

    def weighted(self, values: Matrix) -> Matrix:
        return values if self.weights is None else values * np.sqrt(self.weights)

    def product(self, parts: Sequence[Part], rows: Selector = _ALL) -> Matrix:
        """Every product of the parts' columns, the first part varying fastest."""
        columns = [
            part.coding().T.take(self.variables[part.label][rows], axis=1)
            if part.variable.levels
            else self.variables[part.label][:, rows]
            for part in parts
        ]
        return reduce(row_products, columns)

    def cells(self, term: CodedTerm) -> Indices:
        """Each row's combination of the term's factors, as a row of `term.cell_coding()`."""
        slowest, *others = reversed(term.factors)
        cells = self.variables[slowest.label]
        for part in others:
            cells = cells * len(part.variable.levels) + self.variables[part.label]
        return cells

    def write(
        self, out: Matrix, terms: Sequence[CodedTerm], rows: Selector, shift: Vector
    ) -> Matrix:
        """Fill `out` with the constant, the terms' columns, and any response, all less `shift`."""
        out[0], start = 1, 1
        for term in terms:
            stop = start + term.width
            np.subtract(self.product(term.parts, rows), shift[start:stop, None], out[start:stop])
            start = stop
        if start < len(out):
            np.subtract(self.target[rows], shift[start], out=out[start])
        return out

    def runs(self, width: int, most_rows: int | None = None) -> list[slice]:
        """Equal runs of rows, whose columns fit in the cache."""
        fitting = min(max(_BLOCK_CELLS // width, _FEWEST_BLOCK_ROWS), _MOST_BLOCK_ROWS)
        most = most_rows or min(fitting, _MOST_BLOCK_CELLS // width)
        return slices(self.size, most, width) if self.size else []

    def blocks(
        self, terms: Sequence[CodedTerm], shift: Vector, runs: Sequence[slice] | None = None
    ) -> Iterator[tuple[slice, Matrix]]:
        """What `write` writes, for one run of rows after another, in one reused buffer."""
        width = len(shift)
        runs = runs or self.runs(width)
        buffer = np.empty(width * max((run.stop - run.start for run in runs), default=0))
        for run in runs:
            out = buffer[: width * (run.stop - run.start)].reshape(width, -1)
            yield run, self.write(out, terms, run, shift)

    @property
    def width(self) -> int:
        """With the constant and the response, as in the triangle."""
        return 2 + sum(term.width for term in self.terms)

    def dense(self) -> Matrix:
        """The constant and every term's columns, written out."""
        width = self.width - 1
        return self.write(np.empty((width, self.size)), self.terms, _ALL, np.zeros(width))

    def times(self, multipliers: Matrix, shift: Vector) -> Matrix:
        """`(([1, X] - shift) @ multipliers).T`, by looking up each row's cell for large factors."""
        written = [term for term in self.terms if not term.is_grouped]
        columns = [0, *(column for term in written for column in term.columns)]
        # Looking up a cell gives a whole row, which is quickest if rows lie together.
        order: Literal["C", "F"] = "C" if len(written) == len(self.terms) else "F"
        result = np.empty((multipliers.shape[1], self.size), order=order)
        for rows, block in self.blocks(written, shift[columns]):
            np.matmul(multipliers[columns].T, block, out=result[:, rows])
        for term in self.terms:
            if term.is_grouped:
                cells = self.cells(term)
                numbers = self.product(term.numerics) if term.numerics else [None]
                for values, positions in zip(numbers, term.positions(), strict=True):
                    looked_up = term.by_cell(multipliers[positions]).take(cells, axis=0).T
                    result += looked_up if values is None else looked_up * values
                if shift[term.columns].any():
                    result -= (shift[term.columns] @ multipliers[term.columns])[:, None]
        return result


def dense_rows(width: int) -> int:
    """Rows in a chunk, for a pass that holds a number for each row and model column."""
    return max(2**20 // (width + 8), min(4 * width, 2**24 // (width + 8)))
