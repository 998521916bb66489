"""A fitted model without its rows: all that summaries, effects, plots and covariances may know.

The *kept* columns have a coefficient, and the *aliased* ones are combinations of earlier columns.
With the bread (XᵀWX)⁻¹ = L Lᵀ, the *coordinates* of a combination c of the coefficients are c L.
The linear predictor is η, and the mean of the response is μ.
"""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from leastwise.data.sources.source import Source
from leastwise.design.design import Design
from leastwise.design.matrix import ModelMatrix
from leastwise.fitting.abilities import NEEDS, Has
from leastwise.fitting.combinations import Combinations
from leastwise.fitting.covariance import Covariance
from leastwise.fitting.family import Family
from leastwise.fitting.group_effects import EffectsOfNewRows
from leastwise.fitting.large_factor import LargeFactor
from leastwise.fitting.linearization import Linearization
from leastwise.fitting.links import IDENTITY, LOG, Link
from leastwise.fitting.riders import Riders
from leastwise.fitting.summary_text import SummaryText, deleted_rows_lines, heading_of
from leastwise.formula.syntax import is_call
from leastwise.linalg.basics import column_norms
from leastwise.linalg.solution import Solution
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.caching import cached_property
from leastwise.support.display.number_formats import format_general
from leastwise.support.errors import LeastwiseError

if TYPE_CHECKING:
    from leastwise.fitting.estimator import Estimator
    from leastwise.fitting.fitted_chunk import FittedChunk


# From the values at which some coefficients are held, by column, to the least deviance that the
# others can reach and the number of parameters that are still estimated.
RestrictedDeviance: TypeAlias = Callable[[Mapping[int, float]], tuple[float, int]]


@dataclass(frozen=True)
class WorkingRows:
    """Some rows' terms in the estimating equations, Σ weight × regressors × residual = 0.

    Every sandwich covariance is computed from these terms alone.
    """

    regressors: ModelMatrix  # The weights of this matrix are the working weights.
    residuals: Vector


