"""Two-stage least squares, from one least-squares pass over the predictors and the instruments.

The *wide* regression has the model's own columns X, and then the excluded instruments. Each
endogenous column is regressed on the exogenous columns and the instruments, which gives X̂. The
estimate is that of y on X̂, and its residuals are y − Xb. All of it follows from the wide triangle.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from leastwise.design.coding import CodedTerm, code_terms
from leastwise.design.design import Design, encoded
from leastwise.design.evaluate import evaluate
from leastwise.design.learn import within_limits
from leastwise.design.matrix import ModelMatrix
from leastwise.estimators.absorbed.effects import AbsorbedEffects
from leastwise.estimators.absorbed.solve_within import absorbed_solve
from leastwise.fitting.abilities import Has
from leastwise.fitting.estimator import Estimator
from leastwise.fitting.fit import Fit, WorkingRows
from leastwise.fitting.group_effects import NO_EFFECTS, GroupEffects
from leastwise.fitting.linearization import Linearization
from leastwise.fitting.problem import Problem
from leastwise.fitting.summary_text import SummaryText, deleted_rows_lines, residual_error_line
from leastwise.formula.formula import Formula
from leastwise.formula.ivreg_spelling import parse_as_ivreg
from leastwise.linalg.basics import column_norms, r_factor
from leastwise.linalg.solution import Solution, solve
from leastwise.linalg.triangle import Triangle
from leastwise.support.arrays import Indices, Matrix, Vector
from leastwise.support.caching import cached_property
from leastwise.support.display.number_formats import format_general
from leastwise.support.errors import LeastwiseError, listing, plural


@dataclass(frozen=True)
class TwoStageLeastSquares(Estimator):
    """The estimator behind `ivreg`, and behind `lm` if its formula has instruments."""

    function, can_absorb, has_instruments = "ivreg", True, True

    @property
    def label(self) -> str:
        return "2SLS"

    def parsed(self, formula: str | Formula, columns: Sequence[str] | None) -> Formula:
        parsed = parse_as_ivreg(formula, columns)
        if not parsed.endogenous:
            raise LeastwiseError(
                "No predictor is endogenous. In y ~ x + w | z + w, the instruments follow the |, "
                "and x is endogenous because it is not among them. Without any, use lw.lm."
            )
        return parsed

    def for_formula(self, formula: Formula) -> Estimator:
        from leastwise.estimators.ols.estimator import OLS

        return self if formula.endogenous else OLS

    def fit(self, problem: Problem) -> "TwoStageFit":
        design = problem.design
        problem = replace(problem, design=_widened(design))
        wide = absorbed_solve(problem) if design.formula.absorbed else Linearization.of(problem)
        stages = Stages(design, wide.triangle)
        stages.require_identified()
        triangle = stages.second_triangle()
        solution = solve(triangle, design.formula.intercept)
        stages.require_same_rank(solution.kept)
        effects = wide.effects
        if isinstance(effects, AbsorbedEffects):
            effects = effects.with_slopes(solution)
        second = Linearization(design, wide.observations, triangle, solution, effects)
        return TwoStageFit(self, second, stages, wide.effects)

    def restore(self, linearization: Linearization, state: Mapping[str, Any]) -> "TwoStageFit":
        from leastwise.estimators.instruments.record import restored

        linearization, triangle = restored(linearization, _widened(linearization.design), state)
        return TwoStageFit(self, linearization, Stages(linearization.design, triangle))


class Stages:
    """The first-stage regressions of a design, from the `triangle` of its wide regression.

    `endogenous`, `exogenous` and `excluded` number those columns of the triangle. None of them has
    the constant.
    """

    def __init__(self, design: Design, triangle: Triangle) -> None:
        self.design, self.triangle = design, triangle
        self.endogenous_terms = [x for x in design.terms if x.term in design.formula.endogenous]
        self.endogenous = [column for term in self.endogenous_terms for column in term.columns]
        self.exogenous = [j for j in range(1, design.width + 1) if j not in self.endogenous]
        self.excluded = list(range(design.width + 1, len(triangle.r) - 1))

    def regression(self, response: int, columns: Sequence[int]) -> Solution:
        """Return the solution for one column of the triangle on some others, and any intercept."""
        chosen = [0, *columns, response]
        triangle = self.triangle
        own = Triangle(
            r_factor(triangle.r[:, chosen]),
            triangle.shift[chosen],
            triangle.count,
            triangle.slack[chosen],
        )
        return solve(own, self.design.formula.intercept)

    @cached_property
    def shift(self) -> Vector:
        """Return the shift of the triangle's columns, which without an intercept must be 0."""
        return self.triangle.shift if self.design.formula.intercept else 0 * self.triangle.shift

    @cached_property
    def projection(self) -> Matrix:
        """Return the matrix that takes the shifted wide columns to the shifted [1, X̂, y]."""
        matrix = np.eye(len(self.shift))[:, [*range(self.design.width + 1), -1]]
        instruments = [*self.exogenous, *self.excluded]
        for column in self.endogenous:
            first = self.regression(column, instruments)
            matrix[:, column] = 0
            matrix[[0, *instruments], column] = first.padded(first.shifted_coefficients)
        return matrix

    def second_triangle(self) -> Triangle:
        """Return the triangle of [1, X̂, y]."""
        wide, own = self.triangle, [*range(self.design.width + 1), -1]
        r = r_factor(wide.shifted_by(self.shift) @ self.projection)
        slack = wide.slack[own]
        # X̂ may cancel to pure noise, so it must remember the noise of its parts, and of X itself.
        inherited = wide.noise() @ np.abs(self.projection) + wide.noise()[own]
        slack[self.endogenous] = inherited[self.endogenous]
        return Triangle(r, self.shift[own], wide.count, slack)

    def require_identified(self) -> None:
        names = [self.design.column_names[j] for j in self.endogenous]
        if len(self.excluded) < len(names):
            raise LeastwiseError(
                f"There are too few instruments: {listing(names)} need at least {len(names)}, and "
                f"the formula has only {plural(len(self.excluded), 'column')}, from "
                f"{listing(self.design.formula.instruments)}."
            )

    def require_same_rank(self, kept: Indices) -> None:
        """Refuse instruments that leave X̂ with a lower rank than X has."""
        if len(kept) == self.design.width + self.design.formula.intercept:
            return
        if len(self.regression(-1, range(1, self.design.width + 1)).kept) > len(kept):
            formula = self.design.formula
            raise LeastwiseError(
                f"The instruments, {listing(formula.instruments)}, cannot identify the effect of "
                f"{listing(formula.endogenous)}. After the other predictors and any absorbed "
                "effects, too little of them is left, or they explain nothing of it."
            )


