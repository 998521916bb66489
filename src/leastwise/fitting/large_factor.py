"""Q in √W X = QR, and the leverage, without a number for each row and each level of a factor.

Before weighting, a row of Q is that row of X times R⁻¹. If one factor has all but a few of the
columns, those few columns contribute only within a small subspace, spanned by the *shared axes*.
The *remainder* of the row, which is orthogonal to them, depends only on the row's level, and so is
computed once for each level.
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
    """R⁻¹, split into its part on the shared axes and a remainder for each level."""

    term: CodedTerm
    shift: Vector  # This is subtracted from [1, X] before multiplying.
    to_shared_axes: Matrix  # This takes a shifted row to its position on the shared axes.
    axes: Matrix  # Its columns are the shared axes, followed by the remainder of each level.
    remainder_squares: Vector  # This is the squared length of each level's remainder.

    @staticmethod
    def term_in(design: Design) -> CodedTerm | None:
        """Return the term of factors that has all but a few of the columns, or None."""
        factors = (x for x in design.terms if x.is_grouped and not x.numerics)
        return next((x for x in factors if design.width - x.width < NARROW < x.width), None)

    @classmethod
    def of(cls, term: CodedTerm, inverse: Matrix, shift: Vector) -> "LargeFactor":
        """Return the split for `term`. `inverse` is R⁻¹, with a row for each column of [1, X]."""
        axes = np.linalg.qr(unit_rows(np.delete(inverse, term.columns, axis=0)).T).Q
        own = inverse[term.columns]
        by_level = term.by_cell(own) - shift[term.columns] @ own
        by_level -= by_level @ axes @ axes.T
        remainder_squares = np.square(by_level).sum(axis=1)
        return cls(term, shift, inverse @ axes, np.hstack([axes, by_level.T]), remainder_squares)

    def q(self, matrix: ModelMatrix) -> Factored:
        """Return the rows of Q for a model matrix, transposed and in compact form."""
        from scipy.sparse import csc_array

        root_weights = matrix.weighted(np.ones(matrix.size))
        levels = matrix.cells(self.term)
        shape = self.term.cell_count, matrix.size
        dummies = csc_array((root_weights, levels, np.arange(matrix.size + 1)), shape)
        shared = matrix.weighted(matrix.times(self.to_shared_axes, self.shift))
        return Factored(self.axes, shared, dummies)

    def squared_lengths(self, matrix: ModelMatrix) -> Vector:
        """Return the squared length of each row's coordinates, which is xᵀ(XᵀWX)⁻¹x."""
        shared = matrix.times(self.to_shared_axes, self.shift)
        remainders = self.remainder_squares.take(matrix.cells(self.term))
        return np.asarray(np.einsum("ij,ij->j", shared, shared) + remainders)

    def leverage(self, matrix: ModelMatrix) -> Vector:
        """Return the leverage of each row, which is the squared length of its row of Q."""
        squares = self.squared_lengths(matrix)
        return squares if matrix.weights is None else squares * matrix.weights
