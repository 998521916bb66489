"""A fit that starts from least squares and moves away from it.

It keeps the coordinates of that fit, in which the weighted columns are orthonormal. There its
coefficients are a `move` from the start, and their covariance is a `meat`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from leastwise.estimators.ols.least_squares import LeastSquares
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.errors import LeastwiseError


@dataclass(frozen=True)
class CoefficientShift:
    move: Vector
    sigma: float
    meat: Matrix
    lone_rows: Matrix  # the coordinates of those whose errors the meat cannot show


class Reestimated(Fit, ABC):
    instead = "Fit the same formula with lm() for it."
    is_least_squares = False
    r_squared = math.nan

    def __init__(self, start: LeastSquares, departure: CoefficientShift) -> None:
        old, move = start.solution, departure.move
        solution = replace(
            old,
            qty=old.qty + move,
            coefficients=old.coefficients + old.root @ move,
            shifted_coefficients=old.shifted_coefficients + old.inverse @ move,
            rss=old.rss + float(move @ move),
        )
        super().__init__(
            start.design, start.observations, solution, departure.sigma, start.df_residual
        )
        self.start, self.departure = start, departure
        self.own_meat = departure.meat, departure.lone_rows

    @abstractmethod
    def again(self, data: FittedData[LeastSquares]) -> "Reestimated":
        """The same estimator, from another start."""

    @property
    def column_means(self) -> Vector:
        return self.start.column_means

    def shares_rows(self, other: Fit) -> bool:
        return self.start.shares_rows(other)


def reestimated(
    start: FittedData[LeastSquares], estimator: Callable[[FittedData[LeastSquares]], Reestimated]
) -> FittedData[Fit]:
    if start.fit.absorption:
        raise LeastwiseError("Only lm absorbs effects. Move them before the | as factors.")
    return FittedData(estimator(start), start.source)


def start_of(fit: Fit) -> LeastSquares:
    """The least-squares fit of the same formula."""
    start = fit.start if isinstance(fit, Reestimated) else fit
    if not isinstance(start, LeastSquares):
        raise fit.refusal("This")
    return start


def require_scatter(start: LeastSquares, lacking: str) -> None:
    if start.df_residual and not start.rss:
        raise LeastwiseError(
            f"The least-squares fit is exact up to rounding, so there are {lacking}. Use lm(). "
            "Is the response computed from the predictors?"
        )


def no_rows(rank: int) -> Matrix:
    return np.empty((rank, 0))
