"""Conjugate gradients for S a = b, with several right sides at once (Hestenes and Stiefel, 1952).

The equations are the normal equations of absorbed effects. There is an unknown for each level, and
a right side for each column of data that is being regressed on the levels' dummies.

A residual r = b − S a leaves an error of at most ‖r‖ / √λ in the fitted values, where λ is the
smallest nonzero eigenvalue of S, and both are scaled by the weights of the levels. The smallest
Rayleigh quotient met so far stands in for λ. The error in the slopes of the final regression is of
the order of the square of that bound.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from leastwise.linalg.crosstab import Table
from leastwise.support.arrays import Mask, Matrix, Vector

Operator: TypeAlias = Callable[[Matrix], Matrix]

# The error allowed in a column's fitted values, relative to the length of the part of that column
# which the effects do not explain.
TOLERANCE = 1e-8
# A residual this small, relative to the whole column, is accepted too. The column's sums by level
# are no more exact than that.
_ROUNDING = 1e-12
# A band with more diagonals or more entries than these would take too long to factor.
_WIDEST_BAND = 200
_MOST_BAND_CELLS = 50_000_000
# S is singular, so this share of each level's weight is added to the diagonal before factoring.
_RIDGE = 1e-9


class ConjugateGradient:
    """The state of the iteration: the `solution` a so far, and its `residual` b − S a."""

    def __init__(
        self, right: Matrix, weights: Vector, squares: Vector, unexplained: Vector
    ) -> None:
        """Start from a = 0.

        `right` is b, with a column for each column of data, and `weights` is the total weight of
        each level. For each column of data, `squares` is its sum of squares, and `unexplained` is
        its residual sum of squares at a = 0.
        """
        self.solution = np.zeros_like(right)
        self.residual = right.copy()
        self._weights = weights
        self._squares = squares
        self._unexplained = unexplained.copy()
        self._least_quotient = 1.0

    @property
    def has_converged(self) -> bool:
        return not self._unfinished().any()

    def run(self, times: Operator, precondition: Operator, steps: int) -> None:
        """Iterate until every column has converged, for at most `steps` steps.

        `times` multiplies by S, and `precondition` by an approximation to its inverse. A later
        call restarts from the current solution, and so may be given a better preconditioner.
        """
        direction = np.zeros_like(self.residual)
        previous_size = np.ones_like(self._unexplained)
        for _ in range(steps):
            is_active = self._unfinished()
            if not is_active.any():
                return
            preconditioned = precondition(self.residual)
            size = _column_dots(preconditioned, self.residual)
            direction = preconditioned + direction * (size / previous_size)
            s_direction = times(direction)
            curvature = _column_dots(direction, s_direction)
            is_active &= curvature > 0
            quotients = curvature[is_active] / (self._weights @ np.square(direction))[is_active]
            self._least_quotient = quotients.min(initial=self._least_quotient)
            # Dividing by infinity gives a step of 0 in the columns that have finished.
            step = size / np.where(is_active, curvature, np.inf)
            self.solution += step * direction
            self.residual -= step * s_direction
            self._unexplained -= step * size
            previous_size = np.where(is_active, size, np.inf)

    def _unfinished(self) -> Mask:
        """Return whether each column's residual still exceeds both tolerances, or is NaN."""
        allowed = TOLERANCE**2 * self._least_quotient * self._unexplained
        squares = (1 / self._weights) @ np.square(self.residual)
        return np.asarray(~(squares <= np.maximum(allowed, _ROUNDING**2 * self._squares)))


def banded_inverse(block: Table, weights: Vector) -> Operator | None:
    """Return a nearly exact inverse of a sparse diagonal block of S, for use as a preconditioner.

    The levels are reordered to bring the nonzero entries near the diagonal. That works when they
    form a chain in which only neighbours are connected, which is when plain iteration is slowest.
    The result is None if the band stays too wide. `weights` is the total weight of each level.
    """
    from scipy.linalg import cho_solve_banded, cholesky_banded
    from scipy.sparse import csgraph, triu

    order = csgraph.reverse_cuthill_mckee(block, symmetric_mode=True)
    restore = np.argsort(order)
    upper = triu(block[order][:, order])
    width = int((upper.col - upper.row).max(initial=0))
    if width > _WIDEST_BAND or width * len(order) > _MOST_BAND_CELLS:
        return None
    bands = np.zeros((width + 1, len(order)))
    bands[width + upper.row - upper.col, upper.col] = upper.data
    bands[width] += _RIDGE * weights[order]
    factor = cholesky_banded(bands), False  # False tells SciPy that the factor is the upper one.
    return lambda residual: cho_solve_banded(factor, residual[order], check_finite=False)[restore]


def _column_dots(a: Matrix, b: Matrix) -> Vector:
    return np.asarray(np.einsum("ij,ij->j", a, b))
