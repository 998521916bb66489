"""The triangular factor R, which holds all that least squares needs of any number of rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.linalg.basics import column_norms, r_factor
from leastwise.linalg.exact_products import ExactProducts
from leastwise.linalg.householder import absorb_triangle
from leastwise.support.arrays import EPSILON, Indices, Matrix, Vector

# This is the relative error assumed in the data. Numbers written with 15 digits, as R and
# spreadsheets write them, are no more exact.
DATA_PRECISION = 4e-15


@dataclass(frozen=True)
class Triangle:
    """The R factor in the QR decomposition of √W ([1, X, y] − shift), where W holds the weights.

    Column 0 is always the constant, even for a model without an intercept. So a change of shift
    touches only the first row, and the rows below it are the factor of the centred columns.
    """

    r: Matrix
    # The shift is near the column means, so that large offsets cost no digits. shift[0] is 0.
    shift: Vector
    count: int  # This counts the rows of positive weight.
    slack: Vector  # This bounds each column's error, beyond the rounding of a Householder QR.
    # These are the cross products of the unshifted columns, if they were cheap to find.
    exact: ExactProducts | None = None

    @classmethod
    def empty(cls, width: int) -> "Triangle":
        """Return the triangle of no rows. `width` includes the constant and the response."""
        return cls(np.zeros((width, width)), np.zeros(width), 0, np.zeros(width))

    def merge(self, other: "Triangle") -> "Triangle":
        """Return the triangle of both sets of rows, under the shift of the set with more weight."""
        if not (self.count and other.count):
            return self if self.count else other
        heavy, light = (self, other) if abs(self.r[0, 0]) >= abs(other.r[0, 0]) else (other, self)
        return Triangle(
            absorb_triangle(heavy.r, light.shifted_by(heavy.shift)),
            heavy.shift,
            self.count + other.count,
            np.hypot(self.slack, other.slack),
            self.exact + other.exact if self.exact and other.exact else None,
        )

    def shifted_by(self, shift: Vector | float) -> Matrix:
        """Return the R factor under another shift. A shift of 0 gives that of the raw columns."""
        r = self.r.copy()
        r[0] += r[0, 0] * (self.shift - shift)
        return r

    def select(self, features: Sequence[int] | Indices) -> "Triangle":
        """Return the triangle of the constant, the columns in `features`, and the response."""
        columns = np.array([0, *features, len(self.r) - 1], np.intp)
        exact = self.exact.select(columns) if self.exact else None
        r = r_factor(self.r[:, columns])
        return Triangle(r, self.shift[columns], self.count, self.slack[columns], exact)

    def combine(self, combinations: Matrix) -> "Triangle":
        """Return the triangle of `[1, X, y] @ combinations`.

        The first combination must be the constant itself.
        """
        r = r_factor(self.r @ combinations)
        # A combination may cancel to pure noise, so it must remember the noise of its parts.
        inherited_noise = self.noise() @ np.abs(combinations)
        return Triangle(r, self.shift @ combinations, self.count, inherited_noise)

    @property
    def total_weight(self) -> float:
        return float(self.r[0, 0] ** 2)

    @property
    def means(self) -> Vector:
        """Return the weighted mean of each column."""
        return np.asarray(self.shift + self.r[0] / self.r[0, 0])

    @property
    def centred(self) -> Matrix:
        """Return the R factor of `[X, y]` after centring each column at its weighted mean."""
        return self.r[1:, 1:]

    def noise(self) -> Vector:
        """Return, for each column, the length of the largest change that rounding could explain.

        It adds up the rounding of the stored data, that of the arithmetic, and the slack.
        """
        centred = column_norms(self.r[1:])
        raw = np.hypot(centred, self.r[0] + self.r[0, 0] * self.shift)
        arithmetic = EPSILON * (8 + self.count**0.5) * np.hypot(centred, self.r[0])
        return np.asarray(DATA_PRECISION * raw + arithmetic + self.slack)
