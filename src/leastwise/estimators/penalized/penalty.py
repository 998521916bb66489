"""Choosing a penalty by cross-validation, from the folds' triangles alone."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from leastwise.fitting.folds import BY_GROUP, IN_TIME, Folds
from leastwise.linalg.shrinkage import Shrinkage
from leastwise.linalg.triangle import Triangle
from leastwise.support.arrays import Vector
from leastwise.support.errors import LeastwiseError

RULES = {"min": "the least error", "1se": "the one-standard-error rule"}


@dataclass(frozen=True)
class ErrorCurve:
    """The mean squared error of prediction at falling penalties."""

    penalties: Vector
    mse: Vector
    std_error: Vector  # from the scatter among the folds
    description: str

    @property
    def has_random_folds(self) -> bool:
        return not self.description.endswith((BY_GROUP, IN_TIME))

    def chosen(self, rule: str) -> float:
        """The penalty of least error, or the largest within a standard error of that."""
        best = self.mse.argmin()
        allowed = self.mse[best] + (self.std_error[best] if rule == "1se" else 0)
        return float(self.penalties[(self.mse <= allowed).argmax()])


def error_curve(
    shrinkage: Callable[[Triangle], Shrinkage], whole: Triangle, folds: Folds, description: str
) -> ErrorCurve:
    """Cross-validate a falling sequence of penalties. Each fold scales the columns afresh."""
    if len(folds.parts) < 2:
        raise LeastwiseError("There are too few rows to cross-validate. Give a penalty.")
    penalties, errors, weights = shrinkage(whole).penalties(), [], []
    for training, testing, _ in folds.splits():
        fit = shrinkage(training)
        errors.append(fit.squared_errors(fit.slopes(penalties), testing) / testing.total_weight)
        weights.append(testing.total_weight)
    mse = np.average(errors, axis=0, weights=weights)
    shares = np.array(weights) / sum(weights) / max(len(errors) - 1, 1)
    std_error = np.hypot.reduce((errors - mse) * np.sqrt(shares)[:, None], initial=0.0)
    return ErrorCurve(penalties, mse, std_error, description)
