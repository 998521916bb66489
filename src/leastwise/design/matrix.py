"""One chunk of the model matrix. The matrix of all the rows is never built."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.source import WORKING_CELLS, slices
from leastwise.design.coding import CodedTerm, Part, Variable
from leastwise.formula.formula import Term
from leastwise.formula.syntax import Name
from leastwise.linalg.basics import row_products
from leastwise.support.arrays import Indices, Matrix, Selector, Vector
from leastwise.support.caching import cached_property

# A block is the model's columns written out for one run of rows. These constants set its size.
_BLOCK_CELLS = 360_000  # about this many numbers stay in a processor's cache
_FEWEST_BLOCK_ROWS = 12_500  # with fewer rows, the overhead of each Python and BLAS call shows
_MOST_BLOCK_ROWS = 32_768  # this caps the blocks of a model with very few columns
_MOST_BLOCK_CELLS = 2**24  # this caps the blocks of a very wide model, at 128 MiB
_ALL = slice(None)


@dataclass(frozen=True)
class ModelMatrix:
    """The complete rows of a chunk, from which the model's columns are built on demand.

    Arrays here are transposed: each model column is a row of the array, and so is contiguous.
    """

    terms: Sequence[CodedTerm]
    chunk: Chunk
    variables: Mapping[str, NDArray[Any]]  # by label: a factor's codes, or numeric columns
    offset: Vector | None = None
    response: Vector | None = None
    weights: Vector | None = None
    incomplete: int = 0  # the number of rows that were dropped for a missing value

    @property
    def size(self) -> int:
        return self.chunk.size

    @cached_property
    def target(self) -> Vector:
        """The response minus any offset, which is what the terms have to explain."""
        assert self.response is not None
        return self.response if self.offset is None else self.response - self.offset

    @property
    def counted(self) -> Selector:
        """A selector of the rows that have a positive weight."""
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
        """Return the same rows and weights, with `columns` as X and `target` as the response."""
        variable = Variable(Name("columns"), ("",) * len(columns))
        term = CodedTerm(Term([variable.expression]), (Part(variable),), 1, len(columns))
        return ModelMatrix([term], self.chunk, {"columns": columns}, None, target, self.weights)

    def with_values(self, term: CodedTerm, columns: Matrix) -> "ModelMatrix":
        """Return the same matrix, but with `columns` in place of those of one term."""
        variable = Variable(Name(f"columns from {term.start}"), ("",) * len(columns))
        numeric = replace(term, parts=(Part(variable),))
        return replace(
            self,
            terms=[numeric if each.start == term.start else each for each in self.terms],
            variables={**self.variables, variable.expression.text: columns},
        )

    def weighted(self, values: Matrix) -> Matrix:
        """Return the values times the square roots of the rows' weights."""
        return values if self.weights is None else values * np.sqrt(self.weights)

    def product(self, parts: Sequence[Part], rows: Selector = _ALL) -> Matrix:
        """Return every product of the parts' columns, with the first part varying fastest."""
        columns = [
            part.coding().T.take(self.variables[part.label][rows], axis=1)
            if part.variable.levels
            else self.variables[part.label][:, rows]
            for part in parts
        ]
        return reduce(row_products, columns)

    def cells(self, term: CodedTerm) -> Indices:
        """Return each row's combination of the term's levels, as a row of `term.cell_coding()`."""
        slowest, *others = reversed(term.factors)
        cells = self.variables[slowest.label]
        for part in others:
            cells = cells * len(part.variable.levels) + self.variables[part.label]
        return cells

    def write(
        self, out: Matrix, terms: Sequence[CodedTerm], rows: Selector, shift: Vector
    ) -> Matrix:
        """Fill `out` with `[1, X, y]` for the selected rows, and return it.

        X holds the columns of `terms`, and y is the `target`, which is written only if `out` has
        room for it. Each column but the constant has its entry of `shift` subtracted.
        """
        out[0] = 1
        start = 1
        for term in terms:
            stop = start + term.width
            np.subtract(self.product(term.parts, rows), shift[start:stop, None], out[start:stop])
            start = stop
        if start < len(out):
            np.subtract(self.target[rows], shift[start], out=out[start])
        return out

    def runs(self, width: int, most_rows: int | None = None) -> list[slice]:
        """Return slices that divide the rows evenly into blocks of `width` columns.

        A block is sized to fit in the processor's cache, unless `most_rows` gives another limit.
        """
        fitting = min(max(_BLOCK_CELLS // width, _FEWEST_BLOCK_ROWS), _MOST_BLOCK_ROWS)
        most = most_rows or min(fitting, _MOST_BLOCK_CELLS // width)
        return slices(self.size, most, width) if self.size else []

    def blocks(
        self, terms: Sequence[CodedTerm], shift: Vector, runs: Sequence[slice] | None = None
    ) -> Iterator[tuple[slice, Matrix]]:
        """Return each run of rows in turn with its block, as `write` fills it.

        All blocks share one buffer, so each is overwritten by the next. The buffer is made at once,
        because one that a worker thread made would stay in that thread's heap after its use.
        """
        width = len(shift)
        runs = runs or self.runs(width)
        buffer = np.empty(width * max((run.stop - run.start for run in runs), default=0))

        def written(run: slice) -> tuple[slice, Matrix]:
            out = buffer[: width * (run.stop - run.start)].reshape(width, -1)
            return run, self.write(out, terms, run, shift)

        return map(written, runs)

    @property
    def width(self) -> int:
        """The number of columns in `[1, X, y]`, which includes the constant and the response."""
        return 2 + sum(term.width for term in self.terms)

    def dense(self) -> Matrix:
        """Return `[1, X]` in full, transposed."""
        width = self.width - 1
        return self.write(np.empty((width, self.size)), self.terms, _ALL, np.zeros(width))

    def times(self, multipliers: Matrix, shift: Vector) -> Matrix:
        """Return `(([1, X] - shift) @ multipliers).T`.

        The columns of large factors are never built. Their part is computed once for each
        combination of levels, and then looked up for each row.
        """
        written = [term for term in self.terms if not term.is_grouped]
        columns = [0, *(column for term in written for column in term.columns)]
        # A lookup gives all the results of one observation, which Fortran order keeps together.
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


def dense_chunk_rows(width: int) -> int:
    """Return the rows per chunk for a pass that holds all `width` model columns of a chunk.

    A chunk has about 2²⁰ numbers, allowing for 8 further columns. A wide model gets up to 4 rows
    for each column instead, as long as that makes no more than 2²⁴ numbers.
    """
    return max(WORKING_CELLS // (width + 8), min(4 * width, 2**24 // (width + 8)))
