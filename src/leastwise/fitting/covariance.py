"""The covariance of the coefficients, classical or robust, in one form.

With the bread (XᵀWX)⁻¹ = L Lᵀ, every covariance is L M Lᵀ for some meat M. A combination c of the
coefficients has the *coordinates* c L, so its variance is the quadratic form of M in them. The
methods here take a matrix of coordinates, with a row for each combination.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Protocol

import numpy as np

from leastwise.fitting.combinations import Combinations
from leastwise.linalg.basics import column_norms
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.distributions import f_p_value, ratio, t_multiplier, t_p_value
from leastwise.support.errors import require_probability

if TYPE_CHECKING:
    from leastwise.fitting.fit import Fit


class OwnTests(Protocol):
    """The tests of some estimates whose `t` statistics are not referred to Student's t."""

    def p_values(self, t: Vector) -> Vector:
        """Return the two-sided p-value of each estimate."""

    def multipliers(self, t: Vector, level: float) -> tuple[Vector, Vector]:
        """Return by how many standard errors each interval reaches below, and then above."""


@dataclass(frozen=True)
class Estimates:
    """Estimated combinations of the coefficients, with what their tests and intervals need."""

    values: Vector
    std_errors: Vector
    df: Vector | float
    caveats: list[str]  # These sentences say why some estimates have no standard error.
    draws: Matrix | None = None  # A bootstrap has a row for each draw, a column for each estimate.
    own_tests: OwnTests | None = None

    @property
    def are_normal(self) -> bool:
        """Return whether the tests are z tests, which have infinite degrees of freedom."""
        return bool(np.isinf(self.df).all())

    def tests(self) -> dict[str, Vector]:
        """Return the columns of a table of two-sided tests that each combination is 0."""
        t = ratio(self.values, self.std_errors)
        return {
            "estimate": self.values,
            "std_error": self.std_errors,
            "statistic": t,
            "p_value": self.own_tests.p_values(t) if self.own_tests else t_p_value(t, self.df),
        }

    def limits(self, level: float) -> dict[str, Vector]:
        """Return the confidence limits: a bootstrap's own, and otherwise t intervals."""
        if self.own_tests:
            require_probability("level", level)
            below, above = self.own_tests.multipliers(ratio(self.values, self.std_errors), level)
            return {
                "conf_low": self.values - below * self.std_errors,
                "conf_high": self.values + above * self.std_errors,
            }
        if self.draws is not None:
            require_probability("level", level)
            low, high = np.quantile(self.draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
            unknown = 0 * self.std_errors  # This is NaN wherever the standard error is NaN.
            return {"conf_low": low + unknown, "conf_high": high + unknown}
        margin = t_multiplier(level, self.df) * self.std_errors
        return {"conf_low": self.values - margin, "conf_high": self.values + margin}


@dataclass(frozen=True)
class FTest:
    """An F statistic, with its numerator (`df`) and denominator degrees of freedom."""

    statistic: float
    df: int
    df_residual: float

    @property
    def is_chi_squared(self) -> bool:
        """Return whether the scale is known. The statistic times `df` is then chi-squared."""
        return self.df_residual == np.inf

    @property
    def p_value(self) -> float:
        return float(f_p_value(self.statistic, self.df, self.df_residual))


@dataclass(frozen=True)
class ResampledFTest(FTest):
    """An F statistic whose p-value comes from a bootstrap, and not from the F distribution."""

    p_value: float = np.nan


@dataclass(frozen=True)
class Covariance:
    """The classical covariance, whose meat is σ²I. Every robust covariance is a subclass."""

    fit: "Fit"
    df: float  # Tests use these degrees of freedom, unless a subclass overrides `df_of`.
    description: str | None = None  # This names the kind of covariance, if the user chose one.
    is_classical: ClassVar[bool] = True
    # If the model itself gives each test its own degrees of freedom, this names the method.
    df_method: ClassVar[str] = ""
    # This says whether one new response has the same variance about its mean in every row.
    has_one_error_variance: ClassVar[bool] = True

    @property
    def notes(self) -> list[str]:
        """Return the sentences to print wherever these standard errors are shown."""
        return [f"Standard errors: {self.description}."] if self.description else []

    @property
    def cautions(self) -> list[str]:
        """Return the warnings that a summary should add, such as that there are few clusters."""
        return []

    @property
    def overstates_joint_tests(self) -> bool:
        """Whether a test of several estimates that rest on few clusters rejects far too often."""
        return False

    def estimates(self, combinations: Combinations) -> Estimates:
        """Return the combinations with their standard errors and degrees of freedom."""
        coordinates = combinations.coordinates
        std_errors = self.std_errors(coordinates)
        df = self.df_of(coordinates)
        moves = self.resampled(coordinates)
        draws = None if moves is None else combinations.values + moves
        caveats, tests = self.why_no_error(coordinates), self.own_tests(coordinates)
        return Estimates(combinations.values, std_errors, df, caveats, draws, tests)

    def new_responses(self, found: Combinations, weights: Vector | None) -> Estimates:
        """Return predictions with the standard error of one new response, of the given weight."""
        means = self.estimates(found)
        error_sd = ratio(self.fit.scale, 1 if weights is None else np.sqrt(weights))
        return replace(means, std_errors=np.hypot(means.std_errors, error_sd))

    def corrected_for_curvature(self) -> "Covariance":
        """Return this covariance with the fit's true bread in place of (XᵀWX)⁻¹.

        Only a sandwich changes, and only if the fit has a `curvature_correction`.
        """
        return self

    def resampled(self, coordinates: Matrix) -> Matrix | None:
        """Return how far each bootstrap draw (a row) moves each combination, or else None."""
        return None

    def own_tests(self, coordinates: Matrix) -> OwnTests | None:
        """Return the tests of these combinations, or None if they are the usual t tests."""
        return None

    def joint_test(self, basis: Matrix, departures: Vector) -> FTest:
        """Return the Wald F test that several combinations all equal their hypothesized values.

        The rows of `basis` are the combinations' coordinates, which must be orthonormal.
        `departures` are the estimates minus the hypothesized values.
        """
        return FTest(self.wald_f(basis, departures), len(departures), self.df)

    def joint_df(self, stated: Matrix) -> float | None:
        """Return the denominator df of `joint_test`, if they depend on how it is `stated`.

        The rows of `stated` are the coordinates of the equations as they were written.
        """
        return None

    def df_of(self, coordinates: Matrix) -> Vector | float:
        """Return the degrees of freedom of each combination, or one number that serves for all."""
        return self.df

    def std_errors(self, coordinates: Matrix) -> Vector:
        return self.fit.scale * column_norms(coordinates.T)

    def why_no_error(self, coordinates: Matrix) -> list[str]:
        """Return sentences that explain why some of these combinations have no standard error."""
        return []

    def between(self, coordinates: Matrix) -> Matrix:
        """Return the covariance matrix of the combinations that have these coordinates."""
        scaled = self.fit.scale * coordinates
        return scaled @ scaled.T

    def wald_f(self, basis: Matrix, departures: Vector) -> float:
        """Return the F statistic of `joint_test`, which takes the same arguments."""
        return float(ratio(departures @ departures / len(departures), self.fit.scale**2))
