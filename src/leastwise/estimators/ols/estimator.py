"""Ordinary and weighted least squares, with or without absorbed effects."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

from leastwise.design.design import Design
from leastwise.design.recode import recoding_matrix, shared_columns
from leastwise.estimators.absorbed.solve_within import absorbed_solve
from leastwise.estimators.instruments.estimator import TwoStageLeastSquares
from leastwise.estimators.ols.figures import least_squares_figures
from leastwise.fitting.abilities import Has
from leastwise.fitting.estimator import Estimator
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.folds import Folds
from leastwise.fitting.group_effects import GroupEffects
from leastwise.fitting.linearization import Linearization
from leastwise.fitting.problem import Problem
from leastwise.fitting.summary_text import SummaryText, deleted_rows_lines, residual_error_line
from leastwise.formula.formula import Formula
from leastwise.linalg.solution import solve
from leastwise.support.caching import cached_property
from leastwise.support.display.number_formats import format_general


@dataclass(frozen=True)
class OrdinaryLeastSquares(Estimator):
    """The estimator behind `lm`. It has no options, so the one instance `OLS` serves all fits."""

    function = "lm"
    can_absorb = True

    @property
    def label(self) -> str:
        return "Least squares"

    def for_formula(self, formula: Formula) -> Estimator:
        return TwoStageLeastSquares() if formula.endogenous else self

    def fit(self, problem: Problem) -> "LeastSquares":
        if problem.design.formula.absorbed:
            return LeastSquares(absorbed_solve(problem))
        return LeastSquares(Linearization.of(problem))

    def restore(self, linearization: Linearization, state: Mapping[str, Any]) -> "LeastSquares":
        from leastwise.estimators.absorbed.record import with_saved_effects
        from leastwise.support.records import require_agreement

        require_agreement(bool(state) == bool(linearization.design.formula.absorbed), "effects")
        if state:  # least squares saves nothing of its own but the absorbed effects
            linearization = with_saved_effects(linearization, state)
        return LeastSquares(linearization)

    def shares_passes(self, formula: Formula) -> bool:
        return not formula.absorbed

    def fits_triangles(self, formula: Formula) -> bool:
        return not formula.absorbed

    def fit_triangle(self, training: Linearization, folds: Folds) -> "LeastSquares":
        return LeastSquares(training)


OLS = OrdinaryLeastSquares()


class LeastSquares(Fit):
    """A least-squares fit.

    Its triangle is the R factor of the weighted `[1, X, y]`. Every smaller model follows from that
    triangle, without a pass over the rows.
    """

    # It has every ability but these two, whose work its sums of squares do exactly.
    abilities = ~(Has.DEVIANCE | Has.MAXIMUM_LIKELIHOOD)
    shows_residuals = shows_f_test = True
    convergence_slack = 0.0

    def __init__(self, linearization: Linearization) -> None:
        super().__init__(OLS, linearization)
        self.triangle, self.solution = linearization.triangle, linearization.solution
        self.rss = self.solution.rss
        self.variance = self.rss / self.df_residual if self.df_residual else math.nan
        self.sigma = math.sqrt(self.variance)

    def recoded(self, design: Design) -> "LeastSquares | None":
        """Return the fit of a design whose columns are combinations of this fit's, or else None."""
        if (columns := shared_columns(self.design, design)) is not None:
            triangle = self.triangle.select(columns)
        elif (combinations := recoding_matrix(self.design, design)) is not None:
            triangle = self.triangle.combine(combinations)
        else:
            return None
        solution = solve(triangle, design.formula.intercept)
        effects = _CountedEffects(self.effects.parameters)
        return LeastSquares(Linearization(design, self.observations, triangle, solution, effects))

    @property
    def total_squares(self) -> float:
        """The total sum of squares, against which R² is measured.

        It is taken about the mean of the response or, as in R, about zero if the model has no
        intercept.
        """
        if self.effects.hold_intercept:
            return self.linearization.total_squares
        return float(self.qty @ self.qty) + self.rss

    @cached_property
    def figures(self) -> dict[str, float]:
        """R², σ and the rest. With absorbed effects, R² counts what those explain as well."""
        explained = float(self.qty @ self.qty)
        by_effects = self.total_squares - (explained + self.rss)
        as_arrays = least_squares_figures(
            explained + by_effects,
            self.rss,
            self.nobs,
            self.df_residual,
            self.design.formula.intercept,
            self.observations.log_weights,
        )
        figures = {name: float(value) for name, value in as_arrays.items()}
        if self.effects.hold_intercept:
            figures["within_r_squared"] = explained / ((explained + self.rss) or math.nan)
        return figures

    @property
    def summary_text(self) -> SummaryText:
        shown = {name: format_general(value) for name, value in self.figures.items()}
        lines = self.effects.summary_lines(self.design.formula)
        if "within_r_squared" in shown:
            lines.append(f"Within R-squared:  {shown['within_r_squared']}")
        lines.append(residual_error_line(self.sigma, self.df_residual))
        lines += deleted_rows_lines(self.observations)
        if self.parameters > self.design.formula.intercept:
            lines.append(
                f"Multiple R-squared:  {shown['r_squared']},"
                f"\tAdjusted R-squared:  {shown['adj_r_squared']} "
            )
        return SummaryText(lines)

    @property
    def notes(self) -> list[str]:
        notes = self.effects.notes
        if self.df_residual and math.isnan(self.figures["r_squared"]):
            notes.append("The response is constant, so R-squared is undefined.")
        elif self.df_residual and not self.rss:
            notes.append(
                "The fit is exact up to rounding, so the tests mean nothing. "
                "Is the response computed from the predictors?"
            )
        if self.design.formula.intercept or not self.rank:
            return notes
        centred = self.linearization.total_squares
        if centred > self.solution.noise[-1] ** 2:  # the response varies by more than rounding
            notes.append(
                "With no intercept, R-squared is measured about zero and cannot be compared with "
                "that of a model that has one. "
                f"Centred about the mean, it is {1 - self.rss / centred:.4g}."
            )
        return notes

    def saved_state(self) -> Mapping[str, Any]:
        from leastwise.estimators.absorbed.record import saved_effects

        return saved_effects(self.linearization) if self.design.formula.absorbed else {}


@dataclass(frozen=True)
class _CountedEffects(GroupEffects):
    """All that a recoded triangle keeps of any absorbed effects: their degrees of freedom."""

    count: int

    @property
    def parameters(self) -> int:
        return self.count


def as_least_squares(
    data: FittedData[Fit], what: str, needs: Has = Has.SUMS_OF_SQUARES
) -> FittedData[LeastSquares]:
    """Return the same data typed as least squares, or refuse a fit of any other kind.

    `what` names the work in the refusal, and `needs` holds any further abilities that it requires.
    """
    data.fit.require(Has.SUMS_OF_SQUARES | needs, what)
    return cast(FittedData[LeastSquares], data)


def ordinary_fit(data: FittedData[Fit]) -> FittedData[LeastSquares]:
    """Return the least-squares fit of the same design to the same rows. This may cost a pass."""
    fit = data.fit
    if fit.has(Has.SUMS_OF_SQUARES):
        return cast(FittedData[LeastSquares], data)
    if fit.has(Has.ADDITIVE_ERRORS) and not fit.design.formula.instruments:
        # The linearization of such a fit is the least-squares fit.
        return FittedData(LeastSquares(fit.linearization), data.source)
    design = fit.design.for_formula(replace(fit.design.formula, endogenous=(), instruments=()))
    return FittedData(OLS.fit(Problem(design, data.verified_source())), data.source)
