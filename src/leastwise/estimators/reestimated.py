"""The base of fits that start from least squares and move away from it, such as `rlm` and `gls`.

Such a fit keeps the coordinates of the least-squares fit, in which the weighted columns are
orthonormal. If (XᵀWX)⁻¹ = L Lᵀ, its coefficients are those of least squares plus L × move, and
their covariance is L × meat × Lᵀ.
"""

from dataclasses import dataclass, replace

import numpy as np

from leastwise.covariance.sandwich import Sandwich, Unseen
from leastwise.estimators.ols.estimator import LeastSquares
from leastwise.fitting.covariance import Covariance
from leastwise.fitting.estimator import Estimator
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.linearization import Linearization
from leastwise.fitting.problem import Problem
from leastwise.fitting.summary_text import SummaryText, deleted_rows_lines, residual_error_line
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.errors import LeastwiseError

# This completes the sentence "An estimate has no test if it rests on ...".
_LONE_WEIGHTED = "a single row, such as the only one in its level that has any weight"


@dataclass(frozen=True)
class CoefficientShift:
    """An estimate and its uncertainty, in the coordinates of the least-squares fit."""

    move: Vector  # the estimate less that of least squares
    sigma: float  # the scale of the errors
    meat: Matrix  # the covariance of the estimate
    # A column for each direction that a single row determines. The residual of such a row is 0,
    # so the meat cannot show its error.
    lone_rows: Matrix


class Reestimated(Fit):
    """A fit whose coefficients are those of least squares plus a `CoefficientShift`."""

    shows_residuals = shows_f_test = True
    convergence_slack = 0.0  # because the residuals follow exactly from the move

    def __init__(
        self, estimator: Estimator, start: Linearization, coefficient_shift: CoefficientShift
    ) -> None:
        """`start` is the least-squares fit from which the estimator set out."""
        ordinary, move = start.solution, coefficient_shift.move
        solution = replace(
            ordinary,
            qty=ordinary.qty + move,
            coefficients=ordinary.coefficients + ordinary.root @ move,
            shifted_coefficients=ordinary.shifted_coefficients + ordinary.inverse @ move,
            # The least-squares residuals are orthogonal to the change in the fitted values.
            rss=ordinary.rss + float(move @ move),
        )
        super().__init__(estimator, start, solution)
        self.coefficient_shift = coefficient_shift

    @property
    def scale(self) -> float:
        return self.coefficient_shift.sigma

    def default_covariance(self) -> Covariance:
        unseen = Unseen(self.coefficient_shift.lone_rows, _LONE_WEIGHTED)
        return Sandwich(self, self.df_tests, meat=self.coefficient_shift.meat, unseen=unseen)

    @property
    def figures(self) -> dict[str, float]:
        return {"sigma": self.scale, "rss": self.residual_squares}

    def text_with(self, line: str) -> SummaryText:
        """Return the lines under a summary's coefficients, led by a `line` about the estimator."""
        error = residual_error_line(self.scale, self.df_residual)
        return SummaryText([line, error, *deleted_rows_lines(self.observations)])


def least_squares_start(problem: Problem, lacking: str) -> FittedData[LeastSquares]:
    """Return the least-squares fit from which an estimator sets out, unless it is exact."""
    start = Linearization.of(problem)
    if start.solution.count > len(start.solution.kept):  # Each estimator explains too few rows.
        require_residuals(start, lacking)
    return FittedData(LeastSquares(start), problem.source)


def require_residuals(start: Linearization, lacking: str) -> None:
    """Refuse a least-squares fit that is exact.

    `lacking` completes the refusal: "The least-squares fit is exact, so there are ...".
    """
    if not start.solution.rss:
        raise LeastwiseError(
            f"The least-squares fit is exact up to rounding, so there are {lacking}. Use lm(). "
            "Is the response computed from the predictors?"
        )


def no_lone_rows(rank: int) -> Matrix:
    """Return the `lone_rows` of a `CoefficientShift` that has none."""
    return np.empty((rank, 0))
