"""A fit that starts from least squares and moves away from it.

It keeps the coordinates of that fit, in which the weighted columns are orthonormal. In those its
coefficients are a `move` from the start, and their covariance is a `meat`.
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

_LONE_WEIGHTED = "a single row, such as the only one in its level that has any weight"


@dataclass(frozen=True)
class CoefficientShift:
    move: Vector
    sigma: float  # the scale of the errors
    meat: Matrix
    lone_rows: Matrix  # the coordinates of any rows whose errors the meat cannot show, as columns


class Reestimated(Fit):
    shows_residuals = shows_f_test = True
    convergence_slack = 0.0  # its residuals follow exactly from the move

    def __init__(self, estimator: Estimator, start: Linearization, found: CoefficientShift) -> None:
        old, move = start.solution, found.move
        solution = replace(
            old,
            qty=old.qty + move,
            coefficients=old.coefficients + old.root @ move,
            shifted_coefficients=old.shifted_coefficients + old.inverse @ move,
            rss=old.rss + float(move @ move),
        )
        super().__init__(estimator, start, solution)
        self.found = found

    @property
    def scale(self) -> float:
        return self.found.sigma

    def default_covariance(self) -> Covariance:
        unseen = Unseen(self.found.lone_rows, _LONE_WEIGHTED)
        return Sandwich(self, self.df_tests, meat=self.found.meat, unseen=unseen)

    @property
    def figures(self) -> dict[str, float]:
        return {"sigma": self.scale, "rss": self.residual_squares}

    def text_with(self, line: str) -> SummaryText:
        """The text of a summary whose first line under the coefficients describes the estimator."""
        error = residual_error_line(self.scale, self.df_residual)
        return SummaryText([line, error, *deleted_rows_lines(self.observations)])


def least_squares_start(problem: Problem, lacking: str) -> FittedData[LeastSquares]:
    """The fit from which to set out. If it is exact, the error says what is then `lacking`."""
    start = LeastSquares(Linearization.of(problem))
    if start.df_residual and not start.rss:
        raise LeastwiseError(
            f"The least-squares fit is exact up to rounding, so there are {lacking}. Use lm(). "
            "Is the response computed from the predictors?"
        )
    return FittedData(start, problem.source)


def no_rows(rank: int) -> Matrix:
    return np.empty((rank, 0))
