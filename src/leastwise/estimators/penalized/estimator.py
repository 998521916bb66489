"""Ridge and the lasso, as fits that can predict."""

import math

import numpy as np

from leastwise.fitting.fit import Fit
from leastwise.linalg.basics import column_norms
from leastwise.linalg.shrinkage import Lasso, Ridge, Shrinkage
from leastwise.linalg.solution import Solution
from leastwise.linalg.triangle import Triangle

METHODS: dict[str, type[Shrinkage]] = {"lasso": Lasso, "ridge": Ridge}


class Penalized(Fit):
    """No column is aliased, since the penalty settles them all. It has no bread and no σ."""

    is_least_squares = False
    kind = "a penalized fit"
    instead = "Its coefficients are biased by design, and have no standard errors."

    def __init__(self, like: Fit, triangle: Triangle, method: str, penalty: float) -> None:
        """`like` lends its design and what it noted of the rows."""
        self.call, self.shrinkage = method, METHODS[method](triangle, like.design.formula.intercept)
        (slopes,), shift = self.shrinkage.slopes(np.array([penalty])), self.shrinkage.shift
        nothing = np.empty((len(slopes) + 1, 0))
        solution = Solution(
            kept=np.arange(len(slopes) + 1),
            aliased=np.arange(0),
            shift=shift,
            r=column_norms(triangle.r[:, :-1])[None],  # enough to judge rounding
            inverse=nothing,
            qty=nothing[0],
            dependencies=nothing,
            noise=triangle.noise(),
            coefficients=np.append(shift[-1] - shift[1:-1] @ slopes, slopes),
            shifted_coefficients=np.append(0, slopes),
            rss=float(self.shrinkage.squared_errors(slopes[None], triangle)[0]),
            count=triangle.count,
        )
        super().__init__(like.design, like.observations, solution, math.nan, 0)
