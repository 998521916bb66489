"""All that least squares needs to know about any number of rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.linalg.basics import column_norms, r_factor
from leastwise.linalg.exact_products import ExactProducts
from leastwise.linalg.householder import absorb_triangle
from leastwise.support.arrays import EPSILON, Indices, Matrix, Vector

# Numbers written with 15 digits, as R and spreadsheets write them, are no more exact than this.
DATA_PRECISION = 4e-15


@dataclass(frozen=True)
class Triangle:
    """The R factor of the weighted `[1, X, y] - shift`.

    Column 0 is always the constant, even for a model without an intercept. That makes a change of
    shift touch the first row only, and leaves below it the factor of the centred columns.
    """

    r: Matrix
    shift: Vector  # near the column means, so that large offsets cost no digits; shift[0] is 0
    count: int  # rows of positive weight
    slack: Vector  # each column's error beyond that of a Householder QR
    exact: ExactProducts | None = None  # of the unshifted columns, where that was cheap

    @classmethod
    def empty(cls, width: int) -> "Triangle":
        return cls(np.zeros((width, width)), np.zeros(width), 0, np.zeros(width))

    def merge(self, other: "Triangle") -> "Triangle":
        """The triangle of both sets of rows."""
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
        """The R factor under another shift. A shift of 0 gives that of the columns as they are."""
        r = self.r.copy()
        r[0] += r[0, 0] * (self.shift - shift)
        return r

    def select(self, features: Sequence[int] | Indices) -> "Triangle":
        """The triangle of the constant, some of the other columns, and the response."""
        columns = np.array([0, *features, len(self.r) - 1], np.intp)
        exact = self.exact.select(columns) if self.exact else None
        r = r_factor(self.r[:, columns])
        return Triangle(r, self.shift[columns], self.count, self.slack[columns], exact)

    def combine(self, combinations: Matrix) -> "Triangle":
        """The triangle of `[1, X, y] @ combinations`. The first column must stay the constant."""
        r = r_factor(self.r @ combinations)
        inherited = self.noise() @ np.abs(combinations)  # a column may cancel to pure noise
        return Triangle(r, self.shift @ combinations, self.count, inherited)

    @property
    def total_weight(self) -> float:
        return float(self.r[0, 0] ** 2)

    @property
    def means(self) -> Vector:
        """The weighted column means."""
        return np.asarray(self.shift + self.r[0] / self.r[0, 0])

    @property
    def centred(self) -> Matrix:
        """The R factor of `[X, y]` less their means."""
        return self.r[1:, 1:]

    def noise(self) -> Vector:
        """How long a change in each column could be and still be mere rounding."""
        centred = column_norms(self.r[1:])
        raw = np.hypot(centred, self.r[0] + self.r[0, 0] * self.shift)
        arithmetic = EPSILON * (8 + self.count**0.5) * np.hypot(centred, self.r[0])
        return np.asarray(DATA_PRECISION * raw + arithmetic + self.slack)
