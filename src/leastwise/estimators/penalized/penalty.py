"""Choosing a penalty by cross-validation, from the folds' triangles alone."""

import math
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from leastwise.estimators.penalized.estimator import METHODS
from leastwise.fitting.folds import BY_GROUP, IN_TIME, Folds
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


@dataclass(frozen=True)
class Penalty:
    method: str
    choice: float | str  # a number, or one of the rules
    curve: ErrorCurve | None = None

    def __post_init__(self) -> None:
        given: object = self.choice
        is_size = isinstance(given, Real) and not isinstance(given, bool)
        if not (0 <= float(self.choice) < math.inf if is_size else str(given) in RULES):
            raise LeastwiseError(
                f'penalty must be a number, 0 or more, or "min" or "1se", not {given!r:.60}.'
            )

    @property
    def rule(self) -> str | None:
        return self.choice if isinstance(self.choice, str) else None

    @property
    def value(self) -> float:
        return self.required_curve().chosen(self.rule) if self.rule else float(self.choice)

    def required_curve(self) -> ErrorCurve:
        if self.curve is None:
            raise LeastwiseError(
                "This fit was given its penalty, and was not cross-validated. Fit it with folds=10."
            )
        return self.curve

    def tuned(self, whole: Triangle, folds: Folds, intercept: bool, how: str = "") -> "Penalty":
        """Each fold scales the columns by its own training rows."""
        if len(folds.parts) < 2:
            raise LeastwiseError("There are too few rows to cross-validate. Give a penalty.")
        shrinkage = METHODS[self.method]
        penalties, errors, weights = shrinkage(whole, intercept).penalties(), [], []
        for training, testing, _ in folds.splits():
            fit = shrinkage(training, intercept)
            errors.append(fit.squared_errors(fit.slopes(penalties), testing) / testing.total_weight)
            weights.append(testing.total_weight)
        mse = np.average(errors, axis=0, weights=weights)
        shares = np.array(weights) / sum(weights) / max(len(errors) - 1, 1)
        std_error = np.hypot.reduce((errors - mse) * np.sqrt(shares)[:, None], initial=0.0)
        return replace(self, curve=ErrorCurve(penalties, mse, std_error, how))
