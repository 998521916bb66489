"""Conjugate gradients for S a = b, with several right sides at once (Hestenes and Stiefel, 1952).

A residual r leaves the fitted values out by at most ‖r‖ / √λ, where λ is the least eigenvalue of S
that is not 0, both on the scale of the levels' weights. The least Rayleigh quotient met so far
stands for λ. The coefficients of the regression err by the square of that bound.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from leastwise.linalg.crosstab import Table
from leastwise.support.arrays import Mask, Matrix, Vector

Operator: TypeAlias = Callable[[Matrix], Matrix]

TOLERANCE = 1e-8  # of what the effects leave of a column
_ROUNDING = 1e-12  # of the column itself: its sums are no more exact
_WIDEST_BAND, _MOST_BAND_CELLS, _RIDGE = 200, 50_000_000, 1e-9


class ConjugateGradient:
    def __init__(self, right: Matrix, weights: Vector, squares: Vector, left: Vector) -> None:
        """Each column had these `squares`, of which so much is `left` to be explained."""
        self.solution, self.residual = np.zeros_like(right), right.copy()
        self._weights, self._squares, self._left = weights, squares, left.copy()
        self._least_quotient = 1.0

    @property
    def has_converged(self) -> bool:
        return not self._unfinished().any()

    def run(self, times: Operator, precondition: Operator, steps: int) -> None:
        """It goes on from where it stopped, and so may be given a better preconditioner."""
        direction, before = np.zeros_like(self.residual), np.ones_like(self._left)
        for _ in range(steps):
            if not (going := self._unfinished()).any():
                return
            steepest = precondition(self.residual)
            size = _dots(steepest, self.residual)
            direction = steepest + direction * (size / before)
            moved = times(direction)
            curvature = _dots(direction, moved)
            going &= curvature > 0
            quotients = curvature[going] / (self._weights @ np.square(direction))[going]
            self._least_quotient = quotients.min(initial=self._least_quotient)
            step = size / np.where(going, curvature, np.inf)
            self.solution += step * direction
            self.residual -= step * moved
            self._left -= step * size
            before = np.where(going, size, np.inf)

    def _unfinished(self) -> Mask:
        allowed = TOLERANCE**2 * self._least_quotient * self._left
        squares = (1 / self._weights) @ np.square(self.residual)
        return np.asarray(~(squares <= np.maximum(allowed, _ROUNDING**2 * self._squares)))


def banded_inverse(block: Table, weights: Vector) -> Operator | None:
    """Nearly exact, if the levels can be put in a line along which only neighbours are tied."""
    from scipy.linalg import cho_solve_banded, cholesky_banded
    from scipy.sparse import csgraph, triu

    order = csgraph.reverse_cuthill_mckee(block, symmetric_mode=True)
    upper, back = triu(block[order][:, order]), np.argsort(order)
    width = int((upper.col - upper.row).max(initial=0))
    if width > _WIDEST_BAND or width * len(order) > _MOST_BAND_CELLS:
        return None
    bands = np.zeros((width + 1, len(order)))
    bands[width + upper.row - upper.col, upper.col] = upper.data
    bands[width] += _RIDGE * weights[order]  # S is singular
    factor = cholesky_banded(bands), False
    return lambda residual: cho_solve_banded(factor, residual[order], check_finite=False)[back]


def _dots(a: Matrix, b: Matrix) -> Vector:
    return np.asarray(np.einsum("ij,ij->j", a, b))
