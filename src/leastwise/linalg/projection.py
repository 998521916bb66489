"""Leverage, studentized residuals and Cook's distance (Belsley, Kuh and Welsch, 1980).

In the formulas here, e is a row's weighted residual, h its leverage, and s² = RSS / df.
"""

from dataclasses import dataclass

import numpy as np

from leastwise.linalg.basics import unit_rows
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.caching import cached_property

# A higher leverage is treated as 1: the standard deviation of the row's residual, σ √(1 − h), is
# then under a hundredth of that of its error.
FULL_LEVERAGE = 0.9999


@dataclass(frozen=True)
class Influence:
    """The influence measures of some rows of a weighted regression.

    As in R, the standardized residual, the studentized residual and Cook's distance are NaN for a
    row of leverage 1.
    """

    residuals: Vector  # Each is multiplied by the square root of its row's weight.
    leverage: Vector
    rss: float  # This is the residual sum of squares of the whole fit, not only of these rows.
    rank: int  # Like the leverage, the rank includes any absorbed dummies.
    df: int  # These are the residual degrees of freedom.

    def __post_init__(self) -> None:
        self.leverage[self.leverage > 1 - 1e-10] = 1  # So small a difference from 1 is rounding.

    @cached_property
    def visible(self) -> Vector:
        """Return 1 − h, the ratio of a residual's variance to its error's, or NaN if h is 1."""
        return np.where(self.leverage < 1, 1 - self.leverage, np.nan)

    @property
    def variance(self) -> float:
        """Return s², the estimate of the error variance σ²."""
        return self.rss / self.df if self.df else np.nan

    @cached_property
    @np.errstate(all="ignore")
    def standardized(self) -> Vector:
        """Return e / (s √(1 − h)), which is R's `rstandard`."""
        return np.asarray(self.residuals / np.sqrt(self.variance * self.visible))

    @cached_property
    def variance_without(self) -> Vector:
        """Return, for each row, the estimate of σ² from the fit that leaves that row out."""
        rss_without = self.rss - np.nan_to_num(self.residuals**2 / self.visible)
        rss_without[rss_without < 1e-13 * self.rss] = 0  # The other rows fit exactly.
        return rss_without / (self.df - 1) if self.df > 1 else rss_without * np.nan

    @cached_property
    @np.errstate(all="ignore")
    def studentized(self) -> Vector:
        """Return e / (s √(1 − h)) with s estimated without the row, which is R's `rstudent`."""
        return self.residuals / np.sqrt(self.variance_without * self.visible)

    @cached_property
    @np.errstate(all="ignore")
    def cooks_distance(self) -> Vector:
        """Return e² h / ((1 − h)² s² p), where p is the rank."""
        return (
            np.square(self.residuals / self.visible) * self.leverage / (self.variance * self.rank)
        )


@dataclass(frozen=True)
class DevianceInfluence(Influence):
    """The influence measures of a generalized linear model, by one step of refitting.

    `residuals` are Pearson's, and s² is the dispersion. The standardized and studentized residuals
    rest on the deviance residuals d, which are nearer to normal (Williams, 1987).
    """

    deviance_residuals: Vector
    deviance: float | None  # This is the whole fit's, or None if the dispersion is known to be 1.

    @cached_property
    @np.errstate(all="ignore")
    def standardized(self) -> Vector:
        return np.asarray(self.deviance_residuals / np.sqrt(self.variance * self.visible))

    @cached_property
    def variance_without(self) -> Vector:
        return np.ones(len(self.residuals)) if self.deviance is None else super().variance_without

    @cached_property
    @np.errstate(all="ignore")
    def studentized(self) -> Vector:
        """Return the signed root of the fall in the scaled deviance if the row were left out."""
        squares = np.square(self.deviance_residuals)
        falls = squares + self.leverage * np.square(self.residuals) / self.visible
        if self.deviance is not None:
            falls /= (self.deviance - squares / self.visible) / (self.df - 1)
        return np.asarray(np.sign(self.deviance_residuals) * np.sqrt(falls))


@dataclass(frozen=True)
class Projection(Influence):
    """Influence measures together with Q, so that columns can be added without refitting."""

    q: Matrix  # This holds these rows of Q in √W X = QR, transposed.

    def new_directions(self, columns: Matrix) -> Matrix:
        """Return an orthonormal basis for the part of some new columns that the model lacks.

        `columns` are already weighted. Both they and the basis are transposed, like `q`. The
        projection must hold all the rows of the fit.
        """
        columns = unit_rows(columns)
        left_over = columns - (columns @ self.q.T) @ self.q
        squares, axes = np.linalg.eigh(left_over @ left_over.T)
        is_new = squares > 1e-10
        return np.asarray((axes[:, is_new] / np.sqrt(squares[is_new])).T @ left_over)

    def extended(self, directions: Matrix) -> "Projection":
        """Return the projection of the model that also has `directions`, from `new_directions`."""
        residuals = self.residuals - (directions @ self.residuals) @ directions
        leverage = self.leverage + np.square(directions).sum(axis=0)
        rss = float(residuals @ residuals)
        q = np.vstack([self.q, directions])
        added = len(directions)
        return Projection(residuals, leverage, rss, self.rank + added, self.df - added, q)
