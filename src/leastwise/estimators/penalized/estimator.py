"""Ridge and the lasso, as fits that predict but have no standard errors.

The coefficients at any penalty follow from the triangle of the least-squares problem, which is the
R factor of `[1, X, y]`. That arithmetic is in `linalg/shrinkage.py`.
"""

import math
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, cast

import numpy as np

from leastwise.data.sources.source import Source
from leastwise.estimators.penalized.penalty import RULES, ErrorCurve, error_curve
from leastwise.fitting.abilities import Has
from leastwise.fitting.covariance import Covariance
from leastwise.fitting.estimator import Estimator
from leastwise.fitting.fit import Fit
from leastwise.fitting.folds import FoldPlan, Folds, fit_with_folds
from leastwise.fitting.linearization import Linearization
from leastwise.fitting.problem import Problem
from leastwise.fitting.summary_text import SummaryText, deleted_rows_lines
from leastwise.formula.formula import Formula
from leastwise.linalg.basics import column_norms
from leastwise.linalg.elastic_net import ElasticNet
from leastwise.linalg.shrinkage import Lasso, Ridge, Shrinkage
from leastwise.linalg.solution import Solution
from leastwise.linalg.triangle import Triangle
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.caching import cached_property
from leastwise.support.display.number_formats import format_general, format_number
from leastwise.support.display.prose import wrapped
from leastwise.support.errors import LeastwiseError


@dataclass(frozen=True)
class PenalizedRegression(Estimator):
    """What the estimators behind `ridge` and `lasso` share.

    `penalty` is a number, or the rule "min" or "1se" by which cross-validation chooses one. The
    other options say how to make the folds, as in `lw.lasso`. `groups` and `time` are the text of
    expressions, and `time=True` means the order of the rows.
    """

    penalty: float | str | None = None
    folds: int | None = None
    seed: int = 0
    groups: str | None = None
    time: str | bool | None = None

    def __post_init__(self) -> None:
        given: Any = "min" if self.penalty is None else self.penalty
        is_number = isinstance(given, Real) and not isinstance(given, bool)
        is_valid = (0 <= float(given) < math.inf) if is_number else (str(given) in RULES)
        if not is_valid:
            raise LeastwiseError(
                f'penalty must be a number, 0 or more, or "min" or "1se", not {given!r:.60}.'
            )
        if not all(isinstance(x, str | bool | None) for x in (self.groups, self.time)):
            raise LeastwiseError("Here groups and time must be columns, and not arrays.")
        plan = self.plan  # making the plan checks the other options
        # The options are saved as JSON, so NumPy's numbers must become Python's.
        object.__setattr__(self, "penalty", float(given) if is_number else str(given))
        object.__setattr__(self, "folds", plan.folds and int(plan.folds))
        object.__setattr__(self, "seed", int(plan.seed))

    @abstractmethod
    def shrinkage(self, triangle: Triangle, intercept: bool) -> Shrinkage:
        """Return the penalized problem for the rows that the triangle stands for."""

    @property
    def label(self) -> str:
        return self.function.capitalize()

    @property
    def plan(self) -> FoldPlan:
        return FoldPlan(self.folds, self.seed, self.groups, self.time)

    @property
    def rule(self) -> str | None:
        """The rule by which cross-validation chooses the penalty, or None if that is a number."""
        return self.penalty if isinstance(self.penalty, str) else None

    def require_suitable(self, formula: Formula) -> None:
        super().require_suitable(formula)
        if not formula.terms:
            raise LeastwiseError(f"{self.function} needs a predictor to penalize.")

    def columns(self, source: Source) -> list[str]:
        return self.plan.columns(source)

    def fit(self, problem: Problem) -> "PenalizedFit":
        # Even with a given penalty, asking for folds, groups or times asks for the error curve.
        is_cross_validated = self.rule or self.folds or not self.plan.is_random
        if not is_cross_validated:
            return PenalizedFit(self, Linearization.of(problem), None)
        whole, folds, description = fit_with_folds(self, problem, self.plan)
        return self._tuned(whole, folds, description)

    def fits_triangles(self, formula: Formula) -> bool:
        return True

    def fit_triangle(self, training: Linearization, folds: Folds) -> "PenalizedFit":
        if self.rule:
            return self._tuned(training, folds, "")
        return PenalizedFit(self, training, None)

    def _tuned(self, whole: Linearization, folds: Folds, description: str) -> "PenalizedFit":
        """Return the fit to all the rows, with the error curve that the folds give."""
        shrinkage = partial(self.shrinkage, intercept=whole.design.formula.intercept)
        return PenalizedFit(self, whole, error_curve(shrinkage, whole.triangle, folds, description))

    def restore(self, linearization: Linearization, state: Mapping[str, Any]) -> "PenalizedFit":
        from leastwise.estimators.penalized.record import loaded_curve

        return PenalizedFit(self, linearization, loaded_curve(state, bool(self.rule)))


@dataclass(frozen=True)
class LassoRegression(PenalizedRegression):
    """The lasso or, if its share `alpha` of the penalty is below 1, the elastic net."""

    alpha: float = 1.0

    function = "lasso"

    def __post_init__(self) -> None:
        super().__post_init__()
        given: Any = self.alpha
        if isinstance(given, bool) or not (isinstance(given, Real) and 0 <= float(given) <= 1):
            raise LeastwiseError(
                f"alpha must be a number from 0 (ridge) to 1 (the lasso), not {given!r:.60}. As in "
                "glmnet it mixes the two, and the size of the penalty is penalty=."
            )
        object.__setattr__(self, "alpha", float(given))

    @property
    def label(self) -> str:
        return "Lasso" if self.alpha == 1 else "Elastic net"

    @property
    def call_arguments(self) -> list[str]:
        return [] if self.alpha == 1 else [f"alpha = {self.alpha:.12g}"]

    def shrinkage(self, triangle: Triangle, intercept: bool) -> Shrinkage:
        if self.alpha == 1:
            return Lasso(triangle, intercept)
        return ElasticNet(triangle, intercept, self.alpha)