class Fit:
    """The base class of all fits. Each estimator's subclass overrides what differs for it."""

    abilities = Has.TESTS | Has.SCORES | Has.INDEPENDENT_ROWS | Has.EVERY_COLUMN
    # When `require` refuses a method, its message names the fit by `kind` and advises `instead`.
    kind = "this model"
    instead = "Fit the same formula with lm() for it."
    link = IDENTITY
    family: Family | None = None  # This is None if the variance does not depend on the mean.
    # These kinds of finding from `check` are no problem, because the estimator allows for them.
    allows_for: Collection[str] = ()
    # These say whether a summary shows the residuals' quartiles, and the test that slopes are 0.
    shows_residuals = shows_f_test = False
    usual_anova_type = 1  # `anova` gives this type by default, if the terms have an order.
    # A restricted (REML) likelihood is that of the residuals, and so of other data whenever the
    # fixed effects change.
    is_reml = False
    # An iteration stops short of the exact answer, so √RSS recomputed from the rows may differ
    # from the stored value by this share.
    convergence_slack = 1e-6

    def __init__(
        self, estimator: "Estimator", linearization: Linearization, solution: Solution | None = None
    ) -> None:
        """The estimates are those of the linearization, unless another `solution` is given."""
        self.estimator = estimator
        self.linearization = linearization
        self.design = linearization.design
        self.observations = linearization.observations
        self.effects = linearization.effects
        self.riders = Riders()
        self._solution = solution or linearization.solution
        self.kept = self._solution.kept
        self.aliased = self._solution.aliased
        self.nobs = self._solution.count
        self.rank = len(self.kept)
        self.df_model = self.rank - self.design.formula.intercept
        self.df_residual = max(self.nobs - self.rank - self.effects.parameters, 0)

    # Abilities

    def has(self, ability: Has) -> bool:
        return ability in self.abilities and not ability & self.effects.rule_out

    def require(self, abilities: Has, what: str) -> None:
        """Refuse the method named `what`, with a reason and a remedy, if an ability is missing."""
        for ability in abilities:
            if not self.has(ability):
                cause = self.effects if ability in self.abilities else self
                raise LeastwiseError(
                    f"{what} is not available for {cause.kind}. It needs {NEEDS[ability]}. "
                    f"{cause.instead}"
                )

    # Uncertainty

    @property
    def residual_squares(self) -> float:
        """Return the sum of the squared weighted residuals: the RSS, or Pearson's statistic."""
        return self._solution.rss

    @property
    def deviance(self) -> float:
        """Return the sum of the rows' deviances. Without a family, that is `residual_squares`."""
        return self.residual_squares

    @property
    def scale(self) -> float:
        """Return σ, the square root of the dispersion. The classical covariance is σ² (XᵀWX)⁻¹."""
        return math.sqrt(self.residual_squares / self.df_residual) if self.df_residual else math.nan

    @property
    def df_tests(self) -> float:
        """Return the degrees of freedom of the t tests, which are infinite for z tests."""
        return self.df_residual

    @property
    def parameters(self) -> int:
        """Return the number of estimated coefficients, including any absorbed effects."""
        return self.nobs - self.df_residual

    @property
    def likelihood_parameters(self) -> int:
        """Return the number of parameters of a normal likelihood, which include the variance."""
        return self.parameters + 1

    def default_covariance(self) -> Covariance:
        """Return the covariance that is used unless `vcov=` asks for another."""
        return Covariance(self, self.df_tests)

    @property
    def curvature_correction(self) -> Matrix | None:
        """Return the inverse of the derivative of the estimating equations, in coordinates.

        None stands for the identity, which is right whenever the true bread is (XᵀWX)⁻¹.
        """
        return None

    def leverage_of_scores(self, fitted: "FittedChunk") -> Vector:
        """Return the leverage by which HC2 to HC4 inflate the score of each row."""
        return fitted.influence.leverage

    # Fitted values and residuals

    @property
    def link_to_data(self) -> Link:
        """Return the link from the data's own units to η, which may be a log in the response."""
        response = self.design.formula.response
        is_logged = response and is_call(response, "log") and len(response.children) == 1
        return LOG if is_logged and self.link.is_identity else self.link

    def rows_used(self, matrix: ModelMatrix) -> ModelMatrix:
        """Return the complete rows that the fit did not set aside, with absorbed levels coded."""
        return self.effects.coded(matrix)

    def linear_predictor(self, matrix: ModelMatrix) -> tuple[Vector, Vector]:
        """Return η and y − μ for some of the rows used. Without a response, y − μ is empty."""
        linear, residuals = self.without_effects(matrix)
        if (effects := self.effects.of_rows(matrix)) is not None:
            linear = linear + effects
            residuals = residuals - effects[: len(residuals)]
        if self.link.is_identity or matrix.response is None:
            return linear, residuals
        return linear, matrix.response - self.link.mean(linear)

    def without_effects(self, matrix: ModelMatrix) -> tuple[Vector, Vector]:
        """Return Xb + offset, and y minus that, leaving out any group effects.

        Both are computed from the shifted columns, so that large means cost no digits.
        """
        multipliers, constant = self.shifted_equation()
        shifted = matrix.times(multipliers[:, None], self.shift)[0]
        values = shifted + constant
        residuals = values[:0] if matrix.response is None else (matrix.target - constant) - shifted
        return values if matrix.offset is None else values + matrix.offset, residuals

    def shifted_equation(self) -> tuple[Vector, float]:
        """Return the m and c for which Xb is `([1, X] - shift) @ m + c`."""
        solution = self._solution
        return solution.padded(solution.shifted_coefficients[:, None])[:, 0], solution.shift[-1]

    def working_rows(self, matrix: ModelMatrix, linear: Vector, residuals: Vector) -> WorkingRows:
        """Return some rows' terms in the estimating equations, given their η and their y − μ."""
        return WorkingRows(self.effects.regressors(matrix), residuals)

    def weighted_residuals(self, matrix: ModelMatrix, linear: Vector, residuals: Vector) -> Vector:
        """Return the Pearson residuals: each y − μ over its relative standard deviation."""
        return matrix.weighted(residuals)

    def trials(self, matrix: ModelMatrix) -> Vector | float:
        """Return the number of trials of which each row's response is a proportion, or else 1."""
        return 1.0

    def decorrelated(self, weighted: Matrix, matrix: ModelMatrix) -> Matrix:
        """Return some rows' weighted columns, transformed so that their errors are independent."""
        return weighted

    # The coefficients and their combinations

    @property
    def estimated(self) -> Combinations:
        """Return the coefficients of the kept columns as combinations, whose coordinates are L."""
        return Combinations(self._solution.coefficients, self._solution.root)

    @property
    def coefficients(self) -> Vector:
        """Return a coefficient for each column of the model, with NaN for an aliased column."""
        full = self._solution.padded(self._solution.coefficients)
        full[self.aliased] = np.nan
        full[list(self.infinite_columns)] = list(self.infinite_columns.values())
        return full[self.design.in_model]

    def by_coefficient(self, values: Matrix) -> Matrix:
        """Return `values`, a row for each kept column, with NaN where no estimate is finite."""
        full = self._solution.padded(values)
        full[[*self.aliased, *self.infinite_columns]] = np.nan
        return full[self.design.in_model]

    @property
    def infinite_columns(self) -> Mapping[int, float]:
        """Return the columns whose estimates run off to infinity, each with its limit.

        The limit is NaN for a column whose direction the data leaves open.
        """
        return {}

    @property
    def coefficient_noise(self) -> Vector:
        """Return how large each kept coefficient could be from rounding alone."""
        return self._solution.rounding * column_norms(self._solution.root.T)

    @cached_property
    def qty(self) -> Vector:
        """Return R b without the intercept's entry. For least squares, R b is Qᵀy.

        These are the estimates along the axes of the coordinates. They are 0 if an exact fit
        explains nothing but rounding, as when the response is constant.
        """
        qty = self._solution.qty[int(self.design.formula.intercept) :]
        is_noise = not self.residual_squares and qty @ qty <= self._solution.noise[-1] ** 2
        return qty * 0 if is_noise else qty

    @cached_property
    def dependencies(self) -> dict[int, list[int]]:
        """Return, for each aliased column, the kept columns of which it is a combination."""
        if not len(self.aliased):
            return {}
        involved = self._solution.involved_in_dependencies().T
        return {int(j): self.kept[k].tolist() for j, k in zip(self.aliased, involved, strict=True)}

    def combine(
        self, multipliers: Matrix, with_coordinates: bool = True, precision: float = 0.0
    ) -> Combinations:
        """Return a combination of the coefficients for each row of multipliers of [1, X].

        A combination that is not estimable is NaN. `precision` is the relative error in the
        multipliers, such as that of a numerical derivative, and that much is forgiven in judging
        estimability. Unless `with_coordinates` is true, the coordinates may be left empty.
        """
        solution = self._solution
        shifted = multipliers - np.outer(multipliers[:, 0], solution.shift[:-1])
        kept = shifted[:, self.kept]
        values = kept @ solution.shifted_coefficients + multipliers[:, 0] * solution.shift[-1]
        if not (with_coordinates or len(self.aliased)):
            return Combinations(values, np.empty((len(values), 0)))
        violations = shifted @ solution.null_vectors
        allowed = precision * (np.abs(shifted) @ np.abs(solution.null_vectors))
        violations[np.abs(violations) < allowed] = 0
        return self._if_estimable(values, kept @ solution.inverse, violations)

    def difference(self, multipliers: Matrix) -> Combinations:
        """Return `combine(multipliers)` for differences of predictions, with mere rounding as 0."""
        found = self.combine(multipliers)
        # The coordinates of the overall mean have length 1 / √(total weight), which sets the scale.
        least = 1e-12 / math.sqrt(self.linearization.triangle.total_weight)
        is_noise = column_norms(found.coordinates.T) < least
        found.values[is_noise] = found.coordinates[is_noise] = 0
        return found

    def predict(self, matrix: ModelMatrix, with_coordinates: bool) -> Combinations:
        """Return η for any rows, or NaN where it is not estimable. X is never written out."""
        return self.predict_with(self.effects.of_new_rows(matrix), matrix, with_coordinates)

    def predict_for_population(self, matrix: ModelMatrix, with_coordinates: bool) -> Combinations:
        """Return what `predict` does, but with any random effects at their mean of 0."""
        return self.predict(matrix, with_coordinates)

    def predict_with(
        self, effects: EffectsOfNewRows, matrix: ModelMatrix, with_coordinates: bool
    ) -> Combinations:
        """Return η for any rows, given what their groups' effects add to it."""
        values = self.without_effects(matrix)[0] + effects.values
        if not (with_coordinates or len(self.aliased)):
            return Combinations(values, np.empty((matrix.size, 0)))
        violations = matrix.times(self._solution.null_vectors, self.shift).T - effects.aliased_parts
        return self._if_estimable(values, self.coordinates(matrix).T, violations)

    def _if_estimable(
        self, values: Vector, coordinates: Matrix, violations: Matrix
    ) -> Combinations:
        """Return the combinations, with NaN for any that is not orthogonal to the null vectors."""
        if len(self.aliased):
            unknown = ~self._solution.is_estimable(violations, coordinates)
            values[unknown] = coordinates[unknown] = np.nan
        return Combinations(values, coordinates)

    # Coordinates

    @property
    def shift(self) -> Vector:
        """Return the values, near the means, that are subtracted from [1, X] to preserve digits."""
        return self._solution.shift[:-1]

    def coordinates(self, matrix: ModelMatrix, axes: Matrix | None = None) -> Matrix:
        """Return the coordinates of each row of a model matrix, as a column for each row.

        If `axes` is given, the coordinates are projected on its columns.
        """
        inverse = self._solution.inverse if axes is None else self._solution.inverse @ axes
        return matrix.times(self._solution.padded(inverse), self.shift)

    def coordinates_of_sums(self, sums: Matrix) -> Matrix:
        """Return the coordinates of each column of `sums`, which sums rows of shifted [1, X]."""
        return self._solution.inverse.T @ sums[self.kept]

    @property
    def regresses_on_dummies(self) -> bool:
        """Return whether the regressors keep the dummies of X's large factors, which are sparse."""
        return not self.effects.hold_intercept

    @cached_property
    def large_factor(self) -> LargeFactor | None:
        """Return a quicker form of the coordinates, or None unless one factor has most columns."""
        term = LargeFactor.term_in(self.design)
        if not (term and self.regresses_on_dummies and self.has(Has.TESTS)):
            return None
        return LargeFactor.of(term, self._solution.padded(self._solution.inverse), self.shift)

    # Other fits

    def recoded(self, design: Design) -> "Fit | None":
        """Return the fit of another design to the same rows, or None if that needs the rows."""
        return None

    def restricted_deviance(self, source: Source) -> RestrictedDeviance:
        """Return the function that refits the rows with some coefficients held fixed.

        Only a fit with `Has.DEVIANCE` has one.
        """
        raise NotImplementedError

    def has_deviance(self, found: float) -> bool:
        """Return whether a deviance that was found another way is this fit's, up to rounding."""
        length = self.residual_squares**0.5
        allowed = self._solution.rss_tolerance + self.convergence_slack * length
        return bool(abs(found**0.5 - length) <= allowed)

    @property
    def response_moments(self) -> tuple[float, float, float]:
        """Return the total weight, and the mean and standard deviation of y minus any offset."""
        triangle = self.linearization.triangle
        spread = math.sqrt(max(self.linearization.total_squares, 0) / triangle.total_weight)
        return triangle.total_weight, float(triangle.means[-1]), spread

    @property
    def spreads(self) -> Vector:
        """Return the length of each column of [1, X, y] after centring. The constant's is 0."""
        return self.linearization.spreads

    def shares_rows(self, other: "Fit") -> bool:
        """Return whether two fits have the same responses and weights, judged by their sums."""
        ours, theirs = self.design.formula, other.design.formula
        if self.nobs != other.nobs or ours.response != theirs.response:
            return False
        weight, *moments = self.response_moments
        other_weight, *other_moments = other.response_moments
        weights_agree = np.allclose(
            [weight, self.observations.log_weights],
            [other_weight, other.observations.log_weights],
            rtol=1e-9,
            atol=1e-12 * self.nobs,
        )
        moments_agree = np.allclose(moments, other_moments, rtol=1e-12, atol=1e-9 * moments[1])
        # The moments are of y minus the offset, so they cannot be compared if the offsets differ.
        return weights_agree and (moments_agree or ours.offsets != theirs.offsets)

    @property
    def is_weighted(self) -> bool:
        return self.design.recipe.weights is not None or self.design.formula.has_bound_response

    @property
    def column_means(self) -> Vector | None:
        """Return the unweighted means of [1, X], or None if finding them needs the rows."""
        if self.is_weighted or not self.has(Has.ADDITIVE_ERRORS):
            return None
        return self.linearization.triangle.means[:-1]

    # What is shown and saved

    @property
    def figures(self) -> dict[str, float]:
        """Return the statistics of the whole fit, such as R², which `glance` and `compare` show."""
        return {}

    @property
    def summary_text(self) -> SummaryText:
        """Return the lines of a printed summary that depend on the estimator."""
        lines = [f"{heading_of(name)}: {format_general(x)}" for name, x in self.figures.items()]
        effects = self.effects.summary_lines(self.design.formula)
        return SummaryText([*effects, *lines, *deleted_rows_lines(self.observations)])

    @property
    def brief_lines(self) -> list[str]:
        """Return the lines that `print` shows under the coefficients."""
        return []

    @property
    def notes(self) -> list[str]:
        """Return the sentences that a summary should add at its end."""
        return self.effects.notes

    def saved_state(self) -> Mapping[str, Any]:
        """Return what `Estimator.restore` needs besides the linearization, as JSON values."""
        return {}
