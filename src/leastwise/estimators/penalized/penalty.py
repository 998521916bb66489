"""Choosing a penalty by cross-validation.

Each fold is held as a triangle, the R factor of its `[1, X, y]`. Both the fits and their errors of
prediction follow from the triangles, so no rows are read here.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from leastwise.fitting.folds import BY_GROUP, IN_TIME, Folds
from leastwise.linalg.shrinkage import Shrinkage
from leastwise.linalg.triangle import Triangle
from leastwise.support.arrays import Vector
from leastwise.support.errors import LeastwiseError
from leastwise.support.threads import in_threads, threads_for_triangles

# The rules for choosing a penalty, each with the words that a summary uses for it.
RULES = {"min": "the least error", "1se": "the one-standard-error rule"}


@dataclass(frozen=True)
class ErrorCurve:
    """The cross-validated mean squared error at each of a falling sequence of penalties."""

    penalties: Vector
    mse: Vector
    std_error: Vector  # of each mean squared error, from the scatter among the folds
    description: str  # such as "10-fold cross-validation by group"

    @property
    def has_random_folds(self) -> bool:
        return not self.description.endswith((BY_GROUP, IN_TIME))

    def chosen(self, rule: str) -> float:
        """Return the penalty that a rule chooses.

        The rule "min" takes the penalty of least error. The rule "1se" takes the largest penalty
        whose error is within one standard error of the least.
        """
        best = self.mse.argmin()
        allowed = self.mse[best] + (self.std_error[best] if rule == "1se" else 0)
        return float(self.penalties[(self.mse <= allowed).argmax()])


def error_curve(
    shrinkage: Callable[[Triangle], Shrinkage], whole: Triangle, folds: Folds, description: str
) -> ErrorCurve:
    """Cross-validate a falling sequence of penalties. Each fold scales the columns afresh.

    `shrinkage` sets up ridge or the lasso for a triangle. `whole` is the triangle of all the rows,
    which decides the sequence.
    """
    if len(folds.parts) < 2:
        raise LeastwiseError("There are too few rows to cross-validate. Give a penalty.")
    penalties = shrinkage(whole).penalties()

    def tested(split: tuple[Triangle, Triangle, Folds]) -> tuple[Vector, float]:
        training, testing, _ = split
        fit, weight = shrinkage(training), testing.total_weight
        return fit.squared_errors(fit.slopes(penalties), testing) / weight, weight

    threads = threads_for_triangles(len(whole.r))
    errors, weights = zip(*in_threads(tested, folds.splits(), threads), strict=True)
    mse = np.average(errors, axis=0, weights=weights)
    # The squared standard error is the weighted variance of the K folds' errors, over K − 1.
    shares = np.array(weights) / sum(weights) / max(len(errors) - 1, 1)
    std_error = np.hypot.reduce((errors - mse) * np.sqrt(shares)[:, None], initial=0.0)
    return ErrorCurve(penalties, mse, std_error, description)
