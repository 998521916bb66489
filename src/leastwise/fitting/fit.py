"""A fitted model without its rows: all that summaries, effects, plots and covariances may know."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise.design.design import Design
from leastwise.design.matrix import ModelMatrix
from leastwise.fitting.abilities import NEEDS, Has
from leastwise.fitting.combinations import Combinations
from leastwise.fitting.covariance import Covariance
from leastwise.fitting.large_factor import LargeFactor
from leastwise.fitting.linearization import Linearization
from leastwise.fitting.links import IDENTITY
from leastwise.fitting.summary_text import SummaryText, deleted_rows_lines, heading_of
from leastwise.linalg.basics import column_norms
from leastwise.linalg.solution import Solution
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.display.number_formats import format_general
from leastwise.support.errors import LeastwiseError

if TYPE_CHECKING:
    from leastwise.fitting.estimator import Estimator
    from leastwise.fitting.fitted import FittedChunk


@dataclass(frozen=True)
class WorkingRows:
    """Some rows of the estimating equations, which are Σ weight × regressors × residual = 0.

    Every sandwich covariance reads these and nothing else.
    """

    regressors: ModelMatrix  # its weights are the working weights
    residuals: Vector


class Fit:
    """An estimator subclasses this, and overrides whatever is different for it."""

    abilities = Has.TESTS | Has.SCORES | Has.INDEPENDENT_ROWS | Has.EVERY_COLUMN
    # The words with which a method that needs some other ability is refused.
    kind, instead = "this model", "Fit the same formula with lm() for it."
    link = IDENTITY
    # The kinds of finding of `check` that are no problem, since the estimator allows for them.
    allows_for: Collection[str] = ()
    # Whether a summary has the quartiles of the residuals, and the test that all slopes are 0.
    shows_residuals = shows_f_test = False
    # The share by which the length of the residuals may differ from that in the linearization.
    convergence_slack = 1e-6

    def __init__(
        self, estimator: "Estimator", linearization: Linearization, solution: Solution | None = None
    ) -> None:
        """The estimates are those of the linearization, unless another `solution` is given."""
        self.estimator, self.linearization = estimator, linearization
        self.design, self.observations = linearization.design, linearization.observations
        self.effects = linearization.effects
        self._solution = solution or linearization.solution
        self.kept, self.aliased = self._solution.kept, self._solution.aliased
        self.nobs, self.rank = self._solution.count, len(self.kept)
        self.df_model = self.rank - self.design.formula.intercept
        self.df_residual = max(self.nobs - self.rank - self.effects.parameters, 0)

    # What it can do

    def has(self, ability: Has) -> bool:
        return ability in self.abilities and not ability & self.effects.rule_out

    def require(self, abilities: Has, what: str) -> None:
        """Refuse `what`, with the reason and the remedy, unless the fit has these abilities."""
        for ability in (each for each in abilities if not self.has(each)):
            cause = self.effects if ability in self.abilities else self
            raise LeastwiseError(
                f"{what} is not available for {cause.kind}. It needs {NEEDS[ability]}. "
                f"{cause.instead}"
            )

    # Its uncertainty

    @property
    def residual_squares(self) -> float:
        """The sum of the squared weighted residuals: the RSS, or Pearson's statistic."""
        return self._solution.rss

    @property
    def scale(self) -> float:
        """The root of the dispersion. The classical covariance is its square times the bread."""
        return math.sqrt(self.residual_squares / self.df_residual) if self.df_residual else math.nan

    @property
    def df_tests(self) -> float:
        """The degrees of freedom of its t tests. They are infinite for z tests."""
        return self.df_residual

    @property
    def parameters(self) -> int:
        """The rank, with that of any absorbed effects."""
        return self.nobs - self.df_residual

    def default_covariance(self) -> Covariance:
        """The covariance that serves unless `vcov=` asks for another."""
        return Covariance(self, self.df_tests)

    @property
    def curvature_correction(self) -> Matrix | None:
        """The inverse derivative of the estimating equations, in coordinates.

        It is None if it is the identity, as it is wherever the bread is that of the working rows.
        """
        return None

    def leverage_of_scores(self, fitted: "FittedChunk") -> Vector:
        """The leverage by which HC2 to HC4 inflate the score of each row."""
        return fitted.influence.leverage

    # What it says of the rows

    def rows_used(self, matrix: ModelMatrix) -> ModelMatrix:
        """Those complete rows that the estimator did not set aside, with their levels coded."""
        return self.effects.coded(matrix)

    def linear_predictor(self, matrix: ModelMatrix) -> tuple[Vector, Vector]:
        """η for some of the rows used, and the residuals y − μ if the matrix has a response."""
        linear, residuals = self.without_effects(matrix)
        if (effects := self.effects.of_rows(matrix)) is not None:
            linear, residuals = linear + effects, residuals - effects[: len(residuals)]
        if self.link.is_identity or matrix.response is None:
            return linear, residuals
        return linear, matrix.response - self.link.mean(linear)

    def without_effects(self, matrix: ModelMatrix) -> tuple[Vector, Vector]:
        """Xb plus any offset, and the response less that. A large mean costs these no digits."""
        shift, coefficients = self._solution.shift, self._solution.shifted_coefficients
        shifted = matrix.times(self._solution.padded(coefficients[:, None]), shift[:-1])[0]
        values = shifted + shift[-1]
        residuals = values[:0] if matrix.response is None else (matrix.target - shift[-1]) - shifted
        return values if matrix.offset is None else values + matrix.offset, residuals

    def working_rows(self, matrix: ModelMatrix, linear: Vector, residuals: Vector) -> WorkingRows:
        """The estimating equations of some rows, from their η and their y − μ."""
        return WorkingRows(self.effects.regressors(matrix), residuals)

    def weighted_residuals(self, matrix: ModelMatrix, linear: Vector, residuals: Vector) -> Vector:
        """The residuals y − μ, each over its own relative standard deviation: Pearson's."""
        return matrix.weighted(residuals)

    def decorrelated(self, weighted: Matrix, matrix: ModelMatrix) -> Matrix:
        """Weighted columns of some rows, transformed so that their errors would be independent."""
        return weighted

    # The coefficients and their combinations

    @property
    def estimated(self) -> Combinations:
        """The coefficients of the kept columns. Their coordinates L make the bread, L Lᵀ."""
        return Combinations(self._solution.coefficients, self._solution.root)

    @property
    def coefficients(self) -> Vector:
        """One for each name of the design, with NaN for an aliased column."""
        return self.by_coefficient(self._solution.coefficients)

    def by_coefficient(self, values: Matrix) -> Matrix:
        """Rows for the kept columns, among rows of NaN for the aliased ones."""
        full = self._solution.padded(values)
        full[self.aliased] = np.nan
        return full[self.design.in_model]

    @property
    def coefficient_noise(self) -> Vector:
        """How large each kept coefficient could be from rounding alone."""
        return self._solution.rounding * column_norms(self._solution.root.T)

    @cached_property
    def qty(self) -> Vector:
        """The slopes on the last axes of the coordinates. For least squares these are Qᵀy."""
        qty = self._solution.qty[int(self.design.formula.intercept) :]
        is_noise = not self.residual_squares and qty @ qty <= self._solution.noise[-1] ** 2
        return qty * 0 if is_noise else qty

    @cached_property
    def dependencies(self) -> dict[int, list[int]]:
        """For each aliased column, the kept ones of which it is a combination."""
        if not len(self.aliased):
            return {}
        involved = self._solution.involved_in_dependencies().T
        return {int(j): self.kept[k].tolist() for j, k in zip(self.aliased, involved, strict=True)}

    def combine(
        self, multipliers: Matrix, with_coordinates: bool = True, precision: float = 0.0
    ) -> Combinations:
        """The combinations that have these rows of multipliers, over the constant and the columns.

        If the multipliers have a relative error, such as that of a numerical derivative, its size
        is their `precision`. They are then estimable if they would be without it.
        """
        solution = self._solution
        shifted = multipliers - np.outer(multipliers[:, 0], solution.shift[:-1])
        kept = shifted[:, self.kept]
        values = kept @ solution.shifted_coefficients + multipliers[:, 0] * solution.shift[-1]
        if not (with_coordinates or len(self.aliased)):
            return Combinations(values, np.empty((len(values), 0)))
        breaches = shifted @ solution.null_vectors
        allowed = precision * (np.abs(shifted) @ np.abs(solution.null_vectors))
        breaches[np.abs(breaches) < allowed] = 0
        return self._if_estimable(values, kept @ solution.inverse, breaches)

    def difference(self, multipliers: Matrix) -> Combinations:
        """`combine` for differences of predictions. One that is mere rounding is 0."""
        found = self.combine(multipliers)
        least = 1e-12 / math.sqrt(self.linearization.triangle.total_weight)
        is_noise = column_norms(found.coordinates.T) < least
        found.values[is_noise] = found.coordinates[is_noise] = 0
        return found

    def predict(self, matrix: ModelMatrix, with_coordinates: bool) -> Combinations:
        """η for any rows, or NaN where the fit cannot say. The columns are not written out."""
        effects = self.effects.of_new_rows(matrix)
        values = self.without_effects(matrix)[0] + effects.values
        if not (with_coordinates or len(self.aliased)):
            return Combinations(values, np.empty((matrix.size, 0)))
        breaches = matrix.times(self._solution.null_vectors, self.shift).T - effects.aliased_parts
        return self._if_estimable(values, self.coordinates(matrix).T, breaches)

    def _if_estimable(self, values: Vector, coordinates: Matrix, breaches: Matrix) -> Combinations:
        if len(self.aliased):
            unknown = ~self._solution.keeps_dependencies(breaches, coordinates)
            values[unknown] = coordinates[unknown] = np.nan
        return Combinations(values, coordinates)

    # Coordinates

    @property
    def shift(self) -> Vector:
        """What is taken from the constant and the terms' columns, to spare their digits."""
        return self._solution.shift[:-1]

    def coordinates(self, matrix: ModelMatrix, axes: Matrix | None = None) -> Matrix:
        """The coordinates of each row of a model matrix, as a column, on all axes or on some."""
        inverse = self._solution.inverse if axes is None else self._solution.inverse @ axes
        return matrix.times(self._solution.padded(inverse), self.shift)

    def rotated(self, sums: Matrix) -> Matrix:
        """The coordinates of sums of shifted rows, with a column for each sum."""
        return self._solution.inverse.T @ sums[self.kept]

    @property
    def regresses_on_own_columns(self) -> bool:
        """Whether the regressors are the design's columns, whose factors are mostly zeros."""
        return not self.effects.hold_intercept

    @cached_property
    def large_factor(self) -> LargeFactor | None:
        """A quicker form of the coordinates, if one factor has nearly all the columns."""
        term = LargeFactor.term_in(self.design)
        if not (term and self.regresses_on_own_columns and self.has(Has.TESTS)):
            return None
        return LargeFactor.of(term, self._solution.padded(self._solution.inverse), self.shift)

    # Other fits

    def recoded(self, design: Design) -> "Fit | None":
        """The fit of another design to the same rows, if that can be found without reading them."""
        return None

    def has_residual_squares(self, found: float) -> bool:
        """Whether a sum of squares that was found another way is this fit's, but for rounding."""
        length = self.residual_squares**0.5
        allowed = self._solution.rss_tolerance + self.convergence_slack * length
        return bool(abs(found**0.5 - length) <= allowed)

    @property
    def response_moments(self) -> tuple[float, float, float]:
        """The total weight, and the mean and standard deviation of the response less any offset."""
        triangle = self.linearization.triangle
        spread = math.sqrt(max(self.linearization.total_squares, 0) / triangle.total_weight)
        return triangle.total_weight, float(triangle.means[-1]), spread

    def shares_rows(self, other: "Fit") -> bool:
        """Whether both fits are of the same responses and weights, as far as their sums show."""
        ours, theirs = self.design.formula, other.design.formula
        if self.nobs != other.nobs or ours.response != theirs.response:
            return False
        (weight, *moments), (other_weight, *other_moments) = (
            fit.response_moments for fit in (self, other)
        )
        has_weights = np.allclose(
            [weight, self.observations.log_weights],
            [other_weight, other.observations.log_weights],
            rtol=1e-9,
            atol=1e-12 * self.nobs,
        )
        has_moments = np.allclose(moments, other_moments, rtol=1e-12, atol=1e-9 * moments[1])
        return has_weights and (has_moments or ours.offsets != theirs.offsets)

    @property
    def is_weighted(self) -> bool:
        return self.design.recipe.weights is not None

    @property
    def column_means(self) -> Vector | None:
        """The means of the constant and the terms' columns, if they are known without the rows."""
        if self.is_weighted or not self.has(Has.ADDITIVE_ERRORS):
            return None
        return self.linearization.triangle.means[:-1]

    # What is shown and saved

    @property
    def figures(self) -> dict[str, float]:
        """The numbers that describe the whole fit, which `glance` and `compare` show."""
        return {}

    @property
    def summary_text(self) -> SummaryText:
        lines = [f"{heading_of(name)}: {format_general(x)}" for name, x in self.figures.items()]
        effects = self.effects.summary_lines(self.design.formula)
        return SummaryText([*effects, *lines, *deleted_rows_lines(self.observations)])

    @property
    def notes(self) -> list[str]:
        """What a summary should add in words."""
        return self.effects.notes

    def saved_state(self) -> Mapping[str, Any]:
        """What `Estimator.restore` needs besides the linearization, as values that JSON holds."""
        return {}