class TwoStageFit(Fit):
    """A fit whose linearization is the second stage, and whose residuals are those of X itself."""

    abilities = Fit.abilities | Has.ADDITIVE_ERRORS | Has.MEAN_ERROR_OF_ZERO | Has.PROJECTION
    kind = "a model with instruments"
    instead = "Use first_stage() to examine its instruments, and hypothesis() to test its terms."
    shows_residuals = shows_f_test = True

    def __init__(
        self,
        estimator: Estimator,
        second: Linearization,
        stages: Stages,
        wide_effects: GroupEffects = NO_EFFECTS,
    ) -> None:
        solution, wide = second.solution, stages.triangle
        combination = np.zeros(len(wide.r))
        combination[solution.kept], combination[-1] = -solution.shifted_coefficients, 1
        self.wide_residuals = wide.shifted_by(stages.shift) @ combination
        length = float(np.linalg.norm(self.wide_residuals))
        is_exact = length <= min(solution.rounding, 100 * solution.noise[-1])
        super().__init__(estimator, second, replace(solution, rss=0.0 if is_exact else length**2))
        self.stages, self._wide_effects = stages, wide_effects
        self._wide_design = _widened(self.design)

    def working_rows(self, matrix: ModelMatrix, linear: Vector, residuals: Vector) -> WorkingRows:
        """Return the rows of X̂, with the residuals of X."""
        wide, shift = self._wide_design, self.stages.shift
        others = [x for x in wide.formula.predictors if x.text not in matrix.variables]
        operands = evaluate(others, matrix.chunk, wide.recipe.learned)
        added = {
            v.text: encoded(wide.variables[v], x) for v, x in zip(others, operands, strict=True)
        }
        rows = replace(matrix, terms=wide.terms, variables={**matrix.variables, **added})
        if self.regresses_on_dummies:  # The exogenous columns are their own fitted values.
            for term in self.stages.endogenous_terms:
                fitted = rows.times(self.stages.projection[:-1, term.columns], shift[:-1])
                matrix = matrix.with_values(term, fitted + self.shift[term.columns, None])
            return WorkingRows(matrix, residuals)
        rows = self._wide_effects.regressors(rows)
        fitted = rows.times(self.stages.projection[:-1, 1:-1], shift[:-1])
        fitted += self.shift[1:, None]
        projected = rows.with_columns(fitted, rows.target)
        variables = {**matrix.variables, **projected.variables}  # with any absorbed levels
        return WorkingRows(replace(projected, variables=variables), residuals)

    @property
    def regresses_on_dummies(self) -> bool:
        has_endogenous_factor = any(term.is_grouped for term in self.stages.endogenous_terms)
        return super().regresses_on_dummies and not has_endogenous_factor

    @property
    def spreads(self) -> Vector:
        own = [*range(self.design.width), -1]
        return np.append(0, column_norms(self.stages.triangle.centred[:, own]))

    @property
    def column_means(self) -> Vector | None:
        return super().column_means if self.design.formula.intercept else None

    @cached_property
    def figures(self) -> dict[str, float]:
        """R² compares the residuals with the response's spread, and may be below 0."""
        total, rss = self.linearization.total_squares, self.residual_squares
        if not self.design.formula.intercept:
            total = float(np.square(self.stages.triangle.shifted_by(0.0)[:, -1]).sum())
        unexplained = rss / total if total else np.nan
        df_total = self.nobs - self.design.formula.intercept
        return {
            "r_squared": 1 - unexplained,
            "adj_r_squared": 1 - unexplained * df_total / (self.df_residual or np.nan),
            "sigma": self.scale,
            "rss": rss,
        }

    @property
    def summary_text(self) -> SummaryText:
        r_squared, adjusted = (
            format_general(self.figures[x]) for x in ("r_squared", "adj_r_squared")
        )
        lines = [
            *self.effects.summary_lines(self.design.formula),
            residual_error_line(self.scale, self.df_residual),
            *deleted_rows_lines(self.observations),
            f"Multiple R-squared:  {r_squared},\tAdjusted R-squared:  {adjusted} ",
        ]
        return SummaryText(lines)

    def saved_state(self) -> Mapping[str, Any]:
        from leastwise.estimators.instruments.record import saved_state

        return saved_state(self.linearization, self.stages.triangle)


@dataclass(frozen=True)
class _WideDesign(Design):
    """A design whose terms keep the coding that they have in their own stage."""

    coded: Sequence[CodedTerm] = field(default=())

    @cached_property
    def terms(self) -> list[CodedTerm]:
        return list(self.coded)


def _widened(design: Design) -> Design:
    """Return the design of the wide regression."""
    formula = design.formula
    first_stage = formula.exogenous.terms + formula.instruments
    first = replace(formula.exogenous, terms=tuple(sorted(first_stage, key=len)))
    coded, start = list(design.terms), design.width + 1
    for term in code_terms(first, design.variables):
        if term.term in formula.instruments:
            coded.append(replace(term, start=start))
            start += term.width
    wide = replace(first, terms=tuple(term.term for term in coded))
    fields = {name: getattr(design, name) for name in Design.__dataclass_fields__}
    fields["recipe"] = replace(design.recipe, formula=wide)
    return within_limits(_WideDesign(**fields, coded=coded))
