"""The covariance of the coefficients, classical or robust, in one form.

With the bread L Lᵀ, every covariance is L M Lᵀ. A combination c of the coefficients has the
coordinates c L, and the meat M applies to those.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from leastwise.data.sources.source import Source
from leastwise.fitting.fit import Combinations, Fit
from leastwise.fitting.fitted import FittedData
from leastwise.linalg.basics import column_norms
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.distributions import f_p_value, ratio, t_multiplier, t_p_value
from leastwise.support.errors import require_probability


@dataclass(frozen=True)
class Estimates:
    """Combinations of the coefficients, with what a t test needs."""

    values: Vector
    std_errors: Vector
    df: Vector | float
    caveats: list[str]  # why some have no standard error
    draws: Matrix | None = None  # of a bootstrap, with a column for each estimate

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
    def p_value(self) -> float:
        return float(f_p_value(self.statistic, self.df, self.df_residual))


@dataclass(frozen=True)
class Covariance:
    """The classical one, whose meat is σ²I."""

    fit: Fit
    df: int
    description: str | None = None  # of a kind that was asked for
    is_classical: ClassVar[bool] = True

    @classmethod
    def classical(cls, fit: Fit) -> "Covariance":
        return cls(fit, fit.df_residual)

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
        return self.fit.sigma * column_norms(coordinates.T)

    def why_no_error(self, coordinates: Matrix) -> list[str]:
        return []

    def between(self, coordinates: Matrix) -> Matrix:
        scaled = self.fit.sigma * coordinates
        return scaled @ scaled.T

    def wald_f(self, basis: Matrix, departures: Vector) -> float:
        """The F statistic for departures along orthonormal rows."""
        return float(ratio(departures @ departures / len(departures), self.fit.sigma**2))


class CovarianceKind(ABC):
    """A way to estimate the covariance, from a fit and at most a few passes over its rows."""

    def columns(self, source: Source) -> list[str]:
        """Those that it reads besides the model's own, which a pickle must keep."""
        return []

    @property
    def allows_correlation(self) -> bool:
        """Between the errors of different rows. Every kind allows for uneven spread."""
        return False

    @property
    def goes_by_position(self) -> bool:
        """Whether it holds a value for each row, and so cannot serve other data."""
        return False

    @abstractmethod
    def covariance(self, data: FittedData[Fit]) -> Covariance: ...
