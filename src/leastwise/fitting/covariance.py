"""The covariance of the coefficients, classical or robust, in one form.

With the bread L Lᵀ, every covariance is L M Lᵀ. A combination c of the coefficients has the
coordinates c L, and the meat M applies to those.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from leastwise.fitting.combinations import Combinations
from leastwise.linalg.basics import column_norms
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.distributions import f_p_value, ratio, t_multiplier, t_p_value
from leastwise.support.errors import require_probability

if TYPE_CHECKING:
    from leastwise.fitting.fit import Fit


@dataclass(frozen=True)
class Estimates:
    """Combinations of the coefficients, with what a t test needs."""

    values: Vector
    std_errors: Vector
    df: Vector | float
    caveats: list[str]  # why some have no standard error
    draws: Matrix | None = None  # of a bootstrap, with a column for each estimate

    @property
    def are_normal(self) -> bool:
        """Whether the tests are z tests."""
        return bool(np.isinf(self.df).all())

    def tests(self) -> dict[str, Vector]:
        t = ratio(self.values, self.std_errors)
        tests = {"statistic": t, "p_value": t_p_value(t, self.df)}
        return {"estimate": self.values, "std_error": self.std_errors} | tests

    def limits(self, level: float) -> dict[str, Vector]:
        if self.draws is not None:
            require_probability("level", level)
            low, high = np.quantile(self.draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
            unknown = 0 * self.std_errors
            return {"conf_low": low + unknown, "conf_high": high + unknown}
        margin = t_multiplier(level, self.df) * self.std_errors
        return {"conf_low": self.values - margin, "conf_high": self.values + margin}


@dataclass(frozen=True)
class FTest:
    statistic: float
    df: int
    df_residual: float

    @property
    def is_chi_squared(self) -> bool:
        """Whether the scale is known. The statistic times `df` is then chi-squared."""
        return self.df_residual == np.inf

    @property
    def p_value(self) -> float:
        return float(f_p_value(self.statistic, self.df, self.df_residual))


@dataclass(frozen=True)
class Covariance:
    """The classical one, whose meat is σ²I."""

    fit: "Fit"
    df: float  # of its tests
    description: str | None = None  # of a kind that was asked for
    is_classical: ClassVar[bool] = True

    @property
    def notes(self) -> list[str]:
        return [f"Standard errors: {self.description}."] if self.description else []

    @property
    def cautions(self) -> list[str]:
        """What a summary should add, such as that there are few clusters."""
        return []

    def estimates(self, combinations: Combinations) -> Estimates:
        coordinates = combinations.coordinates
        std_errors, df = self.std_errors(coordinates), self.df_of(coordinates)
        moves = self.resampled(coordinates)
        draws = None if moves is None else combinations.values + moves
        return Estimates(combinations.values, std_errors, df, self.why_no_error(coordinates), draws)

    def corrected_for_curvature(self) -> "Covariance":
        """A sandwich whose bread was that of the working rows, with the fit's true bread."""
        return self

    def resampled(self, coordinates: Matrix) -> Matrix | None:
        """For a bootstrap, how far each draw (a row) moves each combination."""
        return None

    def joint_test(self, basis: Matrix, departures: Vector) -> FTest:
        """Of departures along orthonormal rows."""
        return FTest(self.wald_f(basis, departures), len(departures), self.df)

    def df_of(self, coordinates: Matrix) -> Vector | float:
        """The degrees of freedom of each combination."""
        return self.df

    def std_errors(self, coordinates: Matrix) -> Vector:
        return self.fit.scale * column_norms(coordinates.T)

    def why_no_error(self, coordinates: Matrix) -> list[str]:
        return []

    def between(self, coordinates: Matrix) -> Matrix:
        scaled = self.fit.scale * coordinates
        return scaled @ scaled.T

    def wald_f(self, basis: Matrix, departures: Vector) -> float:
        """The F statistic for departures along orthonormal rows."""
        return float(ratio(departures @ departures / len(departures), self.fit.scale**2))
