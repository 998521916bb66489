"""Leverage and studentizing: what a projection says of each row (Belsley, Kuh and Welsch, 1980)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastwise.linalg.basics import unit_rows
from leastwise.support.arrays import Matrix, Vector

FULL_LEVERAGE = 0.9999  # past this, a residual shows less than a hundredth of its error


@dataclass(frozen=True)
class Influence:
    """Some rows of a weighted regression. A row of leverage 1 has no measure but that, as in R."""

    residuals: Vector  # weighted
    leverage: Vector
    rss: float  # of all the rows
    rank: int  # like the leverage, it includes any absorbed dummies
    df: int

    def __post_init__(self) -> None:
        self.leverage[self.leverage > 1 - 1e-10] = 1  # the difference is rounding

    @cached_property
    def visible(self) -> Vector:
        """1 − h, the share of its error's variance that a residual shows."""
        return np.where(self.leverage < 1, 1 - self.leverage, np.nan)

    @property
    def variance(self) -> float:
        return self.rss / self.df if self.df else np.nan

    @cached_property
    @np.errstate(all="ignore")
    def standardized(self) -> Vector:
        return np.asarray(self.residuals / np.sqrt(self.variance * self.visible))

    @cached_property
    def variance_without(self) -> Vector:
        """The estimate of σ² with each row left out."""
        rest = self.rss - np.nan_to_num(self.residuals**2 / self.visible)
        rest[rest < 1e-13 * self.rss] = 0  # the other rows fit exactly
        return rest / (self.df - 1) if self.df > 1 else rest * np.nan

    @cached_property
    @np.errstate(all="ignore")
    def studentized(self) -> Vector:
        return self.residuals / np.sqrt(self.variance_without * self.visible)

    @cached_property
    @np.errstate(all="ignore")
    def cooks_distance(self) -> Vector:
        return np.square(self.standardized) * self.leverage / (self.visible * self.rank)


@dataclass(frozen=True)
class Projection(Influence):
    """The same with the axes of the model's columns, to which others can be added."""

    q: Matrix  # these rows of Q in √W X = QR, transposed

    def new_directions(self, columns: Matrix) -> Matrix:
        """An orthonormal basis for what (weighted) columns add. This needs all the rows."""
        columns = unit_rows(columns)
        left_over = columns - (columns @ self.q.T) @ self.q
        squares, axes = np.linalg.eigh(left_over @ left_over.T)
        new = squares > 1e-10
        return np.asarray((axes[:, new] / np.sqrt(squares[new])).T @ left_over)

    def extended(self, directions: Matrix) -> "Projection":
        """With those directions in the model too, found without refitting."""
        residuals = self.residuals - (directions @ self.residuals) @ directions
        leverage, added = self.leverage + np.square(directions).sum(axis=0), len(directions)
        q, rss = np.vstack([self.q, directions]), float(residuals @ residuals)
        return Projection(residuals, leverage, rss, self.rank + added, self.df - added, q)