@dataclass(frozen=True)
class RidgeRegression(PenalizedRegression):
    function = "ridge"

    def shrinkage(self, triangle: Triangle, intercept: bool) -> Shrinkage:
        return Ridge(triangle, intercept)


class _NoCovariance(Covariance):
    """The covariance of a penalized fit, under which every standard error is NaN."""

    def std_errors(self, coordinates: Matrix) -> Vector:
        return np.full(len(coordinates), np.nan)


class PenalizedFit(Fit):
    """A ridge or lasso fit at one penalty.

    No column is aliased, because the penalty gives a coefficient even to collinear ones. The fit
    has no bread, (XᵀWX)⁻¹, and so no covariance.
    """

    abilities = (
        Has.ADDITIVE_ERRORS | Has.MEAN_ERROR_OF_ZERO | Has.INDEPENDENT_ROWS | Has.EVERY_COLUMN
    )
    kind = "a penalized fit"
    instead = (
        "Its coefficients are biased by design, and have no standard errors. Judge it by "
        "cross_validate() or score(), or fit the same formula with lm()."
    )
    convergence_slack = 0.0
    estimator: PenalizedRegression

    def __init__(
        self, estimator: PenalizedRegression, unpenalized: Linearization, curve: ErrorCurve | None
    ) -> None:
        triangle, intercept = unpenalized.triangle, unpenalized.design.formula.intercept
        self.curve = curve
        self.shrinkage = estimator.shrinkage(triangle, intercept)
        if estimator.rule:
            self.penalty = self.required_curve().chosen(estimator.rule)
        else:
            self.penalty = cast(float, estimator.penalty)
        (self.slopes,) = self.shrinkage.slopes(np.array([self.penalty]))
        super().__init__(estimator, unpenalized, self._as_solution(triangle))
        df_used = intercept + self.shrinkage.degrees_of_freedom(self.penalty, self.slopes)
        self.df_residual = max(self.nobs - round(df_used), 0)

    def _as_solution(self, triangle: Triangle) -> Solution:
        """Return the coefficients as a `Solution` with every column kept and no coordinates."""
        slopes, shift = self.slopes, self.shrinkage.shift
        empty = np.empty((len(slopes) + 1, 0))
        return Solution(
            kept=np.arange(len(slopes) + 1),
            aliased=np.arange(0),
            shift=shift,
            r=column_norms(triangle.r[:, :-1])[None],  # only the lengths, to judge rounding
            inverse=empty,
            qty=empty[0],
            dependencies=empty,
            noise=triangle.noise(),
            coefficients=np.append(shift[-1] - shift[1:-1] @ slopes, slopes),
            shifted_coefficients=np.append(0, slopes),
            rss=float(self.shrinkage.squared_errors(slopes[None], triangle)[0]),
            count=triangle.count,
        )

    def default_covariance(self) -> Covariance:
        return _NoCovariance(self, self.df_tests)

    def required_curve(self) -> ErrorCurve:
        """Return the error curve, or refuse if the fit was not cross-validated."""
        if self.curve is None:
            raise LeastwiseError(
                "This fit was given its penalty, and was not cross-validated. Fit it with folds=10."
            )
        return self.curve

    def at(self, penalty: float | str) -> "PenalizedFit":
        """Return the same model at another penalty, or by another rule, without reading rows."""
        return PenalizedFit(
            replace(self.estimator, penalty=penalty), self.linearization, self.curve
        )

    @cached_property
    def path(self) -> tuple[Vector, Matrix]:
        """A falling sequence of penalties, and a row of standardized slopes for each."""
        penalties = self.curve.penalties if self.curve else self.shrinkage.penalties()
        return penalties, self.shrinkage.standardized(penalties)

    @property
    def figures(self) -> dict[str, float]:
        mean_square = float(self.shrinkage.y @ self.shrinkage.y)
        total = mean_square * self.linearization.triangle.total_weight
        return {
            "r_squared": 1 - self.residual_squares / total if total else math.nan,
            "penalty": self.penalty,
            "nonzero": int(np.count_nonzero(self.slopes)),
            "rss": self.residual_squares,
        }

    @property
    def penalty_line(self) -> str:
        """The line of a summary that gives the penalty and says how it was chosen."""
        line = f"Penalty: {format_number(self.penalty, 4)}"
        rule = self.estimator.rule
        if rule and self.curve:
            line += f", by {RULES[rule]} in {self.curve.description}"
        return wrapped(line)

    @property
    def summary_text(self) -> SummaryText:
        figures = self.figures
        return SummaryText(
            [
                *self.penalty_line.split("\n"),
                f"Slopes other than 0: {figures['nonzero']:,} of {len(self.slopes):,}",
                f"R-squared on the {self.nobs:,} fitted rows:  "
                f"{format_general(figures['r_squared'])}",
                *deleted_rows_lines(self.observations),
            ]
        )

    @property
    def notes(self) -> list[str]:
        return [
            "The penalty shrinks the coefficients on purpose, so they have no standard errors or "
            "tests. To judge the predictions, use cross_validate()."
        ]

    def saved_state(self) -> Mapping[str, Any]:
        from leastwise.estimators.penalized.record import saved_curve

        return saved_curve(self.curve)
