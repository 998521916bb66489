"""A fitted model without its rows: all that summaries, effects, plots and covariances may know."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from leastwise.design.design import Design
from leastwise.design.matrix import ModelMatrix
from leastwise.fitting.absorption import Absorption
from leastwise.fitting.large_factor import LargeFactor
from leastwise.fitting.observations import Observations
from leastwise.fitting.problem import Problem, RowTransform
from leastwise.fitting.solve import weighted_solve
from leastwise.linalg.basics import column_norms
from leastwise.linalg.solution import Solution, solve
from leastwise.linalg.triangle import Triangle
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.errors import LeastwiseError

if TYPE_CHECKING:
    from leastwise.fitting.fitted import FittedChunk


@dataclass(frozen=True)
class Combinations:
    """Linear combinations of the coefficients. Those that the data cannot determine are NaN."""

    values: Vector
    coordinates: Matrix  # a row for each, on axes in which the bread is the identity

    @classmethod
    def joined(cls, parts: Sequence["Combinations"]) -> "Combinations":
        values = np.concatenate([part.values for part in parts])
        return cls(values, np.vstack([part.coordinates for part in parts]))

    def plus(self, constants: Vector) -> "Combinations":
        return Combinations(self.values + constants, self.coordinates + 0 * constants[:, None])


class Fit:
    """An estimator ends in a weighted solve, and passes its own scale and degrees of freedom."""

    call, estimator = "lm", "Least squares"
    # For refusing what has no meaning for an estimator, or cannot be computed exactly.
    kind, instead = "this model", ""
    why_no_prediction = (
        "The fit has aliased columns, and can predict only where new rows keep the same relation "
        "between them."
    )
    absorption: Absorption | None = None
    is_least_squares = True
    # For an estimator with a covariance of its own: that, and the rows whose errors it cannot show.
    own_meat: tuple[Matrix, Matrix] | None = None

    def __init__(
        self,
        design: Design,
        observations: Observations,
        solution: Solution,
        sigma: float,
        df_residual: int,
        transform: RowTransform | None = None,
    ) -> None:
        self.design, self.observations, self.transform = design, observations, transform
        self.sigma, self.df_residual, self.nobs = sigma, df_residual, solution.count
        self.kept, self.aliased, self.rss = solution.kept, solution.aliased, solution.rss
        self.rank = len(self.kept)
        self.df_model = self.rank - design.formula.intercept
        self._solution = solution

    @property
    def parameters(self) -> int:
        """The rank, with that of any absorbed effects."""
        return self.nobs - self.df_residual

    @property
    def figures(self) -> dict[str, float]:
        """Those that only this estimator has."""
        return {}

    @property
    def details(self) -> list[str]:
        """Its own lines in a summary, under the coefficients."""
        return []

    @property
    def notes(self) -> list[str]:
        return []

    @property
    def has_influence(self) -> bool:
        """Whether what deleting each row would do is known exactly."""
        return self.is_least_squares and (not self.absorption or self.absorption.has_exact_leverage)

    def refusal(self, what: str) -> LeastwiseError:
        return LeastwiseError(f"{what} is not available for {self.kind}. {self.instead}".strip())

    def regressors(self, matrix: ModelMatrix) -> ModelMatrix:
        """The columns on which the coefficients were estimated, for some of the rows used."""
        return matrix

    def scores(self, fitted: "FittedChunk") -> Matrix:
        """Each row's term in the estimating equations, as a column. Zero weights have none."""
        return (fitted.q * fitted.weighted_residuals)[:, fitted.counted]

    @property
    def estimated(self) -> Combinations:
        """The coefficients of the kept columns. Their coordinates L make the bread, L Lᵀ."""
        return Combinations(self._solution.coefficients, self._solution.root)

    def by_coefficient(self, values: Matrix) -> Matrix:
        """Rows for the kept columns, among rows of NaN for the aliased ones."""
        full = self._solution.padded(values)
        full[self.aliased] = np.nan
        return full[self.design.in_model]

    @property
    def coefficients(self) -> Vector:
        return self.by_coefficient(self._solution.coefficients)

    @property
    def coefficient_noise(self) -> Vector:
        """How large each kept coefficient could be from rounding alone."""
        return self._solution.rounding * column_norms(self._solution.root.T)

    @cached_property
    def dependencies(self) -> dict[int, list[int]]:
        """For each aliased column, the kept ones of which it is a combination."""
        involved = (
            self._solution.involved_in_dependencies().T if len(self.aliased) else self.aliased
        )
        return {int(j): self.kept[k].tolist() for j, k in zip(self.aliased, involved, strict=True)}

    def combine(
        self, multipliers: Matrix, with_coordinates: bool = True, precision: float = 0.0
    ) -> Combinations:
        """From a row of multipliers for each, over the constant and the terms' columns.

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
        breaches[
            np.abs(breaches) < precision * (np.abs(shifted) @ np.abs(solution.null_vectors))
        ] = 0
        return self._if_estimable(values, kept @ solution.inverse, breaches)

    def difference(self, multipliers: Matrix) -> Combinations:
        """`combine` for differences of predictions. One that is mere rounding is 0."""
        found = self.combine(multipliers)
        least = 1e-12 / math.sqrt(self.nobs * self.observations.greatest_weight)
        is_noise = column_norms(found.coordinates.T) < least
        found.values[is_noise] = found.coordinates[is_noise] = 0
        return found

    def predict(self, matrix: ModelMatrix, with_coordinates: bool) -> Combinations:
        """`combine` for the rows of a model matrix, which it does not write out."""
        values = self.linear_predictor(matrix)[0]
        if not (with_coordinates or len(self.aliased)):
            return Combinations(values, np.empty((matrix.size, 0)))
        violations = matrix.times(self._solution.null_vectors, self._solution.shift[:-1])
        return self._if_estimable(values, self.coordinates(matrix).T, violations.T)

    def linear_predictor(self, matrix: ModelMatrix) -> tuple[Vector, Vector]:
        """Xb plus any offset, and the residuals. A large mean costs these no digits."""
        shift, coefficients = self._solution.shift, self._solution.shifted_coefficients
        shifted = matrix.times(self._solution.padded(coefficients[:, None]), shift[:-1])[0]
        values = shifted + shift[-1]
        residuals = values[:0] if matrix.response is None else (matrix.target - shift[-1]) - shifted
        return values if matrix.offset is None else values + matrix.offset, residuals

    def coordinates(self, matrix: ModelMatrix, axes: Matrix | None = None) -> Matrix:
        """Of each row of a model matrix, as a column, or only along some axes."""
        inverse = self._solution.inverse if axes is None else self._solution.inverse @ axes
        return matrix.times(self._solution.padded(inverse), self.shift)

    @cached_property
    def large_factor(self) -> LargeFactor | None:
        if self.absorption or not (term := LargeFactor.term_in(self.design)):
            return None
        return LargeFactor.of(term, self._solution.padded(self._solution.inverse), self.shift)

    @property
    def shift(self) -> Vector:
        """What is taken from the constant and the terms' columns, to spare their digits."""
        return self._solution.shift[:-1]

    def rotated(self, sums: Matrix) -> Matrix:
        """The coordinates of sums of shifted rows, with a column for each sum."""
        return self._solution.inverse.T @ sums[self.kept]

    def triangle_of(self, problem: Problem) -> Triangle:
        """The triangle of other columns or other rows, with this fit's effects absorbed."""
        return weighted_solve(problem)[1]

    def null_vectors_of(self, problem: Problem) -> Matrix:
        """A column for each combination of that problem's columns that it cannot estimate."""
        return solve(self.triangle_of(problem), self.design.formula.intercept).null_vectors

    def has_rss(self, rss: float) -> bool:
        """Whether a sum of squares found another way is this fit's, but for rounding."""
        return bool(abs(rss**0.5 - self.rss**0.5) <= self._solution.rss_tolerance)

    @cached_property
    def qty(self) -> Vector:
        """The slopes on the last axes of the coordinates. Their squares sum to the model's."""
        effects = self._solution.qty[int(self.design.formula.intercept) :]
        is_noise = not self.rss and effects @ effects <= self._solution.noise[-1] ** 2
        return effects * 0 if is_noise else effects

    @cached_property
    def r_squared(self) -> float:
        """About the mean, or about zero if there is no intercept."""
        explained = float(self.qty @ self.qty)
        return explained / (explained + self.rss) if explained + self.rss else math.nan

    @property
    def adj_r_squared(self) -> float:
        if not self.df_residual:
            return math.nan
        return (
            1
            - (1 - self.r_squared) * (self.nobs - self.design.formula.intercept) / self.df_residual
        )

    @property
    def centred_r_squared(self) -> float:
        """R² about the mean even without an intercept, if the estimator knows it."""
        return math.nan

    @property
    def column_means(self) -> Vector | None:
        """The weighted means of the constant and the terms' columns, if they are known."""
        return None

    @property
    def log_likelihood(self) -> float:
        """NaN for an estimator that has none."""
        return math.nan

    def information_criterion(self, penalty: float) -> float:
        """The error variance counts as a parameter, as in R."""
        return penalty * (self.parameters + 1) - 2 * self.log_likelihood

    def shares_rows(self, other: "Fit") -> bool:
        """Whether both are known to be of the same responses and weights."""
        return self is other

    @property
    def is_weighted(self) -> bool:
        return self.design.recipe.weights is not None

    def _if_estimable(self, values: Vector, coordinates: Matrix, breaches: Matrix) -> Combinations:
        if len(self.aliased):
            unknown = ~self._solution.keeps_dependencies(breaches, coordinates)
            values[unknown] = coordinates[unknown] = np.nan
        return Combinations(values, coordinates)
