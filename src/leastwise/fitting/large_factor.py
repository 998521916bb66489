"""Q and the leverage, without a number for each row and each level of a large factor.

The other columns reach only a few axes. Along all the rest, a row's coordinates depend on its level
alone, and so are found once for each level.
"""

from dataclasses import dataclass

import numpy as np

from leastwise.design.coding import CodedTerm
from leastwise.design.design import Design
from leastwise.design.matrix import ModelMatrix
from leastwise.linalg.basics import NARROW, unit_rows
from leastwise.linalg.factored import Factored
from leastwise.support.arrays import Matrix, Vector


@dataclass(frozen=True)
class LargeFactor:
    term: CodedTerm
    shift: Vector
    to_few_axes: Matrix  # from the shifted columns
    axes: Matrix  # those few, and then what lies beyond them for each level
    beyond: Vector  # the squared length of that

    @staticmethod
    def term_in(design: Design) -> CodedTerm | None:
        """The term of factors that has all but a few of the columns, if there is one."""
        factors = (x for x in design.terms if x.is_grouped and not x.numerics)
        return next((x for x in factors if design.width - x.width < NARROW < x.width), None)

    @classmethod
    def of(cls, term: CodedTerm, inverse: Matrix, shift: Vector) -> "LargeFactor":
        """`inverse` takes the shifted columns to the coordinates."""
        axes = np.linalg.qr(unit_rows(np.delete(inverse, term.columns, axis=0)).T).Q
        own = inverse[term.columns]
        by_level = term.by_cell(own) - shift[term.columns] @ own
        by_level -= by_level @ axes @ axes.T
        beyond = np.square(by_level).sum(axis=1)
        return cls(term, shift, inverse @ axes, np.hstack([axes, by_level.T]), beyond)

    def q(self, matrix: ModelMatrix) -> Factored:
        from scipy.sparse import csc_array

        entries = matrix.weighted(np.ones(matrix.size)), matrix.cells(self.term)
        shape = self.term.cell_count, matrix.size
        dummies = csc_array((*entries, np.arange(matrix.size + 1)), shape)
        near = matrix.weighted(matrix.times(self.to_few_axes, self.shift))
        return Factored(self.axes, near, dummies)

    def leverage(self, matrix: ModelMatrix) -> Vector:
        near = matrix.times(self.to_few_axes, self.shift)
        squares = np.einsum("ij,ij->j", near, near) + self.beyond.take(matrix.cells(self.term))
        return np.asarray(squares if matrix.weights is None else squares * matrix.weights)
